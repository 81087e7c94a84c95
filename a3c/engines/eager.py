"""The torch engine: autograd, `link_grads` and `optimizer.step()`. It is the reference, and what runs on a GPU."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from a3c.engines.engine import apply_through_optimizer, copy_weights
from shared_optim import SharedOptimizer


class TorchEngine:
    def __init__(self, shared: nn.Module, device: str = "cpu") -> None:
        self.shared = shared
        self.local = copy.deepcopy(shared).to(device)
        self._device = device
        self._observations: list[Tensor] = []
        self._gradients: list[list[Tensor]] = []

    def pull(self) -> None:
        copy_weights(source=self.shared, target=self.local)

    @torch.no_grad()
    def act(self, observations: np.ndarray, step: int) -> np.ndarray:
        self._observations[step:] = [torch.tensor(observations, device=self._device)]
        return self.local(self._observations[step]).cpu().numpy()

    def backward(self, output_grads: np.ndarray) -> np.ndarray:
        by_lane = torch.stack(self._observations[: len(output_grads)], dim=1)
        parameters = list(self.local.parameters())
        self._gradients = [
            list(torch.autograd.grad(self.local(observations), parameters, torch.from_numpy(output_grads[:, lane])))
            for lane, observations in enumerate(by_lane)
        ]
        return np.array([torch.nn.utils.get_total_norm(gradients).item() for gradients in self._gradients])

    def gradients(self, lane: int) -> list[Tensor]:
        return self._gradients[lane]

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        apply_through_optimizer(self, optimizer, scales.tolist())
