"""The weights of an actor-critic method's exploration, as they change during a run."""

import math
from dataclasses import replace

from a3c.algorithms import ActorCritic
from a3c.trainers import schedules
from a3c.trainers.context import LearnerContext

_FLOOR_SHARE = 0.25  # of the run
_MEMORY = 32_000  # steps: enough to hold several rewards of a game that pays rarely
_LEAST_ADVANTAGE = 0.01  # until a first reward is found, only the bonus keeps the policy from drifting


class AdvantageSize:
    """The root mean square of the recent advantages of all workers, which the value loss is the sum of squares of."""

    def __init__(self) -> None:
        self._seen = (0.0, 0.0)
        self._squares = self._steps = 0.0

    def follow(self, *, squares: float, steps: float) -> float | None:
        """Take the totals of this launch, and return None until a loss has reported some."""
        new_squares, new_steps = squares - self._seen[0], steps - self._seen[1]
        self._seen = (squares, steps)
        kept = math.exp(-new_steps / _MEMORY)
        self._squares = kept * self._squares + new_squares
        self._steps = kept * self._steps + new_steps
        if self._squares > 0 and self._steps > 0:
            return math.sqrt(self._squares / self._steps + _LEAST_ADVANTAGE**2)
        return None


class ExplorationSchedule:
    def __init__(self, context: LearnerContext) -> None:
        self._config, self._clock = context.config, context.clock
        self._advantages = AdvantageSize()
        self._first_weight: float | None = None  # the algorithm's, which a user's trainer may have set by itself

    def applied(self, algorithm: ActorCritic) -> ActorCritic:
        """Return the algorithm with the entropy bonus and the floor that are due."""
        config = self._config
        if config.final_entropy_weight is not None or config.entropy_reference is not None:
            if self._first_weight is None:
                self._first_weight = algorithm.entropy_weight
            if (weight := self._entropy_weight(self._first_weight)) != algorithm.entropy_weight:
                algorithm = replace(algorithm, entropy_weight=weight)
        if algorithm.action_floor:
            done = schedules.linear(config, self._clock.position(), first=0, last=1 / _FLOOR_SHARE)
            algorithm = replace(algorithm, action_floor=config.action_floor * max(0.0, 1 - done))
        return algorithm

    def _entropy_weight(self, weight: float) -> float:
        """The bonus competes with the advantages. Where rewards are rare these are small, and a fixed one wins."""
        config = self._config
        if config.final_entropy_weight is not None:
            ends = {"first": weight, "last": config.final_entropy_weight}
            weight = schedules.linear(config, self._clock.position(), **ends, steps=config.entropy_steps)
        if config.entropy_reference is not None:
            totals = self._clock.totals()
            size = self._advantages.follow(squares=totals.get("value_loss", 0), steps=totals.get("loss_steps", 0))
            weight *= min(1.0, size / config.entropy_reference) if size else 1.0
        return weight
