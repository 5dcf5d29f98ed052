"""Compiles the CUDA kernels to the PTX that the GPU back end embeds. It needs no GPU.

The driver turns PTX into code for its own GPU and caches that, so users need no compiler.
"""

import ctypes
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

KERNELS = Path(__file__).parent.parent / "crates" / "stumpwise-gpu" / "kernels"
PTX = KERNELS / "all.ptx"
# Without fused multiply-add, every operation rounds as the CPU's does.
OPTIONS = ["--gpu-architecture=compute_70", "--fmad=false", "--std=c++17", f"-I{KERNELS}"]


def write_header() -> None:
    """Declares the kernels' arguments in arguments.cuh as the Rust crate does."""
    command = ["cargo", "test", "--quiet", "--package", "stumpwise-gpu", "--lib", "cuda_header"]
    environment = os.environ | {"STUMPWISE_WRITE_KERNEL_HEADER": "1"}
    subprocess.run(command, cwd=KERNELS, env=environment, check=True)


def compiled() -> bytes:
    package = find_spec("nvidia.cuda_nvrtc")
    if package is None or not package.submodule_search_locations:
        raise RuntimeError("NVRTC is missing: pip install --group test")
    folder = Path(package.submodule_search_locations[0]) / "lib"
    builtins, library = (next(folder.glob(name)) for name in ("*builtins.so*", "libnvrtc.so*"))
    ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
    nvrtc, program = ctypes.CDLL(str(library)), ctypes.c_void_p()
    source = (KERNELS / "all.cu").read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"all.cu", 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*map(str.encode, OPTIONS))
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)

    def result(name: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{name}"](program, text)
        return text.value

    if (log := result("ProgramLog")) or failed:
        raise RuntimeError(log.decode())
    return result("PTX")


if __name__ == "__main__":
    write_header()
    PTX.write_bytes(compiled())
