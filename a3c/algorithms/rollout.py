"""What an actor hands to a learner."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """T steps of B lanes.

    The end of a return is a zero discount. Where it was a truncation, the reward already includes the discounted
    value of the last observation.
    """

    outputs: np.ndarray  # [T + 1, B, outputs]: the network's, the last for the observation after the rollout
    actions: np.ndarray  # [T, B], or [T, B, parts] for several picks or controls
    rewards: np.ndarray  # [T, B]
    discounts: np.ndarray  # [T, B]
    carried: np.ndarray  # [T, B]: 0 where an episode ended, so that the next step began from a fresh state
    faults: dict[int, str] = field(default_factory=dict)  # lanes that met a NaN or an infinity, and in what
