"""The native engine: a model's operations, in C kernels."""

import copy
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from a3c.engines.engine import (
    Pass,
    apply_through_optimizer,
    carried_of,
    check_pass,
    check_step,
    copy_weights,
    first_state,
    make_pass,
)
from a3c.engines.native.loading import load_kernels
from a3c.engines.native.network import BoundNetwork
from a3c.engines.native.tracing import trace
from a3c.engines.native.updates import FusedUpdate, can_update, is_fused
from a3c.models.model import Model
from shared_optim.base import SharedOptimizer


class NativeEngine:
    """An `Engine` for passes of up to `steps` steps in up to `lanes` lanes. It raises `Unsupported` if there is none.

    `first_tile`, from 0 to 1, is where in each tensor updates begin: give each worker its own.
    """

    def __init__(self, shared: Model, *, lanes: int, steps: int, first_tile: float = 0.0) -> None:
        self.shared = shared
        self.local = copy.deepcopy(shared)
        self._kernels = load_kernels()
        self._network = BoundNetwork(self._kernels, trace(self.local), lanes=lanes, steps=steps)
        self._background = None if self.local.background is None else self.local.background.numpy()  # follows `pull`
        pairs = zip(
            (*shared.parameters(), *shared.buffers()), (*self.local.parameters(), *self.local.buffers()), strict=True
        )
        self._untrained = [(theirs.detach(), ours.detach()) for theirs, ours in pairs if not ours.requires_grad]
        self._input_shape = tuple(shared.input_shape)
        self._pixel_unit = shared.pixel_unit
        self._recurrent = shared.state_size > 0
        self._most_lanes = lanes
        self._most_steps = steps
        self._first_tile = first_tile
        self._updates: dict[SharedOptimizer, FusedUpdate | None] = {}

        # The last pass: its size, whether it was made with the present weights, and the object that stands for it.
        self._lanes = 0
        self._played = 0
        self._intact = False
        self._pass: Pass | None = None
        # The last gradient, which is of that pass's first steps.
        self._gradient_steps = 0
        self._together = False

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)
        self._intact = False

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        check_step(step, self._played)
        network, lanes = self._network, len(observations)
        self._write(observations[None], step)
        if self._recurrent:
            network.states[step, :lanes] = state
        # A step borrows activations from earlier ones, so those must be of the present weights.
        self._kernels.forward(network.handle, lanes, step if self._intact else 0, step + 1)
        self._intact = True
        return network.outputs[step, :lanes], network.next_states[step, :lanes].copy() if self._recurrent else state

    def forward(
        self,
        observations: np.ndarray,
        state: np.ndarray | None = None,
        carried: np.ndarray | None = None,
        *,
        lanes: Sequence[int] | np.ndarray | slice = slice(None),
    ) -> Pass:
        self._pass = make_pass(self, observations, state, carried, lanes)
        return self._pass

    def unroll(self, observations: np.ndarray, state: np.ndarray | None, carried: np.ndarray) -> np.ndarray:
        self._write(observations, 0)
        self._compute(self._played, first_state(self.local, observations, state), carried)
        return self._network.outputs[: self._played, : self._lanes].copy()

    def _write(self, observations: np.ndarray, first: int) -> None:
        """Put observations [T, lanes, ...] through the input stage, and on their tape."""
        steps, lanes, *shape = observations.shape
        end = first + steps
        if tuple(shape) != self._input_shape or end > self._most_steps or lanes > self._most_lanes:
            raise ValueError(
                f"this engine was made for up to {self._most_steps} steps of up to {self._most_lanes} lanes of shape "
                f"{list(self._input_shape)}, and not for {end} of {lanes} of {shape}"
            )
        if first and lanes != self._lanes:
            raise ValueError(f"this pass began with {self._lanes} lanes, and cannot go on with {lanes}")
        if self._network.takes_bytes:
            images = observations.astype(np.uint8, order="C", casting="safe", copy=False)
            self._kernels.write_pixels(
                network=self._network.handle, images=images, background=self._background, first=first
            )
        else:
            inputs = observations.astype(np.float32, copy=False)
            if self._pixel_unit is not None:
                inputs = (inputs if self._background is None else np.abs(inputs - self._background)) * self._pixel_unit
            self._network.inputs[first:end, :lanes] = inputs.reshape(steps, lanes, -1)
        self._lanes = lanes
        self._played = end
        self._pass = None
        self._gradient_steps = 0

    def _compute(self, steps: int, state: np.ndarray, carried: np.ndarray) -> None:
        """Make a whole pass over the inputs on the tape."""
        self._network.states[0, : self._lanes] = state
        self._kernels.unroll(network=self._network.handle, lanes=self._lanes, carried=self._resets(carried, steps))
        self._intact = steps == self._played

    def _resets(self, carried: np.ndarray, steps: int) -> np.ndarray:
        """`carried` as the kernels take it. Its last row is never read, so it may be missing."""
        whole = np.ones((steps, self._lanes), np.float32)
        if self._recurrent:
            whole[:-1] = carried[: steps - 1]
        return whole

    def backward(
        self,
        output_grads: np.ndarray,
        carried: np.ndarray | None = None,
        *,
        of: Pass | None = None,
        together: bool = False,
    ) -> np.ndarray:
        steps = len(output_grads)
        carried = carried_of(carried, of, self._pass)
        check_pass(steps, self._played)
        if not (self._intact and self._was_reset_as(carried[: steps - 1])):
            self._compute(steps, self._network.states[0, : self._lanes].copy(), carried)

        square_norms = np.empty(1 if together else self._lanes)
        self._kernels.backward(
            network=self._network.handle,
            output_grads=np.ascontiguousarray(output_grads, np.float32),
            carried=self._resets(carried, steps),
            together=together,
            square_norms=square_norms,
        )
        self._gradient_steps = steps
        self._together = together
        return np.sqrt(square_norms)

    def _was_reset_as(self, carried: np.ndarray) -> bool:
        """Whether the last pass was reset just where `carried` says."""
        if not self._recurrent:
            return True
        states = self._network.states[1 : len(carried) + 1, : self._lanes]
        handed_on = self._network.next_states[: len(carried), : self._lanes] * carried[..., None]
        return np.array_equal(states, handed_on)

    def gradients(self, lane: int) -> Sequence[Tensor | None]:
        lane = range(self._gradient_count())[lane]
        return [
            self._network.gradient(parameter, lane, steps=self._gradient_steps, together=self._together)
            for parameter in self.local.parameters()
        ]

    def matrix_gradients(self) -> dict[Tensor, np.ndarray]:
        return {
            parameter: trained.grads[0].reshape(-1, len(parameter))
            for parameter, trained in self._network.trained.items()
            if trained.operation.is_matrix(parameter)
        }

    def _gradient_count(self) -> int:
        if not self._gradient_steps:  # the gradient of a dense layer's weights may exist only as the tapes of its pass
            raise ValueError("the engine holds no gradient: call backward after the last pass, and before this")
        return 1 if self._together else self._lanes

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        count = self._gradient_count()
        if len(scales) != count:
            raise ValueError(f"apply needs a scale for each of the {count} gradients, and got {len(scales)}")
        update = self._update_for(optimizer)
        if update is None:
            return apply_through_optimizer(self, optimizer, scales.tolist())
        network = self._network
        reached = {i: network.trained[each] for i, each in enumerate(update.parameters) if each in network.trained}
        for trained, arguments in zip(reached.values(), update.arguments(list(reached), scales.tolist()), strict=True):
            if trained.is_outer and not self._together:
                index, steps = trained.index_in_network, self._gradient_steps
                self._kernels.outer_update(network=network.handle, index=index, steps=steps, **arguments)
            else:
                self._kernels.update(grads=trained.grads[:count], **arguments)
        for shared, local in self._untrained:  # the kernels have refreshed the rest of the local copy as they went
            local.copy_(shared)
        self._intact = False

    def _update_for(self, optimizer: SharedOptimizer) -> FusedUpdate | None:
        if not is_fused(optimizer):  # asked each time, since a scheduler may switch momentum on
            return None
        if optimizer not in self._updates:
            fits = can_update(optimizer, self.shared, self.local)
            self._updates[optimizer] = FusedUpdate(optimizer, self.local, start=self._first_tile) if fits else None
        return self._updates[optimizer]
