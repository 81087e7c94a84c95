"""What both engines do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from a3c.models.model import Model
from shared_optim import link_grads
from shared_optim.base import SharedOptimizer


@dataclass(frozen=True, eq=False)
class Pass:
    """A forward pass over whole sequences, which `Engine.backward` takes. An engine keeps only its last one."""

    outputs: np.ndarray  # [T, lanes, outputs]
    carried: np.ndarray  # [T, lanes]


class Player(Protocol):
    """The part of an `Engine` that an actor needs."""

    @property
    def local(self) -> Model:
        """The private copy of the network."""

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return outputs [lanes, outputs], valid until the next call, and the next state [lanes, state_size].

        Step 0 begins a new pass. The others follow in order, and the last one may be redone.
        """


class Engine(Player, Protocol):
    """A private copy of a shared network, playing rollouts in several lanes at once.

    The cycle is a pass (`act` for steps 0 to T, or one `forward`), then `backward`, then `apply`. So every lane's
    gradient is taken at the weights that played its rollout.
    """

    @property
    def shared(self) -> Model:
        """The network that all workers update."""

    def pull(self) -> None:
        """Copy the shared weights."""

    def forward(
        self,
        observations: np.ndarray,
        state: np.ndarray | None = None,
        carried: np.ndarray | None = None,
        *,
        lanes: Sequence[int] | np.ndarray | slice = slice(None),
    ) -> Pass:
        """Make a pass over a stored rollout, or over some of its `lanes`, which is a minibatch.

        The arguments are the whole rollout's, as in `unroll`. A feed-forward model needs only the observations.
        """

    def unroll(self, observations: np.ndarray, state: np.ndarray | None, carried: np.ndarray) -> np.ndarray:
        """Stand in for T calls of `act` on any model: [T, lanes, ...] to new outputs [T, lanes, outputs].

        `state` [lanes, state_size] is the one before the first step, and None stands for zeros. `carried` is as in
        `backward`; the last step's row is not needed.
        """

    def backward(
        self,
        output_grads: np.ndarray,
        carried: np.ndarray | None = None,
        *,
        of: Pass | None = None,
        together: bool = False,
    ) -> np.ndarray:
        """Take the gradient of the first T steps' outputs, [T, lanes, outputs]; return each lane's gradient norm.

        Give either the pass that they are `of`, or `carried` [T, lanes], which is 0 where the state that a step of the
        last pass returned was replaced by zeros. With `together`, the lanes' gradients are summed, and count from here
        on as those of a single lane.

        The gradient is taken at the present local weights.
        """

    def gradients(self, lane: int) -> Sequence[Tensor | None]:
        """Return a lane's gradient, dense and in the order of the parameters; None for a frozen or unused one."""

    def matrix_gradients(self) -> Mapping[Tensor, np.ndarray]:
        """Return the gradient, taken `together`, of each dense or convolutional weight, as [inputs, outputs].

        These are views: `apply` takes what is written to them.
        """

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        """Step once per lane, on its gradient times its scale, then `pull`. A lane whose scale is 0 is left out."""


def make_pass(
    engine: Engine,
    observations: np.ndarray,
    state: np.ndarray | None,
    carried: np.ndarray | None,
    lanes: Sequence[int] | np.ndarray | slice,
) -> Pass:
    if carried is None and engine.local.state_size:
        raise ValueError("a recurrent model's pass needs `carried`, which says where its state was reset")
    carried = np.ones(observations.shape[:2], np.float32) if carried is None else carried
    kept = carried[:, lanes].copy()
    return Pass(engine.unroll(observations[:, lanes], None if state is None else state[lanes], kept), kept)


def carried_of(carried: np.ndarray | None, named: Pass | None, last: Pass | None) -> np.ndarray:
    """Return where the state was carried in the pass that `backward` is asked for."""
    if named is None and carried is not None:
        return carried
    if named is None or carried is not None:
        raise ValueError("backward needs either `carried` or the pass that it is `of`, and not both")
    if named is not last:
        raise ValueError("the engine has made another pass since this one, and keeps only the last")
    return named.carried


def check_step(step: int, played: int) -> None:
    if not 0 <= step <= played:
        raise ValueError(f"a pass's steps go in order from 0, so the next is {played} at most, and not {step}")


def check_pass(steps: int, played: int) -> None:
    if steps > played:
        raise ValueError(f"backward got the gradients of {steps} steps, but their pass has only {played}")


def first_state(model: Model, observations: np.ndarray, state: np.ndarray | None) -> np.ndarray:
    return np.zeros((observations.shape[1], model.state_size), np.float32) if state is None else state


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
