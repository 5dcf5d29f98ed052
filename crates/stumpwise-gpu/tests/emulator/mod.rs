//! Builds the stand-in for NVIDIA's driver, and puts it in the real one's place.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use libloading::Library;

static DRIVER: OnceLock<Library> = OnceLock::new();

/// How often this thread has waited for the GPU.
pub fn waits() -> u64 {
    // SAFETY: driver.cpp defines the function with this type.
    unsafe { DRIVER.get().unwrap().get::<extern "C" fn() -> u64>("emulatorWaits") }.unwrap()()
}

/// From here on, GPU 0 of this process is the emulated one. It needs a C++17 compiler.
pub fn install() {
    DRIVER.get_or_init(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libcuda.so");
        build(&library);
        // SAFETY: loading it runs only the constructors of its own C++ globals.
        unsafe { Library::new(&library) }.unwrap()
    });
}

fn build(library: &Path) {
    let entries = include_str!("../../kernels/all.ptx").split(".entry ").skip(1);
    let kernels: Vec<_> =
        entries.filter_map(|rest| Some(format!("X({})", rest.split_once('(')?.0))).collect();
    let status = Command::new("c++")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Ikernels"])
        // Each operation must round by itself, as in the PTX.
        .arg("-ffp-contract=off")
        // A GPU faults on a misaligned access, which most CPUs forgive.
        .args(["-fsanitize=alignment,shift-exponent", "-fsanitize-undefined-trap-on-error"])
        // The fortified `_longjmp` refuses to go to another stack.
        .arg("-U_FORTIFY_SOURCE")
        // A library that is loaded under this name is what a later search for the driver finds.
        .arg("-Wl,-soname,libcuda.so")
        .arg(format!("-DKERNELS={}", kernels.join(" ")))
        .args(["tests/emulator/driver.cpp", "-o"])
        .arg(library)
        .status()
        .expect("these tests need a C++ compiler, as c++");
    assert!(status.success(), "the kernels do not compile for the host");
}
