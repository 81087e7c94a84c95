"""What a learner learns from."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """T steps of B lanes, played in a row or drawn from a replay.

    The end of a return is a zero discount. Where it was a truncation, the reward already includes the discounted
    value of the last observation.
    """

    outputs: np.ndarray  # [T, B, outputs]: the network's
    actions: np.ndarray  # [T, B], or [T, B, parts] for several picks or controls
    rewards: np.ndarray  # [T, B]
    discounts: np.ndarray  # [T, B]
    next_values: np.ndarray  # [T, B]: the algorithm's `value` of the observation after each step
    carried: np.ndarray  # [T, B]: 0 where an episode ended, so that the next step began from a fresh state
    behaviour_outputs: np.ndarray | None = None  # those that chose the actions, if other weights than the network's
    faults: dict[int, str] = field(default_factory=dict)  # lanes that met a NaN or an infinity, and in what

    def __post_init__(self) -> None:
        shapes = {self.outputs.shape[:-1], self.actions.shape[:2]}
        shapes |= {array.shape for array in (self.rewards, self.discounts, self.next_values, self.carried)}
        if len(shapes) > 1:
            raise ValueError(f"a rollout's arrays must all begin with [T, B], but it has {sorted(shapes)}")
