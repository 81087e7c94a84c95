"""A `Network` as a list of native layers."""

import copy

import numpy as np
from torch import Tensor, nn

from a3c.engines.engine import apply_through_optimizer, copy_weights
from a3c.engines.native.layers import Conv, Dense, Rule, Shared, Tape, kernel_view, zeros
from a3c.engines.native.loading import instruction_sets, load_kernels
from a3c.models import Network
from shared_optim import SharedOptimizer, SharedRMSprop


def why_not_native(model: Network) -> str | None:
    if not instruction_sets():
        return "the C kernels were not built (install gcc and Python's headers, then this package again)"
    if model.convs and model.input_shape[-1] % 4:
        return f"the kernels take images with a multiple of 4 channels, not {model.input_shape[-1]}"
    return None


def is_fused(optimizer: SharedOptimizer) -> bool:
    """Whether the kernels have this optimiser's rule. Any other goes through dense gradients and `step()`."""
    if type(optimizer) is not SharedRMSprop or len(optimizer.param_groups) != 1:
        return False
    rule = optimizer.param_groups[0]
    return rule["eps_inside_root"] and rule["eps"] >= 1e-30 and not rule["centered"] and not rule["momentum"]


class NativeEngine:
    """`first_tile`, from 0 to 1, is where in a dense layer updates begin: give each worker its own."""

    def __init__(self, shared: Network, *, lanes: int, steps: int, first_tile: float = 0.0) -> None:
        self.shared = shared
        self.local = local = copy.deepcopy(shared)
        self._background = None if local.background is None else local.background.numpy()
        self._views: dict[SharedOptimizer, list[Shared]] = {}
        self._steps = 0

        if local.convs:
            self._inputs = zeros(lanes, steps, *local.input_shape, dtype=np.uint8)
            tape = Tape(self._inputs, None, None, None)
        else:  # a vector is an image of one position, fresh at every step
            self._inputs = zeros(lanes, steps, 1, 1, *local.input_shape)
            sources = np.tile(np.arange(steps, dtype=np.int32).reshape(steps, 1, 1), (lanes, 1, 1, 1))
            tape = Tape(None, self._inputs, sources, None)

        kernels, shape = load_kernels(), self._inputs.shape
        self._layers: list[Conv | Dense] = []
        for module in local.layers():
            if isinstance(module, nn.Conv2d):
                self._layers.append(Conv(kernels, module, tape, shape, local.pixel_unit))
            else:
                self._layers.append(Dense(kernels, module, tape, shape, module is not local.head, first_tile))
            tape, shape = self._layers[-1].tape, self._layers[-1].shape
        head = self._layers[-1]
        self._outputs, self._output_grads = (array[:, :, 0, 0].swapaxes(0, 1) for array in (head.values, head.grads))

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    def act(self, observations: np.ndarray, step: int) -> np.ndarray:
        inputs = self._inputs[:, step]
        if self._background is None:
            np.copyto(inputs, observations.reshape(inputs.shape), casting="same_kind")
        else:
            np.maximum(observations, self._background, out=inputs)
            inputs -= np.minimum(observations, self._background)
        for layer in self._layers:
            layer.forward(step)
        return self._outputs[step]

    def backward(self, output_grads: np.ndarray) -> np.ndarray:
        self._steps = len(output_grads)
        self._output_grads[: self._steps] = output_grads
        return np.sqrt(sum(layer.backward(self._steps) for layer in reversed(self._layers)))

    def gradients(self, lane: int) -> list[Tensor]:
        return [gradient for layer in self._layers for gradient in layer.gradients(lane, self._steps)]

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        if not is_fused(optimizer):
            return apply_through_optimizer(self, optimizer, scales.tolist())
        if optimizer not in self._views:
            self._views[optimizer] = [
                Shared(kernel_view(parameter, -1), kernel_view(optimizer.state[parameter]["square_avg"], -1))
                for parameter in self.shared.parameters()
            ]
        group, views = optimizer.param_groups[0], self._views[optimizer]
        rule = Rule(scales.astype(np.float32), group["lr"], group["alpha"], group["eps"])
        for layer, weight, bias in zip(self._layers, views[::2], views[1::2], strict=True):
            layer.update(rule, weight, bias, self._steps)  # which refreshes the local copy as it goes
