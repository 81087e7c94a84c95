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
from a3c.engines.tuning import steps_are_worth_keeping, tune_for_images
from a3c.models.model import Model
from a3c.models.network import kernel_order, torch_order
from shared_optim.base import SharedOptimizer


class TorchEngine:
    """An `Engine` for any model.

    It plays without a graph, and makes the pass again with one in `backward`, as one batch. But once it has taken the
    gradient of all lanes together, it keeps the graph of each pass where that is quicker.
    """

    def __init__(self, shared: Model, device: str = "cpu") -> None:
        self.shared = shared
        self.local = copy.deepcopy(shared).to(device)
        self._device = device
        if device != "cpu":  # TF32 has 10 bits of precision, which would give another policy than the CPU's
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False
        # cuDNN refuses the backward pass of these layers in eval() mode, which is the mode that models learn in.
        self._avoids_cudnn = any(isinstance(module, nn.RNNBase) for module in shared.modules())
        if device == "cpu" and len(shared.input_shape) == 3:
            tune_for_images(self.local)
        self._keeps_passes = False  # the graph of an `unroll`
        self._keeps_steps: bool | None = None  # the graph of each `act`; None until it is known whether that pays
        self._graphs: list[Tensor] = []  # the last pass's outputs, as [steps, lanes, outputs] in one piece or in many
        self._graph_version = 0  # of the weights that made them
        # The last pass: what each step was given.
        self._observations: list[Tensor] = []
        self._states: list[Tensor] = []
        self._pass: Pass | None = None
        self._gradients: list[list[Tensor | None]] = []

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        check_step(step, len(self._observations))
        self._pass = None
        self._observations[step:] = [self._tensor(observations)]
        self._states[step:] = [self._tensor(state)]
        self._graphs = self._graphs[:step] if sum(map(len, self._graphs[:step])) == step else []
        keeps = bool(self._keeps_steps) and len(self._graphs) == step
        with torch.set_grad_enabled(keeps):
            outputs, following = self.local(self._observations[step], self._states[step])
            if keeps:
                self._keep(outputs[None])
        return _array(outputs), _array(following)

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
        self._pass = None
        state = first_state(self.local, observations, state)
        if not self.local.state_size:
            batch = self._tensor(observations)
            self._observations = list(batch)
            self._states = [self._tensor(state)] * len(batch)
            self._graphs = []
            with torch.set_grad_enabled(self._keeps_passes):
                outputs = self.local(batch.flatten(0, 1))[0].unflatten(0, batch.shape[:2])
            if self._keeps_passes:
                self._keep(outputs)
            return _array(outputs)
        steps = []
        for step, observation in enumerate(observations):
            if step:
                state = state * carried[step - 1, :, None].astype(state.dtype)
            step_outputs, state = self.act(observation, state, step)
            steps.append(step_outputs)
        return np.stack(steps)

    def _keep(self, outputs: Tensor) -> None:
        if not self._graphs:
            self._graph_version = self._version()
        self._graphs.append(outputs)

    def _version(self) -> int:
        """It grows with every change of the local model's tensors."""
        return sum(tensor._version for tensor in (*self.local.parameters(), *self.local.buffers()))

    def backward(
        self,
        output_grads: np.ndarray,
        carried: np.ndarray | None = None,
        *,
        of: Pass | None = None,
        together: bool = False,
        extra_grads: Mapping[str, Tensor] | None = None,
    ) -> np.ndarray:
        """`extra_grads` are the gradients of what `extra_outputs` gave."""
        steps, lanes = output_grads.shape[:2]
        carried = carried_of(carried, of, self._pass)
        check_pass(steps, len(self._observations))
        grads = self._tensor(output_grads)
        graphs, self._graphs = self._graphs, []
        self._gradients = []
        is_one = together or lanes == 1
        if is_one and not extra_grads and sum(map(len, graphs)) >= steps and self._graph_version == self._version():
            self._differentiate([(torch.cat(graphs[:steps])[:steps], grads)])
        else:
            inputs = torch.stack(self._observations[:steps])
            first = self._states[0]
            kept = self._tensor(carried[:steps])
            for group in [slice(None)] if together else [slice(lane, lane + 1) for lane in range(lanes)]:
                with _without_cudnn() if self._avoids_cudnn else nullcontext():
                    outputs, extras = self.local.unroll_with_extras(inputs[:, group], first[group], kept[:, group])
                    ends = [(outputs, grads), *((extras[name], grad) for name, grad in (extra_grads or {}).items())]
                    self._differentiate([(end, grad[:, group]) for end, grad in ends])
        if is_one and not (self.local.state_size or self.local.has_extras or self._avoids_cudnn):
            self._keeps_passes = True
            if self._keeps_steps is None:
                first_step = self._observations[0]
                self._keeps_steps = self._device == "cpu" and steps_are_worth_keeping(self.local, first_step)
        reached = ([part for part in gradients if part is not None] for gradients in self._gradients)
        return np.array([torch.nn.utils.get_total_norm(gradients).item() for gradients in reached])

    def _differentiate(self, ends: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Add a gradient to the list, given some tensors with theirs. `backward(grads)` would import sympy."""
        self.local.zero_grad()
        torch.stack([(end * grad.to(self._device)).sum() for end, grad in ends]).sum().backward()
        self._gradients.append([p.grad if p.grad is None else p.grad.to_dense() for p in self.local.parameters()])

    @torch.no_grad()
    def extra_outputs(self, carried: np.ndarray) -> dict[str, Tensor]:
        """Return the model's further outputs in the first T steps of the last pass, each [T, lanes, ...]."""
        inputs = torch.stack(self._observations[: len(carried)])
        _, extras = self.local.unroll_with_extras(inputs, self._states[0], self._tensor(carried))
        return {name: extra.cpu() for name, extra in extras.items()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A copy, since the caller may reuse the array."""
        return torch.tensor(array, device=self._device)

    def gradients(self, lane: int) -> list[Tensor | None]:
        return self._gradients[lane]

    def matrix_gradients(self) -> dict[Tensor, np.ndarray]:
        (gradients,) = self._gradients
        matrices: dict[Tensor, np.ndarray] = {}
        for index, (parameter, gradient) in enumerate(zip(self.local.parameters(), gradients, strict=True)):
            if gradient is not None and gradient.dim() in (2, 4):
                laid_out = kernel_order(gradient).contiguous()
                gradients[index] = torch_order(laid_out)
                matrices[parameter] = laid_out.numpy().reshape(-1, len(parameter))
        return matrices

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


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Unlike torch's `cudnn.flags`, this leaves the other flags as they are."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
