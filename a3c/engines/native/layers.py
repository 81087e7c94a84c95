"""Each layer owns its output's tape and its gradients, and a handle by which the kernels know them."""

import math
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.tape import Tape, kernel_view, vectors, zeros
from a3c.models.network import Affine, torch_order


class _Layer:
    def __init__(self, parameters: Affine, below: Tape, shape: tuple[int, ...]) -> None:
        self.parameters = parameters
        self.values = zeros(*shape)
        self.grads = zeros(*shape)
        self.tape = Tape(values=self.values, sources=zeros(*shape[:-1], dtype=np.int32), grads=self.grads)
        self._below = below
        self._bias_grads = zeros(shape[0], shape[-1])

    def _arrays(self) -> dict[str, Any]:
        """The arguments that both kinds of handle take."""
        return {
            "pixels": self._below.pixels,
            "inputs": self._below.values,
            "input_sources": self._below.sources,
            "input_grads": self._below.grads,
            "outputs": self.tape.values,
            "output_sources": self.tape.sources,
            "output_grads": self.tape.grads,
            "bias": kernel_view(self.parameters.bias, -1),
            "bias_grads": self._bias_grads,
        }


class Conv(_Layer):
    """A convolution and its ReLU. `pixel_unit` matters only above a tape of pixels."""

    def __init__(self, kernels: ModuleType, parameters: Affine, below: Tape, *, stride: int, pixel_unit: float) -> None:
        lanes, steps, *image, _ = below.shape
        outputs, channels, size, _ = parameters.weight.shape
        sides = [(side - size) // stride + 1 for side in image]
        super().__init__(parameters, below, (lanes, steps, *sides, outputs))
        weights = kernel_view(parameters.weight, size, size, channels, outputs)
        self._weight_grads = zeros(lanes, *weights.shape)
        self._flat_grads = self._weight_grads.reshape(lanes, -1)
        self.handle = kernels.conv(
            **self._arrays(), weights=weights, weight_grads=self._weight_grads, stride=stride, pixel_unit=pixel_unit
        )

    def finish_backward(self) -> np.ndarray:
        """After the kernel's backward pass, return the squared norm of each lane's gradient."""
        if not self.parameters.bias.requires_grad:  # the update then leaves it as it is
            self._bias_grads[:] = 0
        return _square_norms(self._flat_grads) + _square_norms(self._bias_grads)

    def gradients(self, lanes: slice, steps: int) -> list[Tensor]:
        """The gradients of the weights and of the bias, summed over some lanes."""
        return [
            torch_order(torch.from_numpy(self._weight_grads[lanes].sum(0))),
            torch.from_numpy(self._bias_grads[lanes].sum(0)),
        ]


class Dense(_Layer):
    """A fully connected layer. `outputs` and `output_grads` are views of its tape as [step, lane, output]."""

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
        lanes, steps, height, width, channels = below.shape
        outputs = len(parameters.bias)
        super().__init__(parameters, below, (lanes, steps, 1, 1, outputs))
        self._kernels = kernels
        self.outputs = vectors(self.values)
        self.output_grads = vectors(self.grads)
        self._weight_norms = zeros(lanes, dtype=np.float64)
        self.handle = kernels.dense(
            **self._arrays(),
            weights=kernel_view(parameters.weight, channels, height, width, outputs),
            sums=zeros(lanes, steps, outputs),
            square_norms=self._weight_norms,
            relu=relu,
            relu_below=relu_below,
            first_position=int(first_tile * height * width),
        )

    def finish_backward(self) -> np.ndarray:
        return self._weight_norms + _square_norms(self._bias_grads)

    def gradients(self, lanes: slice, steps: int) -> list[Tensor]:
        """An update of each lane never builds the weights' gradient, so it is made here, from the tapes."""
        bias_grads = torch.from_numpy(self._bias_grads[lanes].sum(0))
        if math.prod(self._below.shape[2:4]) > 1:  # the kernel skips what an image has left unchanged, or at zero
            first, end, _ = lanes.indices(len(self.values))
            grads = torch.empty(self.parameters.weight.shape[::-1])
            flat = grads.view(-1).numpy()
            self._kernels.dense_gradient(layer=self.handle, first_lane=first, end_lane=end, steps=steps, grads=flat)
            return [torch_order(grads), bias_grads]
        values, sources = self._below.values, self._below.sources
        assert values is not None and sources is not None
        played = zip(values[lanes], sources[lanes, :steps], strict=True)
        images = np.concatenate([slots.reshape(-1, slots.shape[-1]).take(used, axis=0) for slots, used in played])
        inputs = torch.from_numpy(images).permute(0, 3, 1, 2).flatten(1)
        deltas = torch.from_numpy(self.grads[lanes, :steps, 0, 0]).flatten(0, 1)
        return [torch_order(inputs.t() @ deltas), bias_grads]


def _square_norms(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)
