"""What both engines do."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from a3c.models import Model
from shared_optim import SharedOptimizer, link_grads


class Player(Protocol):
    """The part of an `Engine` that an actor needs."""

    @property
    def local(self) -> Model: ...

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return outputs [lanes, outputs], valid until the next call, and the next state [lanes, state_size].

        Steps go in order; the last may be redone.
        """


class Engine(Player, Protocol):
    """A private copy of a shared network, playing rollouts in several lanes at once.

    The cycle is `act` for steps 0 to T, `backward` once, `apply`. So every lane's gradient is taken at the weights
    that played its rollout.
    """

    @property
    def shared(self) -> Model: ...

    def pull(self) -> None:
        """Copy the shared weights."""

    def forward(self, observations: np.ndarray) -> np.ndarray:
        """Stand in for T calls of `act` on a feed-forward model: [T, lanes, ...] to new outputs [T, lanes, outputs]."""

    def backward(self, output_grads: np.ndarray, carried: np.ndarray, *, together: bool = False) -> np.ndarray:
        """Take the gradient of the first T steps' outputs, [T, lanes, outputs]; return each lane's gradient norm.

        `carried` [T, lanes] is 0 where the state that a step returned was replaced by zeros. With `together`,
        the lanes' gradients are summed, and count from here on as those of a single lane.
        """

    def gradients(self, lane: int) -> Sequence[Tensor | None]:
        """Return a lane's gradient, dense and in the order of the parameters; None for a frozen or unused one."""

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        """Step once per lane, on its gradient times its scale, then `pull`. A lane whose scale is 0 is left out."""


def apply_through_optimizer(engine: Engine, optimizer: SharedOptimizer, scales: Sequence[float]) -> None:
    """The plain way to apply, which suits any optimiser."""
    for lane, scale in enumerate(scales):
        if scale:
            for parameter, gradient in zip(engine.local.parameters(), engine.gradients(lane), strict=True):
                parameter.grad = None if gradient is None else gradient * scale
            link_grads(engine.local, engine.shared)
            optimizer.step()
    engine.pull()


def copy_weights(*, source: nn.Module, target: nn.Module) -> None:
    copy_tensors(sources=(*source.parameters(), *source.buffers()), targets=(*target.parameters(), *target.buffers()))


@torch.no_grad()
def copy_tensors(*, sources: Iterable[Tensor], targets: Iterable[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
