"""A `Network` as lists of native layers."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from a3c.engines.engine import apply_through_optimizer, check_pass, check_step, copy_weights, first_state
from a3c.engines.native.adam import FusedAdam, is_plain_adam
from a3c.engines.native.inputs import make_inputs
from a3c.engines.native.loading import load_kernels
from a3c.engines.native.support import why_not_native
from a3c.engines.native.tape import kernel_view, zeros
from a3c.engines.native.tower import NativeTower
from a3c.errors import BadInput
from a3c.models import Model, Network
from a3c.models.model import trained_parameters
from shared_optim import SharedOptimizer, SharedRMSprop


def is_fused(optimizer: SharedOptimizer) -> bool:
    """Whether the kernels have this optimiser's rule. Any other goes through dense gradients and `step()`."""
    return _is_plain_rmsprop(optimizer) or is_plain_adam(optimizer)


def _is_plain_rmsprop(optimizer: SharedOptimizer) -> bool:
    if type(optimizer) is not SharedRMSprop or len(optimizer.param_groups) != 1:
        return False
    rule = optimizer.param_groups[0]
    if rule["centered"] or rule["momentum"] or rule.get("weight_decay") or rule.get("maximize"):
        return False
    return rule["eps_inside_root"] and rule["eps"] >= 1e-30


