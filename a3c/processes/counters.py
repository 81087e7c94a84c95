"""The words that a run's processes share. Each has one writer, so none needs a lock that a killed holder could keep."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum

import numpy as np
import torch

_LINE = 16  # words in a pair of cache lines, as CPUs fetch them; no two rows share one
_HEARTBEAT, _STOP = -1, -2  # the last two columns; the supervisor writes the second


class Command(IntEnum):
    """The supervisor's words."""

    TRAIN = 0  # workers play while this is 1
    EVALUATE = 1  # the number of the evaluation that is wanted, or 0; written after its snapshot and seed
    EVALUATION_SEED = 2
    HURRY = 3  # the evaluator may take a whole core
    TASK_HAS_PROCESSES = 4  # so children need time to close it, even if the supervisor dies
    TIME_IS_UP = 5  # the evaluator is to report its games as they stand
    TIME_SHARE = 6  # these two are the `Position` of the run's schedules, but for its steps
    LARGEST_SHARE = 7


class Counters:
    """A row of running sums for each child, counting from this launch's start, and a last row of commands.

    The `gauges` among the names hold each child's latest count instead of a sum.
    """

    def __init__(self, children: int, names: Sequence[str], gauges: Collection[str] = ()) -> None:
        row_length = ((len(names) + 1) // _LINE + 1) * _LINE
        tensor = torch.zeros(children + 1, row_length, dtype=torch.float64).share_memory_()
        self.__setstate__((tuple(names), frozenset(gauges), tensor))

    def __getstate__(self) -> tuple[tuple[str, ...], frozenset[str], torch.Tensor]:
        return (
            self.names,
            self._gauges,
            self._tensor,
        )  # a tensor travels as shared memory, where an array would be copied

    def __setstate__(self, state: tuple[tuple[str, ...], frozenset[str], torch.Tensor]) -> None:
        self.names, self._gauges, self._tensor = state
        self._columns = {name: column for column, name in enumerate(self.names)}
        self._rows = self._tensor.numpy()[:-1]
        self.commands = self._tensor.numpy()[-1]

    def add(self, child: int, counts: Mapping[str, float]) -> None:
        change = [0.0] * len(self.names)
        for name, amount in counts.items():
            if name not in self._columns:
                raise KeyError(f"the trainer counted {name!r}, which none of its metrics reads: declare one that does")
            if name in self._gauges:
                self._rows[child, self._columns[name]] = amount
            else:
                change[self._columns[name]] = amount
        self._rows[child, : len(change)] += np.array(change)

    def beat(self, child: int) -> None:
        self._rows[child, _HEARTBEAT] += 1

    def heartbeat(self, child: int) -> float:
        return float(self._rows[child, _HEARTBEAT])

    def tell_to_stop(self, child: int, stop: bool) -> None:
        self._rows[child, _STOP] = stop

    def is_told_to_stop(self, child: int) -> bool:
        return bool(self._rows[child, _STOP])

    def total(self, name: str) -> int:
        return int(sum(self._rows[:, self._columns[name]].tolist()))

    def growth(self, now: Mapping[str, float], earlier: Mapping[str, float]) -> dict[str, float]:
        """Given two `totals`, return how much each sum has grown, and each gauge as it stands."""
        return {name: total - (0 if name in self._gauges else earlier[name]) for name, total in now.items()}

    def totals(self) -> dict[str, float]:
        return dict(zip(self.names, self._rows.sum(axis=0).tolist(), strict=False))
