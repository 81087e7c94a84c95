"""Each layer owns its output's tape and its gradients, and calls its kernels on them."""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.models.network import Affine, kernel_order, torch_order

ALIGNMENT = 64


class Tape(NamedTuple):
    """Activations, as kernels.h describes them. The axes are lane, step, height, width and channel."""

    pixels: np.ndarray | None
    values: np.ndarray | None
    sources: np.ndarray | None
    grads: np.ndarray | None

    @classmethod
    def all_fresh(cls, values: np.ndarray, grads: np.ndarray | None = None) -> "Tape":
        """A tape whose every slot holds its own value."""
        slots = np.arange(math.prod(values.shape[1:-1]), dtype=np.int32).reshape(values.shape[1:-1])
        return cls(None, values, np.stack([slots] * len(values)), grads)

    @property
    def shape(self) -> tuple[int, ...]:
        return next(array for array in self if array is not None).shape


class Rule(NamedTuple):
    scales: np.ndarray
    lr: float
    alpha: float
    eps: float


class Shared(NamedTuple):
    """A parameter's shared values and RMSProp statistics, in the kernels' order."""

    weights: np.ndarray
    squares: np.ndarray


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


class _Layer:
    def __init__(self, kernels: ModuleType, parameters: Affine, below: Tape, shape: tuple[int, ...]) -> None:
        self.parameters = parameters
        self.values, self.grads = zeros(*shape), zeros(*shape)
        self.sources = zeros(*shape[:-1], dtype=np.int32)
        self.tape = Tape(None, self.values, self.sources, self.grads)
        self._kernels = kernels
        self._below = below
        self._tapes = (*below, *self.tape[1:])
        self._bias = kernel_view(parameters.bias, -1)
        self._bias_grads = zeros(shape[0], shape[-1])

    def _update_bias(self, rule: Rule, bias: Shared) -> None:
        self._kernels.update(*rule, *bias, self._bias, self._bias_grads)


class Conv(_Layer):
    def __init__(self, kernels: ModuleType, parameters: Affine, below: Tape, stride: int, pixel_unit: float) -> None:
        lanes, steps, *image, _ = below.shape
        outputs, channels, size, _ = parameters.weight.shape
        sides = [(side - size) // stride + 1 for side in image]
        super().__init__(kernels, parameters, below, (lanes, steps, *sides, outputs))
        self._options = (stride, pixel_unit)
        self._weights = kernel_view(parameters.weight, size, size, channels, outputs)
        self._weight_grads = zeros(lanes, *self._weights.shape)
        self._flat_grads = self._weight_grads.reshape(lanes, -1)

    def forward(self, step: int, count: int = 1) -> None:
        self._kernels.conv_forward(*self._tapes, self._weights, self._bias, *self._options, step, count)

    def backward(self, steps: int) -> np.ndarray:
        """Return the squared norm of each lane's gradient."""
        self._kernels.conv_backward(
            *self._tapes, self._weights, *self._options, steps, self._weight_grads, self._bias_grads
        )
        return _square_norms(self._flat_grads) + _square_norms(self._bias_grads)

    def gradients(self, lanes: slice, steps: int) -> list[Tensor]:
        return [
            torch_order(torch.from_numpy(self._weight_grads[lanes].sum(0))),
            torch.from_numpy(self._bias_grads[lanes].sum(0)),
        ]

    def update(self, rule: Rule, weight: Shared, bias: Shared, steps: int) -> None:
        self._kernels.update(*rule, *weight, self._weights.reshape(-1), self._flat_grads)
        self._update_bias(rule, bias)


class Dense(_Layer):
    def __init__(
        self,
        kernels: ModuleType,
        parameters: Affine,
        below: Tape,
        *,
        relu: bool = False,
        relu_below: bool = True,
        first_tile: float = 0.0,
    ) -> None:
        (lanes, steps, height, width, channels), outputs = below.shape, len(parameters.bias)
        super().__init__(kernels, parameters, below, (lanes, steps, 1, 1, outputs))
        self.outputs, self.output_grads = vectors(self.values), vectors(self.grads)
        self._relu, self._relu_below = relu, relu_below
        self._first_position = int(first_tile * height * width)
        self._weights = kernel_view(parameters.weight, channels, height, width, outputs)
        self._sums = zeros(lanes, steps, outputs)
        self._weight_norms = zeros(lanes, dtype=np.float64)

    def forward(self, step: int, count: int = 1) -> None:
        self._kernels.dense_forward(*self._tapes, self._weights, self._bias, self._relu, self._sums, step, count)

    def backward(self, steps: int) -> np.ndarray:
        """Return the squared norm of each lane's gradient."""
        self._kernels.dense_backward(
            *self._tapes, self._weights, self._relu, self._relu_below, steps, self._bias_grads, self._weight_norms
        )
        return self._weight_norms + _square_norms(self._bias_grads)

    def gradients(self, lanes: slice, steps: int) -> list[Tensor]:
        values, sources = self._below.values, self._below.sources
        assert values is not None and sources is not None
        played = zip(values[lanes], sources[lanes, :steps], strict=True)
        images = np.concatenate([slots.reshape(-1, slots.shape[-1]).take(used, axis=0) for slots, used in played])
        inputs = torch.from_numpy(images).permute(0, 3, 1, 2).flatten(1)
        deltas = torch.from_numpy(self.grads[lanes, :steps, 0, 0]).flatten(0, 1)
        return [torch_order(inputs.t() @ deltas), torch.from_numpy(self._bias_grads[lanes].sum(0))]

    def update(self, rule: Rule, weight: Shared, bias: Shared, steps: int) -> None:
        shared = (array.reshape(self._weights.shape) for array in weight)
        self._kernels.dense_update(*self._tapes, *rule, *shared, self._weights, steps, self._first_position)
        self._update_bias(rule, bias)


def _square_norms(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)
