"""The arrays that the kernels work on."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from a3c.models.network import kernel_order

ALIGNMENT = 64


class Tape(NamedTuple):
    """Activations, as kernels.h describes them. The axes are lane, step, height, width and channel."""

    pixels: np.ndarray | None = None
    values: np.ndarray | None = None
    sources: np.ndarray | None = None
    grads: np.ndarray | None = None

    @classmethod
    def all_fresh(cls, values: np.ndarray, grads: np.ndarray | None = None) -> "Tape":
        """A tape whose every slot holds its own value."""
        slots = np.arange(math.prod(values.shape[1:-1]), dtype=np.int32).reshape(values.shape[1:-1])
        return cls(values=values, sources=np.stack([slots] * len(values)), grads=grads)

    @property
    def shape(self) -> tuple[int, ...]:
        return next(array for array in self if array is not None).shape


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. Pages that a sparse tape never touches cost nothing."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT - 1, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def vectors(array: np.ndarray) -> np.ndarray:
    """View a tape's array of one position as [step, lane, channel]."""
    return array[:, :, 0, 0].swapaxes(0, 1)


def kernel_view(tensor: Tensor, *shape: int) -> np.ndarray:
    """A NumPy view of a parameter's own memory. `view` raises where it would have to copy."""
    return kernel_order(tensor.detach()).view(*shape).numpy()