class NativeEngine:
    """An `Engine` for exactly `lanes` lanes, and passes of up to `steps` steps.

    `first_tile`, from 0 to 1, is where in a dense layer updates begin: give each worker its own.
    """

    def __init__(self, shared: Model, *, lanes: int, steps: int, first_tile: float = 0.0) -> None:
        if obstacle := why_not_native(shared):
            raise BadInput(f"the native engine cannot run, since {obstacle}; the torch engine can")
        assert isinstance(shared, Network)
        self.shared = shared
        self.local = copy.deepcopy(shared)
        self._kernels = load_kernels()
        self._inputs = make_inputs(self._kernels, self.local, lanes, steps)
        pixel_unit = 1 if self.local.pixel_unit is None else self.local.pixel_unit
        self._towers = [
            NativeTower(self._kernels, tower, self._inputs.tape, pixel_unit=pixel_unit, first_tile=first_tile)
            for tower in self.local.towers()
        ]
        self._layers = [layer for tower in self._towers for layer in tower.layers]
        self._shared_arrays: dict[SharedOptimizer, list[dict[str, np.ndarray]]] = {}
        self._adams: dict[SharedOptimizer, FusedAdam] = {}
        self._step_shape = (lanes, *shared.input_shape)
        self._most_steps = steps
        self._recurrent = shared.state_size > 0

        # The last pass: its length, the states that each step got and gave, and whether its activations can still be
        # used, which they cannot once the weights have changed or a gradient has been added up in them.
        self._played = 0
        self._states = zeros(steps, lanes, shared.state_size)
        self._next_states = zeros(steps, lanes, shared.state_size)
        self._intact = False

        self._gradient_steps = 0
        self._summed: dict[Tensor, Tensor] = {}  # by the local parameter

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)
        self._intact = False

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        check_step(step, self._played)
        self._write(observations[None], step)
        if step == 0:
            self._intact = True
        for tower in self._towers:  # a step borrows activations from earlier ones, so those must be sound
            tower.forward(step if self._intact else 0, step + 1)
        if self._recurrent:
            state = self._recur(state, step)
        return self._outputs(step), state

    def forward(self, observations: np.ndarray) -> np.ndarray:
        return self.unroll(observations, None, np.ones(observations.shape[:2], np.float32))

    def unroll(self, observations: np.ndarray, state: np.ndarray | None, carried: np.ndarray) -> np.ndarray:
        self._write(observations, 0)
        self._compute(len(observations), first_state(self.local, observations, state), carried)
        return self._outputs(slice(len(observations))).copy(order="K")

    def _write(self, observations: np.ndarray, first: int) -> None:
        end = first + len(observations)
        if observations.shape[1:] != self._step_shape or end > self._most_steps:
            raise ValueError(
                f"this engine was made for up to {self._most_steps} steps of shape {list(self._step_shape)}, "
                f"lanes first, and not for {end} of {list(observations.shape[1:])}"
            )
        self._inputs.write(observations, first)
        self._played = end
        self._gradient_steps = 0

    def _compute(self, steps: int, state: np.ndarray, carried: np.ndarray) -> None:
        """Make a whole pass over the inputs on the tape."""
        for tower in self._towers:
            tower.forward(0, steps)
        if self._recurrent:
            state = self._recur(state, 0)
            for step in range(1, steps):
                state = self._recur(state * carried[step - 1, :, None], step)
        self._intact = steps == self._played

    def _recur(self, state: np.ndarray, step: int) -> np.ndarray:
        self._states[step] = state
        size = state.shape[1] // len(self._towers)
        parts = [tower.recur(state[:, i * size : (i + 1) * size], step) for i, tower in enumerate(self._towers)]
        self._next_states[step] = following = np.concatenate(parts, axis=1)
        return following

    def _outputs(self, steps: int | slice) -> np.ndarray:
        if len(self._towers) == 1:
            return self._towers[0].outputs[steps]
        actor, critic = self._towers
        return np.concatenate([actor.outputs[steps], critic.outputs[steps]], axis=-1)

    def backward(
        self,
        output_grads: np.ndarray,
        carried: np.ndarray,
        *,
        together: bool = False,
        observations: np.ndarray | None = None,
        state: np.ndarray | None = None,
    ) -> np.ndarray:
        steps = len(output_grads)
        check_pass(self.local, steps, self._played, observations, state)
        if observations is not None and not self._holds(observations[:steps]):
            self._write(observations[:steps], 0)
            self._intact = False
        state = self._states[0].copy() if state is None else state
        if not (self._intact and self._began_from(state, carried[: steps - 1])):
            self._compute(steps, state, carried)
        self._intact = False
        self._gradient_steps = steps

        squares, first = np.zeros(self._step_shape[0]), 0
        for tower in self._towers:
            end = first + tower.outputs.shape[-1]
            squares += tower.backward(output_grads[..., first:end], carried[:steps])
            first = end
        self._summed = self._dense_gradients(slice(None)) if together else {}
        if self._summed:
            return np.array([torch.nn.utils.get_total_norm(self._summed.values()).item()])
        return np.sqrt(squares)

    def _holds(self, observations: np.ndarray) -> bool:
        """Whether the last pass began with these observations. Their address would not show a buffer's reuse."""
        fits = len(observations) <= self._played and observations.shape[1:] == self._step_shape
        return fits and self._inputs.holds(observations)

    def _began_from(self, state: np.ndarray, carried: np.ndarray) -> bool:
        """Whether the last pass began from this state, and was reset just where `carried` says."""
        if not self._recurrent:
            return True
        handed_on = self._next_states[: len(carried)] * carried[..., None]
        return np.array_equal(self._states[0], state) and np.array_equal(self._states[1 : len(carried) + 1], handed_on)

    def gradients(self, lane: int) -> Sequence[Tensor | None]:
        found = self._summed or self._dense_gradients(slice(lane, lane + 1))
        return [found[parameter] if parameter.requires_grad else None for parameter in self.local.parameters()]

    def _dense_gradients(self, lanes: slice) -> dict[Tensor, Tensor]:
        self._check_gradient()
        found: dict[Tensor, Tensor] = {}
        for layer in self._layers:
            found |= dict(zip(layer.parameters, layer.gradients(lanes, self._gradient_steps), strict=True))
        return found

    def _check_gradient(self) -> None:
        if not self._gradient_steps:  # the gradient of a dense layer's weights exists only as the tapes of its pass
            raise ValueError("the engine holds no gradient: call backward after the last pass, and before this")

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        if is_plain_adam(optimizer) and _holds_just(optimizer, self.shared):
            return self._apply_adam(optimizer, scales.tolist())
        if optimizer not in self._shared_arrays:
            self._shared_arrays[optimizer] = _shared_arrays(self.shared, optimizer)
        if not _is_plain_rmsprop(optimizer) or not self._shared_arrays[optimizer]:
            return apply_through_optimizer(self, optimizer, scales.tolist())
        self._check_gradient()
        group = optimizer.param_groups[0]
        rule = {"scales": scales.astype(np.float32), "lr": group["lr"], "alpha": group["alpha"], "eps": group["eps"]}
        summed = self._summed
        for layer, arrays in zip(self._layers, self._shared_arrays[optimizer], strict=True):
            weight_grads, bias_grads = (kernel_view(summed[p], -1) if summed else None for p in layer.parameters)
            self._kernels.update(  # which refreshes the local copy as it goes
                layer=layer.handle,
                steps=self._gradient_steps,
                summed_weight_grads=weight_grads,
                summed_bias_grads=bias_grads,
                **rule,
                **arrays,
            )

    def _apply_adam(self, optimizer: SharedOptimizer, scales: list[float]) -> None:
        if optimizer not in self._adams:
            self._adams[optimizer] = FusedAdam(optimizer, self.local)
        for lane, scale in enumerate(scales):
            if scale:
                of_trained = [gradient for gradient in self.gradients(lane) if gradient is not None]
                self._adams[optimizer].step(of_trained, scale)
        if not any(scales):  # a step refreshes the local copy as it goes
            self.pull()


def _holds_just(optimizer: SharedOptimizer, network: Network) -> bool:
    return list(map(id, optimizer.param_groups[0]["params"])) == list(map(id, trained_parameters(network)))


def _shared_arrays(network: Network, optimizer: SharedOptimizer) -> list[dict[str, np.ndarray]]:
    """Each layer's shared parameters and their RMSProp statistics, as the update kernel takes them.

    The list is empty unless the optimiser keeps such statistics for the whole network.
    """
    if not all("square_avg" in optimizer.state.get(parameter, {}) for parameter in trained_parameters(network)):
        return []

    def squares(parameter: Tensor) -> Tensor:
        """The kernel wants statistics for a frozen bias too, whose gradient is 0."""
        return optimizer.state[parameter]["square_avg"] if parameter.requires_grad else torch.zeros_like(parameter)

    return [
        {
            "weights": kernel_view(weight, -1),
            "weight_squares": kernel_view(squares(weight), -1),
            "bias": kernel_view(bias, -1),
            "bias_squares": kernel_view(squares(bias), -1),
        }
        for tower in network.towers()
        for weight, bias in tower.affine_maps()
    ]
