"""What both engines do."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from shared_optim import SharedOptimizer, link_grads


class Engine(Protocol):
    """A private copy of a shared network, playing rollouts in several lanes at once.

    The cycle is `act` for steps 0 to T, `backward` once, `apply`. So every lane's gradient is taken at the weights
    that played its rollout.
    """

    @property
    def local(self) -> nn.Module: ...

    @property
    def shared(self) -> nn.Module: ...

    def pull(self) -> None:
        """Copy the shared weights."""

    def act(self, observations: np.ndarray, step: int) -> np.ndarray:
        """Return outputs [lanes, outputs], valid until the next call. Steps go in order; the last may be redone."""

    def backward(self, output_grads: np.ndarray) -> np.ndarray:
        """Take the gradient of the first T steps' outputs, [T, lanes, outputs]; return each lane's gradient norm."""

    def gradients(self, lane: int) -> list[Tensor]:
        """Return a lane's gradient, dense and in the order of the parameters."""

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        """Step once per lane, on its gradient times its scale, then `pull`. A lane whose scale is 0 is left out."""


def apply_through_optimizer(engine: Engine, optimizer: SharedOptimizer, scales: Sequence[float]) -> None:
    """The plain way to apply, which suits any optimiser."""
    for lane, scale in enumerate(scales):
        if scale:
            for parameter, gradient in zip(engine.local.parameters(), engine.gradients(lane), strict=True):
                parameter.grad = gradient * scale
            link_grads(engine.local, engine.shared)
            optimizer.step()
    engine.pull()


@torch.no_grad()
def copy_weights(*, source: nn.Module, target: nn.Module) -> None:
    for theirs, ours in zip(source.parameters(), target.parameters(), strict=True):
        ours.copy_(theirs)
