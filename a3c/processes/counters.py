"""The words that a run's processes share. Each has one writer, so none needs a lock that a killed holder could keep."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
import torch

PHASES = ("emulator", "preprocess", "forward", "update")
FAULT_SOURCES = ("observation", "reward", "gradient")
COUNTERS = (
    *("steps", "updates", "clipped", "grad_norm", "lag", "rewards", "received", "too_old"),
    *("loss_steps", "policy_loss", "value_loss", "entropy", "value_error", "return", "return_squared"),
    *("q_steps", "q_loss", "q_value", "td_error", "epsilon"),
    *(f"dropped_{source}" for source in FAULT_SOURCES),
    *(f"{phase}_seconds" for phase in PHASES),
)
_COLUMNS = {name: column for column, name in enumerate((*COUNTERS, "heartbeat"))}
_ROW_LENGTH = -(-len(_COLUMNS) // 16) * 16  # whole pairs of cache lines, as CPUs fetch them


class Command(IntEnum):
    """The supervisor's words."""

    TRAIN = 0  # workers play while this is 1
    EVALUATE = 1  # the number of the evaluation that is wanted, or 0; written after its snapshot and seed
    EVALUATION_SEED = 2
    HURRY = 3  # the evaluator may take a whole core


class Counters:
    """A row of running sums for each child, counting from this launch's start, and a last row of commands."""

    def __init__(self, children: int) -> None:
        self.__setstate__(torch.zeros(children + 1, _ROW_LENGTH, dtype=torch.float64).share_memory_())

    def __getstate__(self) -> torch.Tensor:
        return self._tensor  # a tensor travels as shared memory, where an array would be copied

    def __setstate__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        self._rows, self.commands = tensor.numpy()[:-1], tensor.numpy()[-1]

    def add(self, child: int, counts: Mapping[str, float]) -> None:
        change = [0.0] * _ROW_LENGTH
        for name, amount in counts.items():
            change[_COLUMNS[name]] = amount
        self._rows[child] += np.array(change)

    def beat(self, child: int) -> None:
        self._rows[child, _COLUMNS["heartbeat"]] += 1

    def heartbeat(self, child: int) -> float:
        return float(self._rows[child, _COLUMNS["heartbeat"]])

    def total(self, name: str) -> int:
        return int(sum(self._rows[:, _COLUMNS[name]].tolist()))

    def totals(self) -> dict[str, float]:
        return dict(zip(COUNTERS, self._rows.sum(axis=0).tolist(), strict=False))
