"""The torch engine: autograd, `link_grads` and `optimizer.step()`. It is the reference, and what runs on a GPU."""

import copy

import numpy as np
import torch
from torch import Tensor

from a3c.engines.engine import apply_through_optimizer, copy_tensors, copy_weights
from a3c.models import Model
from shared_optim import SharedOptimizer


class TorchEngine:
    def __init__(self, shared: Model, device: str = "cpu") -> None:
        self.shared = shared
        self.local = copy.deepcopy(shared).to(device)
        self._device = device
        if device != "cpu":
            torch.backends.cudnn.allow_tf32 = False  # its 10 bits would give another policy than the CPU's
        self._observations: list[Tensor] = []
        self._states: list[Tensor] = []
        self._gradients: list[list[Tensor | None]] = []

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    @torch.no_grad()
    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        self._observations[step:] = [torch.tensor(observations, device=self._device)]
        self._states[step:] = [torch.tensor(state, device=self._device)]
        outputs, following = self.local(self._observations[step], self._states[step])
        return outputs.cpu().numpy(), following.cpu().numpy().copy()

    @torch.no_grad()
    def forward(self, observations: np.ndarray) -> np.ndarray:
        batch = torch.tensor(observations, device=self._device)
        self._observations, self._states = list(batch), list(torch.zeros(*batch.shape[:2], 0, device=self._device))
        return self.local(batch.flatten(0, 1))[0].unflatten(0, batch.shape[:2]).cpu().numpy()

    def backward(self, output_grads: np.ndarray, carried: np.ndarray, *, together: bool = False) -> np.ndarray:
        observations, state = torch.stack(self._observations[: len(output_grads)]), self._states[0]
        grads, kept = (torch.from_numpy(array).to(self._device) for array in (output_grads, carried))
        self._gradients = []
        for lanes in [slice(None)] if together else [slice(lane, lane + 1) for lane in range(len(state))]:
            self.local.zero_grad()
            self.local.unroll(observations[:, lanes], state[lanes], kept[:, lanes]).backward(grads[:, lanes])
            self._gradients.append([p.grad if p.grad is None else p.grad.to_dense() for p in self.local.parameters()])
        reached = ([part for part in gradients if part is not None] for gradients in self._gradients)
        return np.array([torch.nn.utils.get_total_norm(gradients).item() for gradients in reached])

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
