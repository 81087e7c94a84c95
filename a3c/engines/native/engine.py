"""A `Network` as lists of native layers."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from a3c.engines.engine import apply_through_optimizer, copy_weights
from a3c.engines.native.layers import Rule, Shared, Tape, kernel_view, zeros
from a3c.engines.native.loading import instruction_sets, load_kernels
from a3c.engines.native.tower import NativeTower
from a3c.models import Model, Network
from shared_optim import SharedOptimizer, SharedRMSprop


def why_not_native(model: Model) -> str | None:
    if not isinstance(model, Network):
        return "the kernels run only the built-in networks"
    if not instruction_sets():
        return "the C kernels were not built (install gcc and Python's headers, then this package again)"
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
        self._views: dict[SharedOptimizer, list[tuple[Shared, Shared]]] = {}
        self._steps = 0
        self._summed: list[Tensor] | None = None

        # Without convolutions, an input is an image of one position.
        shape = (lanes, steps, *(local.input_shape if local.convs else (1, 1, local.hidden[0].in_features)))
        if local.convs and local.pixel_unit and shape[-1] % 4 == 0:  # the kernels compare bytes four at a time
            self._inputs = zeros(*shape, dtype=np.uint8)
            tape, self._scale = Tape(self._inputs, None, None, None), None
        else:
            self._inputs = zeros(*shape)
            tape, self._scale = Tape.all_fresh(self._inputs), local.pixel_unit

        kernels = load_kernels()
        self._towers = [
            NativeTower(kernels, tower, tape, local.pixel_unit or 1, first_tile) for tower in local.towers()
        ]
        self._layers = [layer for tower in self._towers for layer in tower.layers]

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        self._feed(observations, self._inputs[:, step])
        if len(self._towers) == 1:
            return self._towers[0].forward(state, step)
        actor, critic = self._towers
        half = state.shape[1] // 2
        (policy, first), (value, second) = actor.forward(state[:, :half], step), critic.forward(state[:, half:], step)
        return np.concatenate([policy, value], axis=1), np.concatenate([first, second], axis=1)

    def forward(self, observations: np.ndarray) -> np.ndarray:
        self._feed(observations, self._inputs[:, : len(observations)].swapaxes(0, 1))
        return np.concatenate([tower.forward_all(len(observations)) for tower in self._towers], axis=-1)

    def _feed(self, observations: np.ndarray, inputs: np.ndarray) -> None:
        if self._background is not None:
            observations = np.maximum(observations, self._background) - np.minimum(observations, self._background)
        np.copyto(inputs, observations.reshape(inputs.shape), casting="same_kind")
        if self._scale:
            inputs *= self._scale

    def backward(self, output_grads: np.ndarray, carried: np.ndarray, *, together: bool = False) -> np.ndarray:
        self._steps = len(output_grads)
        parts = (output_grads[..., :-1], output_grads[..., -1:]) if self.local.critic else (output_grads,)
        squares = sum(tower.backward(part, carried) for tower, part in zip(self._towers, parts, strict=True))
        self._summed = self._dense_gradients(slice(None)) if together else None
        return np.array([torch.nn.utils.get_total_norm(self._summed).item()]) if self._summed else np.sqrt(squares)

    def gradients(self, lane: int) -> Sequence[Tensor | None]:
        return self._summed or self._dense_gradients(slice(lane, lane + 1))

    def _dense_gradients(self, lanes: slice) -> list[Tensor]:
        found: dict[Tensor, Tensor] = {}
        for layer in self._layers:
            found |= dict(zip(layer.parameters, layer.gradients(lanes, self._steps), strict=True))
        return [found[parameter] for parameter in self.local.parameters()]

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        if self._summed or not is_fused(optimizer):
            return apply_through_optimizer(self, optimizer, scales.tolist())
        if optimizer not in self._views:
            maps = [pair for tower in self.shared.towers() for pair in tower.affine_maps()]
            self._views[optimizer] = [(_shared(weight, optimizer), _shared(bias, optimizer)) for weight, bias in maps]
        group = optimizer.param_groups[0]
        rule = Rule(scales.astype(np.float32), group["lr"], group["alpha"], group["eps"])
        for layer, (weight, bias) in zip(self._layers, self._views[optimizer], strict=True):
            layer.update(rule, weight, bias, self._steps)  # which refreshes the local copy as it goes


def _shared(parameter: Tensor, optimizer: SharedOptimizer) -> Shared:
    return Shared(kernel_view(parameter, -1), kernel_view(optimizer.state[parameter]["square_avg"], -1))
