"""An actor's way to a central learner: a few slots in shared memory, each for one rollout of all its lanes."""

from collections.abc import Mapping

import numpy as np
import torch

from a3c.processes.fence import fence
from envs import TaskSpec

SLOTS = 2
_LINE = 128  # two cache lines, as CPUs fetch them; the writer's and the reader's count each have their own


def record_type(spec: TaskSpec, *, steps: int, lanes: int, outputs: int, state_size: int) -> np.dtype:
    """Of each observation only the newest frame is here, so every frame travels once, in the task's own dtype."""
    each = (steps, lanes)
    return np.dtype(
        [
            ("number", np.int64),  # of rollouts that this actor sent before
            ("version", np.int64),  # the learner's count of updates in the weights that played
            ("sound", np.bool_, (lanes,)),  # false for a lane that met a NaN or an infinity
            ("state", np.float32, (lanes, state_size)),  # before the first step
            ("outputs", np.float32, (*each, outputs)),
            ("actions", spec.action_dtype, (*each, *spec.action_shape)),
            ("rewards", np.float32, each),
            ("discounts", np.float32, each),
            ("carried", np.float32, each),
            ("valid", np.bool_, each),
            ("frames", spec.dtype, (*each, *spec.frame_shape)),  # after each step
        ],
        align=True,
    )


class Channel:
    """Each count has one writer, and moves only after its slot is done with. So either side may die at any moment."""

    def __init__(self, record: np.dtype, memory: np.ndarray) -> None:
        self.record = record
        self._written = memory[:_LINE].view(np.int64)[:1]
        self._read = memory[_LINE : 2 * _LINE].view(np.int64)[:1]
        self._slots = memory[2 * _LINE :][: SLOTS * record.itemsize].view(record)

    @staticmethod
    def size(record: np.dtype) -> int:
        """Return the bytes that a channel takes, in whole cache lines."""
        return (3 + SLOTS * record.itemsize // _LINE) * _LINE

    def free_slot(self) -> np.ndarray | None:
        """Return the record to fill before `publish`, or None if the learner is behind."""
        written = self._written[0]
        if written - self._read[0] >= SLOTS:
            return None
        fence()
        return self._slots[written % SLOTS].reshape(())

    def publish(self) -> None:
        fence()
        self._written += 1

    def oldest(self) -> np.ndarray | None:
        """Return the next record, valid until `release`, if there is one."""
        read = self._read[0]
        if read >= self._written[0]:
            return None
        fence()
        return self._slots[read % SLOTS].reshape(())

    def release(self) -> None:
        fence()
        self._read += 1


class Channels(dict[int, Channel]):
    """A channel for each worker's rank. They lie in one tensor, since a child can be handed only about 250."""

    def __init__(self, records: Mapping[int, np.dtype], memory: torch.Tensor | None = None) -> None:
        sizes = [Channel.size(record) for record in records.values()]
        self._memory = torch.zeros(sum(sizes), dtype=torch.uint8).share_memory_() if memory is None else memory
        for (rank, record), part in zip(records.items(), self._memory.split(sizes), strict=True):
            self[rank] = Channel(record, part.numpy())

    def __reduce__(self) -> tuple[type["Channels"], tuple[dict[int, np.dtype], torch.Tensor]]:
        return Channels, ({rank: channel.record for rank, channel in self.items()}, self._memory)
