"""Training on a GPU. Without one, only the error and the compiled kernels are tested."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

from scripts import compile_kernels
from stumpwise import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, _engine
from stumpwise._device import on_host

X, y = make_classification(30_000, 12, n_informative=6, n_classes=3, flip_y=0.1, random_state=0)


def why_no_gpu():
    try:
        AdaBoostClassifier(n_estimators=1, device="cuda").fit(X[:50], y[:50])
    except RuntimeError as error:
        if "no NVIDIA driver" in str(error) or "no CUDA-capable device" in str(error):
            return str(error)
        raise
    return ""


NO_GPU = why_no_gpu()
needs_gpu = pytest.mark.skipif(bool(NO_GPU), reason=NO_GPU)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def saved(tmp_path):
    def bytes_of(model):
        model.save(tmp_path / "model.json")
        return (tmp_path / "model.json").read_bytes()

    return bytes_of


def classifier(device, **params):
    return AdaBoostClassifier(**{"n_estimators": 20, "max_depth": 3, **params}, device=device)


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "stumpwise", *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.fixture
def csv(tmp_path):
    frame = pd.DataFrame(X[:2000]).add_prefix("x").assign(y=y[:2000])
    frame.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.skipif(not (find_spec("nvidia") and find_spec("nvidia.cuda_nvrtc")), reason="no NVRTC")
def test_the_embedded_kernels_are_compiled_from_the_source():
    # NVRTC changes its process's locale.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        ptx = pool.submit(compile_kernels.compiled).result()
    assert ptx == compile_kernels.PTX.read_bytes(), "run scripts/compile_kernels.py"
    assert b"fma." not in ptx and b"mad.rn" not in ptx


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], np.ravel])
def test_an_array_is_copied_by_its_interface_with_any_strides(monkeypatch, view):
    # Host memory stands in for the device's, and the two interfaces have the same fields.
    def copy(address, out):
        ctypes.memmove(out.ctypes.data, address, len(out))

    monkeypatch.setattr(_engine, "copy_from_device", copy)
    array = view(np.arange(35, dtype=np.int16).reshape(5, 7))
    copied = on_host(SimpleNamespace(__cuda_array_interface__=array.__array_interface__))
    np.testing.assert_array_equal(copied, array, strict=True)


def test_an_absent_gpu_is_an_error_and_never_the_cpu():
    model = classifier("cuda:999")
    with pytest.raises(RuntimeError, match=r"CUDA: .*(driver|device|GPU number 999)"):
        model.fit(X, y)
    assert not hasattr(model, "classes_")
    assert model.set_params(device="cpu").fit(X, y).score(X, y) > 0.6


def test_the_command_names_cuda_when_no_gpu_is_visible(csv, tmp_path):
    arguments = ["train", csv, "--target", "y", "-o", tmp_path / "m.json", "--device", "cuda"]
    result = command(*arguments, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1 and "CUDA: no " in result.stderr
    assert not (tmp_path / "m.json").exists()


@needs_gpu
def test_the_command_saves_the_cpus_model(csv, tmp_path):
    for device in ("cpu", "cuda"):
        arguments = ["train", csv, "--target", "y", "-o", tmp_path / device, "--device", device]
        assert command(*arguments).returncode == 0
    assert (tmp_path / "cpu").read_bytes() == (tmp_path / "cuda").read_bytes()


@needs_gpu
def test_a_frame_with_gaps_and_categories_gives_the_cpus_model(saved):
    frame = pd.DataFrame(np.where(X > 2, np.nan, X)).add_prefix("x")
    frame["kind"] = pd.cut(frame["x0"], 40).astype(str)
    weights = np.arange(len(y)) % 4
    on_cpu, on_gpu = (classifier(device).fit(frame, y, weights) for device in ("cpu", "cuda"))
    assert saved(on_gpu) == saved(on_cpu)


@needs_gpu
def test_a_wide_table_that_goes_up_in_pieces_gives_the_cpus_model(saved):
    wide, labels = make_classification(70_001, 70, n_informative=60, random_state=0)
    on_cpu, on_gpu = (classifier(on, n_estimators=4).fit(wide, labels) for on in ("cpu", "cuda"))
    assert saved(on_gpu) == saved(on_cpu)


@needs_gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T.copy().T, lambda a: a[::-1, ::2]])
def test_cupy_arrays_give_the_cpus_model(cupy, saved, dtype, view):
    table, weights = view(X.astype(dtype)), np.arange(len(y)) % 3
    on_device = view(cupy.asarray(X.astype(dtype)))
    model = classifier("cuda").fit(on_device, cupy.asarray(y), cupy.asarray(weights))
    assert saved(model) == saved(classifier("cpu").fit(table, y, weights))
    np.testing.assert_array_equal(model.predict(on_device), model.predict(table))


@needs_gpu
def test_scores_and_searches_take_cupy_arrays(cupy, saved):
    on_host = X[:2000], y[:2000], np.arange(2000) % 3
    on_device = [cupy.asarray(array) for array in on_host]
    model = classifier("cuda", categorical_features=[]).fit(*on_device)
    assert model.score(*on_device) == model.score(*on_host)
    assert list(model.staged_score(*on_device)) == list(model.staged_score(*on_host))

    grid, groups = {"max_depth": [1, 2], "n_estimators": [10]}, np.arange(2000) % 7
    on_cpu, on_gpu = (AdaBoostClassifierCV(grid, device=device) for device in ("cpu", "cuda"))
    on_cpu.fit(*on_host, groups=groups)
    on_gpu.fit(*on_device, groups=cupy.asarray(groups))
    assert saved(on_gpu) == saved(on_cpu)
    assert on_gpu.score(*on_device) == on_cpu.score(*on_host)


@needs_gpu
def test_a_search_keeps_an_array_on_the_device(cupy, saved, monkeypatch):
    def search(device, table, **params):
        grid = {"max_depth": [1, 2], "n_estimators": [10]}
        return saved(AdaBoostClassifierCV(grid, device=device, **params).fit(table, y[:2000]))

    table = np.round(X[:2000] * 3)
    on_device = cupy.asarray(table)
    # These have to copy the array, and still give the same model.
    for params in ({"categorical_features": [0]}, {"scoring": "f1_macro"}):
        assert search("cuda", on_device, **params) == search("cpu", table, **params)
    expected = search("cpu", table)
    assert search("cpu", on_device) == expected
    monkeypatch.setattr(np, "from_dlpack", lambda *_, **__: pytest.fail("X was copied"))
    assert search("cuda", on_device) == expected


class InterfaceOnly:
    """An array with the CUDA array interface and no DLPack."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@needs_gpu
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T.copy().T, lambda a: a[::-1, ::2]])
def test_arrays_without_dlpack_fit_and_predict(cupy, saved, view):
    table, labels = InterfaceOnly(view(cupy.asarray(X))), InterfaceOnly(cupy.asarray(y))
    model = classifier("cuda").fit(table, labels)
    assert saved(model) == saved(classifier("cpu").fit(view(X), y))
    np.testing.assert_array_equal(model.predict_proba(table), model.predict_proba(view(X)))


