"""An IMPALA actor's way to the learner: a few slots in shared memory, each for one rollout of all its lanes."""

import numpy as np
import torch

from envs import TaskSpec

SLOTS = 2
_READ = 16  # the reader's count lies two cache lines after the writer's


def record_type(spec: TaskSpec, *, steps: int, lanes: int, outputs: int, state_size: int) -> np.dtype:
    """Of each observation only the newest frame is here, so every frame travels once, in the task's own dtype."""
    parts = (spec.controls,) if spec.controls else (len(spec.choices),) if len(spec.choices) > 1 else ()
    each = (steps, lanes)
    return np.dtype(
        [
            ("number", np.int64),  # of rollouts that this actor sent before
            ("version", np.int64),  # the learner's count of updates in the weights that played
            ("sound", np.bool_, (lanes,)),  # false for a lane that met a NaN or an infinity
            ("state", np.float32, (lanes, state_size)),  # before the first step
            ("outputs", np.float32, (*each, outputs)),
            ("actions", np.float32 if spec.controls else np.int64, (*each, *parts)),
            *((name, np.float32, each) for name in ("rewards", "discounts", "carried")),
            ("frames", spec.dtype, (*each, *spec.shape[: -1 if spec.stack > 1 else None])),  # after each step
        ],
        align=True,
    )


class Channel:
    """Each count has one writer, and moves only after its slot is done with. So either side may die at any moment."""

    def __init__(self, record: np.dtype) -> None:
        counts, slots = (
            torch.zeros(2 * _READ, dtype=torch.int64),
            torch.zeros(SLOTS, record.itemsize, dtype=torch.uint8),
        )
        self.__setstate__((record, counts.share_memory_(), slots.share_memory_()))

    def __getstate__(self) -> tuple[np.dtype, torch.Tensor, torch.Tensor]:
        return self._shared

    def __setstate__(self, shared: tuple[np.dtype, torch.Tensor, torch.Tensor]) -> None:
        self._shared = self.record, counts, slots = shared
        self._counts, self._slots = counts.numpy(), slots.numpy().view(self.record)

    def free_slot(self) -> np.ndarray | None:
        """Return the record to fill before `publish`, or None if the learner is behind."""
        written, read = self._counts[0], self._counts[_READ]
        return self._slots[written % SLOTS].reshape(()) if written - read < SLOTS else None

    def publish(self) -> None:
        self._counts[0] += 1

    def oldest(self) -> np.ndarray | None:
        """Return the next record, valid until `release`, if there is one."""
        written, read = self._counts[0], self._counts[_READ]
        return self._slots[read % SLOTS].reshape(()) if read < written else None

    def release(self) -> None:
        self._counts[_READ] += 1
