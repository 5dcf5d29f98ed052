"""Arrays on a GPU, as the CUDA array interface describes them."""

from typing import Any

import numpy as np


def is_on_device(array: Any) -> bool:
    # A PyTorch tensor that tracks gradients raises when asked for the interface.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> Any:
    """A copy of an array that is on a GPU. Anything else is returned as it is."""
    if type(array) is np.ndarray or not is_on_device(array):
        return array
    if hasattr(array, "detach"):
        # Before 2.9, PyTorch cannot hand a tensor to the host through DLPack.
        return array.detach().cpu().numpy()
    return np.from_dlpack(array, device="cpu")


def description_of(X: Any) -> tuple[int, tuple[int, ...], tuple[int, ...], bool]:
    """The address, shape and strides of a matrix of floats, and whether they are float64."""
    interface = (X.detach() if hasattr(X, "detach") else X).__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype not in (np.float32, np.float64) or interface.get("mask") is not None:
        raise ValueError(f"X on a GPU must be unmasked float32 or float64, but is {dtype}")
    strides = interface.get("strides") or (shape[-1] * dtype.itemsize, dtype.itemsize)
    return interface["data"][0], shape, tuple(strides), dtype == np.float64


class HostScoreMixin:
    """Goes before scikit-learn's mixin, whose `score` cannot read an array on a GPU."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy, or a regressor's R²."""
        return super().score(X, on_host(y), on_host(sample_weight))  # type: ignore[misc]
