"""The cost of a step, for a method that minimises one."""

from collections.abc import Sequence

import numpy as np

from a3c.errors import BadInput

_REPORTED = 'info["cost"]'
_NEGATED = "the negated reward"


class Costs:
    """Takes `info["cost"]` if the task has it, and else the negated reward. The first step decides for all."""

    def __init__(self) -> None:
        self.source = ""

    def of(self, reported: Sequence[float | None], rewards: np.ndarray) -> np.ndarray:
        """Return the costs of some steps, given the cost that each reported, if any."""
        self.source = self.source or (_NEGATED if reported[0] is None else _REPORTED)
        if any((cost is None) != (self.source == _NEGATED) for cost in reported):
            raise BadInput(f"the task gives {_REPORTED} at some steps but not at others: give it always, even as 0")
        costs = -rewards if self.source == _NEGATED else np.array(reported)
        if (negative := costs[np.isfinite(costs) & (costs < 0)]).size:
            raise BadInput(
                f"a step's cost, which is {self.source}, was {negative[0]:g}, and the Lyapunov critic can never be "
                f"negative: give the task an {_REPORTED} of 0 or more, or use --algorithm sac"
            )
        return costs
