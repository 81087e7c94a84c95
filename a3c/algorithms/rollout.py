"""What a learner learns from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Experience(NamedTuple):
    """A rollout as the task gave it, before any normalising and with only a freak reward cut. A replay stores this."""

    observations: np.ndarray  # [T + 1, B, ...]; after an episode's end comes the first of the next episode
    rewards: np.ndarray  # float64 [T, B]
    terminated: np.ndarray  # bool [T, B]
    truncated: np.ndarray  # bool [T, B]
    life_lost: np.ndarray  # bool [T, B]
    final_observations: dict[tuple[int, int], np.ndarray]  # of each episode that ended, by its last (step, lane)
    masks: np.ndarray | None  # bool [T + 1, B, options]: the legal actions at each of the observations
    final_masks: dict[tuple[int, int], np.ndarray]
    valid: np.ndarray | None = None  # as in `Rollout`


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """T steps of B lanes, played in a row or drawn from a replay.

    The end of a return is a zero discount. Where it was a truncation, the reward already includes the discounted
    value of the last observation. The observations and the experience are views of their collector's buffers, so
    copy them to keep them past the next rollout.

    A lane may have no step to show, as while a vector environment resets it. Such a place is not `valid`. Its reward is
    its own value and its discount 0, so returns bootstrap from it, and a `Learner` takes no gradient from it.
    """

    observations: np.ndarray  # [T, B, ...]: what the network got before each step
    outputs: np.ndarray  # [T, B, outputs]: the network's
    actions: np.ndarray  # [T, B], or [T, B, parts] for several picks or controls
    rewards: np.ndarray  # [T, B]
    discounts: np.ndarray  # [T, B]
    next_values: np.ndarray  # [T, B]: the algorithm's `value` of the observation after each step
    carried: np.ndarray  # [T, B]: 0 where an episode ended, so that the next step began from a fresh state
    behaviour_outputs: np.ndarray | None = None  # those that chose the actions, if other weights than the network's
    faults: dict[int, str] = field(default_factory=dict)  # lanes that met a NaN or an infinity, and in what
    bootstrap_observations: np.ndarray | None = None  # [B, ...]: what it got after the last step
    state: np.ndarray | None = None  # [B, state_size]: its recurrent state before the first step
    masks: np.ndarray | None = None  # bool [T, B, options]: the legal actions, if the task says
    valid: np.ndarray | None = None  # bool [T, B]: where a lane really took a step; None if it is everywhere
    drawn_next_observations: np.ndarray | None = None  # for steps from a replay, which do not follow each other
    experience: Experience | None = None  # only a rollout that has just been played has one

    def __post_init__(self) -> None:
        shapes = {self.outputs.shape[:-1], self.actions.shape[:2], self.observations.shape[:2]}
        shapes |= {array.shape for array in (self.rewards, self.discounts, self.next_values, self.carried)}
        if len(shapes) > 1:
            raise ValueError(f"a rollout's arrays must all begin with [T, B], but it has {sorted(shapes)}")

    @property
    def steps(self) -> int:
        return self.rewards.size if self.valid is None else int(np.count_nonzero(self.valid))

    def total(self, values: Any) -> Any:
        """Return the sum over the valid steps of an array or a tensor [T, B]."""
        if self.valid is None:
            return values.sum()
        return (values * (self.valid if isinstance(values, np.ndarray) else values.new_tensor(self.valid))).sum()

    @property
    def next_observations(self) -> np.ndarray:
        """[T, B, ...]: what the network got after each step. After an episode's end, that is the next one's first."""
        if self.drawn_next_observations is not None:
            return self.drawn_next_observations
        assert self.bootstrap_observations is not None
        return np.concatenate([self.observations[1:], self.bootstrap_observations[None]])

    def lane(self, index: int) -> "Rollout":
        """Return one lane as a rollout of its own, without the experience."""
        picked: dict[str, Any] = {}
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):
                lanes_first = name in ("bootstrap_observations", "state")
                picked[name] = array[[index]] if lanes_first else array[:, [index]]
        return Rollout(**picked, faults={0: self.faults[index]} if index in self.faults else {})

    def take(self, steps: np.ndarray, lanes: np.ndarray, *, with_next_observations: bool = False) -> "Rollout":
        """Return a minibatch, given indices that broadcast to its [T, B]. Its `state` holds only for whole lanes."""
        picked: dict[str, Any] = {}
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray) and name != "bootstrap_observations":
                picked[name] = array[lanes[0]] if name == "state" else array[steps, lanes]
        if with_next_observations:
            picked["drawn_next_observations"] = self.next_observations[steps, lanes]
        faults = {new: self.faults[old] for new, old in enumerate(lanes[0].tolist()) if old in self.faults}
        return Rollout(**picked, faults=faults)