@needs_gpu
def test_numba_arrays_fit_and_predict():
    cuda = pytest.importorskip("numba.cuda")
    model = classifier("cuda").fit(cuda.to_device(X), cuda.to_device(y))
    np.testing.assert_array_equal(model.predict(cuda.to_device(X)), model.predict(X))


@needs_gpu
def test_pytorch_tensors_give_the_cpus_model(saved):
    torch = pytest.importorskip("torch")
    table, target = (torch.tensor(a, device="cuda", requires_grad=True) for a in (X, X[:, 0] ** 2))
    model = AdaBoostRegressor(device="cuda").fit(table, target)
    assert saved(model) == saved(AdaBoostRegressor().fit(X, X[:, 0] ** 2))
    assert model.score(table, target) == model.score(X, X[:, 0] ** 2)


@needs_gpu
def test_what_the_gpu_cannot_do_is_refused_by_name(cupy):
    for model, table, message in [
        (classifier("cuda"), sparse.csr_array(X), "sparse columns"),
        (AdaBoostClassifier(GaussianNB(), device="cuda"), X, "an estimator other than"),
        (AdaBoostClassifier(GaussianNB(), device="cuda"), cupy.asarray(X), "an estimator other"),
        (classifier("cuda", categorical_features=[0]), cupy.asarray(X), "categorical_features"),
        (classifier("cuda"), cupy.asarray(X).astype("int32"), "float32 or float64"),
        (classifier("cpu"), cupy.asarray(X), "X is on a GPU"),
    ]:
        with pytest.raises((ValueError, NotImplementedError), match=message):
            model.fit(table, y)


@needs_gpu
def test_memory_is_freed_after_success_interrupt_and_lack_of_it(cupy, sigint_raises):
    def free():
        return cupy.cuda.runtime.memGetInfo()[0]

    tall, labels = np.tile(X, (40, 1)), np.tile(y, 40)
    classifier("cuda").fit(tall, labels)
    before = free()
    classifier("cuda").fit(tall, labels)
    assert free() == before

    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        classifier("cuda", n_estimators=1_000_000).fit(tall, labels)
    assert free() == before

    hog = cupy.cuda.runtime.malloc(before - (150 << 20))
    try:
        with pytest.raises(RuntimeError, match="CUDA: out of memory"):
            classifier("cuda").fit(tall, labels)
    finally:
        cupy.cuda.runtime.free(hog)
    assert free() == before
    assert classifier("cuda").fit(X, y).score(X, y) > 0.6
