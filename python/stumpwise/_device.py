"""Arrays on a GPU, as the CUDA array interface describes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stumpwise import _engine


@dataclass
class DeviceFeatures:
    """A matrix of floats on a GPU. The engine reads these fields by name."""

    address: int
    shape: tuple[int, ...]
    #: The bytes from one row to the next, and from one column to the next.
    strides: tuple[int, ...]
    is_double: bool


def is_on_device(array: Any) -> bool:
    # A PyTorch tensor that tracks gradients raises when asked for the interface.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def is_float_matrix_on_device(X: Any) -> bool:
    """Whether the engine can train on X where it lies."""
    return is_on_device(X) and len(X.shape) == 2 and _holds_floats(_interface(X))


def device_features(X: Any) -> DeviceFeatures:
    interface = _interface(X)
    dtype = np.dtype(interface["typestr"])
    if not _holds_floats(interface):
        raise ValueError(f"X on a GPU must be unmasked float32 or float64, but is {dtype}")
    shape = tuple(interface["shape"])
    return DeviceFeatures(interface["data"][0], shape, _strides(interface), dtype == np.float64)


def on_host(array: Any) -> Any:
    """A copy of an array that is on a GPU. Anything else is returned as it is."""
    if type(array) is np.ndarray or not is_on_device(array):
        return array
    if hasattr(array, "detach"):
        # Before 2.9, PyTorch cannot hand a tensor to the host through DLPack.
        return array.detach().cpu().numpy()
    if hasattr(array, "__dlpack__"):
        return np.from_dlpack(array, device="cpu")
    return _copy_by_interface(_interface(array))


def _interface(array: Any) -> dict[str, Any]:
    return (array.detach() if hasattr(array, "detach") else array).__cuda_array_interface__


def _holds_floats(interface: dict[str, Any]) -> bool:
    is_float = np.dtype(interface["typestr"]) in (np.float32, np.float64)
    return is_float and interface.get("mask") is None


def _strides(interface: dict[str, Any]) -> tuple[int, ...]:
    """The interface leaves out those of an array in C order."""
    shape, size = interface["shape"], np.dtype(interface["typestr"]).itemsize
    in_c_order = (size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    return tuple(interface.get("strides") or in_c_order)


def _copy_by_interface(interface: dict[str, Any]) -> np.ndarray:
    """Copies all bytes from the array's lowest address to its highest, gaps included."""
    dtype, shape, strides = np.dtype(interface["typestr"]), interface["shape"], _strides(interface)
    if interface.get("mask") is not None or dtype.hasobject:
        raise ValueError("an array on a GPU must hold plain values, without a mask")
    if 0 in shape:
        return np.empty(shape, dtype)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    # With a negative stride, some values lie before the first.
    before = -sum(reach for reach in reaches if reach < 0)
    memory = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    _engine.copy_from_device(interface["data"][0] - before, memory)
    return np.ndarray(shape, dtype, memory, before, strides)


class HostScoreMixin:
    """Goes before scikit-learn's mixin, whose `score` cannot read an array on a GPU."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy, or a regressor's R²."""
        return super().score(X, on_host(y), on_host(sample_weight))  # type: ignore[misc]
