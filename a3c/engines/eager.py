"""The torch engine: autograd, `link_grads` and `optimizer.step()`. It is the reference, and what runs on a GPU."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from a3c.engines.engine import (
    Pass,
    apply_through_optimizer,
    carried_of,
    check_pass,
    check_step,
    copy_tensors,
    copy_weights,
    first_state,
    make_pass,
)
from a3c.models.model import Model
from shared_optim.base import SharedOptimizer


class TorchEngine:
    """An `Engine` for any model. It plays without a graph, and makes the pass again with one in `backward`."""

    def __init__(self, shared: Model, device: str = "cpu") -> None:
        self.shared = shared
        self.local = copy.deepcopy(shared).to(device)
        self._device = device
        if device != "cpu":  # TF32 has 10 bits of precision, which would give another policy than the CPU's
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False
        # cuDNN refuses the backward pass of these layers in eval() mode, which is the mode that models learn in.
        self._avoids_cudnn = any(isinstance(module, nn.RNNBase) for module in shared.modules())
        # The last pass: what each step was given.
        self._observations: list[Tensor] = []
        self._states: list[Tensor] = []
        self._pass: Pass | None = None
        self._gradients: list[list[Tensor | None]] = []

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    @torch.no_grad()
    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        check_step(step, len(self._observations))
        self._pass = None
        self._observations[step:] = [self._tensor(observations)]
        self._states[step:] = [self._tensor(state)]
        outputs, following = self.local(self._observations[step], self._states[step])
        return outputs.cpu().numpy(), following.cpu().numpy().copy()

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

    @torch.no_grad()
    def unroll(self, observations: np.ndarray, state: np.ndarray | None, carried: np.ndarray) -> np.ndarray:
        self._pass = None
        state = first_state(self.local, observations, state)
        if not self.local.state_size:
            batch = self._tensor(observations)
            self._observations = list(batch)
            self._states = [self._tensor(state)] * len(batch)
            outputs, _ = self.local(batch.flatten(0, 1))
            return outputs.unflatten(0, batch.shape[:2]).cpu().numpy()
        steps = []
        for step, observation in enumerate(observations):
            if step:
                state = state * carried[step - 1, :, None].astype(state.dtype)
            step_outputs, state = self.act(observation, state, step)
            steps.append(step_outputs)
        return np.stack(steps)

    def backward(
        self,
        output_grads: np.ndarray,
        carried: np.ndarray | None = None,
        *,
        of: Pass | None = None,
        together: bool = False,
        observations: np.ndarray | None = None,
        state: np.ndarray | None = None,
        extra_grads: Mapping[str, Tensor] | None = None,
    ) -> np.ndarray:
        """`extra_grads` are the gradients of what `extra_outputs` gave."""
        steps, lanes = output_grads.shape[:2]
        carried = carried_of(carried, of, self._pass)
        check_pass(self.local, steps, len(self._observations), observations, state)
        if observations is not None and not self._holds(observations[:steps]):
            self.unroll(observations[:steps], state, carried)
        inputs = torch.stack(self._observations[:steps])
        first = self._states[0] if state is None else self._tensor(state)
        grads = self._tensor(output_grads)
        kept = self._tensor(carried[:steps])

        self._gradients = []
        for group in [slice(None)] if together else [slice(lane, lane + 1) for lane in range(lanes)]:
            self.local.zero_grad()
            with _without_cudnn() if self._avoids_cudnn else nullcontext():
                outputs, extras = self.local.unroll_with_extras(inputs[:, group], first[group], kept[:, group])
                ends = [(outputs, grads)]
                ends += [
                    (extras[name], grad) for name, grad in (extra_grads or {}).items() if extras[name].requires_grad
                ]
                torch.autograd.backward([end for end, _ in ends], [grad[:, group].to(self._device) for _, grad in ends])
            self._gradients.append([p.grad if p.grad is None else p.grad.to_dense() for p in self.local.parameters()])
        reached = ([part for part in gradients if part is not None] for gradients in self._gradients)
        return np.array([torch.nn.utils.get_total_norm(gradients).item() for gradients in reached])

    @torch.no_grad()
    def extra_outputs(self, carried: np.ndarray) -> dict[str, Tensor]:
        """Return the model's further outputs in the first T steps of the last pass, each [T, lanes, ...]."""
        inputs = torch.stack(self._observations[: len(carried)])
        _, extras = self.local.unroll_with_extras(inputs, self._states[0], self._tensor(carried))
        return {name: extra.cpu() for name, extra in extras.items()}

    def _holds(self, observations: np.ndarray) -> bool:
        """Whether the last pass began with these observations."""
        played = self._observations[: len(observations)]
        return len(played) == len(observations) and torch.equal(torch.stack(played), self._tensor(observations))

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A copy, since the caller may reuse the array."""
        return torch.tensor(array, device=self._device)

    def gradients(self, lane: int) -> list[Tensor | None]:
        return self._gradients[lane]

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        if self.local.tracks_buffers and scales.all():
            self._update_buffers()
        apply_through_optimizer(self, optimizer, scales.tolist())

    @torch.no_grad()
    def _update_buffers(self) -> None:
        """Show the rollout to the model in training mode, starting from the newest shared buffers."""
        copy_tensors(sources=self.shared.buffers(), targets=self.local.buffers())
        self.local.train()(torch.cat(self._observations), torch.cat(self._states))
        self.local.eval()
        if all(buffer.isfinite().all() for buffer in self.local.buffers()):
            copy_tensors(sources=self.local.buffers(), targets=self.shared.buffers())


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Unlike torch's `cudnn.flags`, this leaves the other flags as they are."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
