"""A central learner's source of batches: the lanes of the actors' rollouts, as they arrive."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from a3c.rollouts.channel import Channel
from envs import TaskSpec


class Batch(NamedTuple):
    """T steps of B lanes, from any actors. Without the B axis, it is a single lane."""

    observations: np.ndarray  # [T + 1, B, ...]
    outputs: np.ndarray  # [T, B, outputs]: those that chose the actions
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    carried: np.ndarray
    valid: np.ndarray
    state: np.ndarray  # [B, state_size]
    versions: np.ndarray  # [B]: the learner's count of updates in the weights that played


_STEPS = ("outputs", "actions", "rewards", "discounts", "carried", "valid")


class Receiver:
    """After `receive`, `counts` says how many lanes' rollouts arrived, and how many were dropped as too old."""

    def __init__(self, channels: Iterable[Channel], spec: TaskSpec, *, batch_size: int, max_lag: int) -> None:
        self._sources = deque((channel, _Stacks(spec)) for channel in channels)
        self._batch_size = batch_size
        self._max_lag = max_lag
        self._waiting: list[Batch] = []
        self.counts: dict[str, float] = {}

    def receive(self, updates: int) -> Batch | None:
        """Return a batch, if enough rollouts have come that are recent enough for the learner's count of updates."""
        self.counts = {"received": 0, "too_old": 0}
        self._drop_old(updates)
        for _ in range(2 * len(self._sources)):
            if len(self._waiting) >= self._batch_size:
                break
            self._read(*self._sources[0])
            self._sources.rotate()
            self._drop_old(updates)
        if len(self._waiting) < self._batch_size:
            return None

        lanes = self._waiting[: self._batch_size]
        del self._waiting[: self._batch_size]
        return Batch(
            **{name: np.stack([getattr(lane, name) for lane in lanes], axis=1) for name in ("observations", *_STEPS)},
            state=np.stack([lane.state for lane in lanes]),
            versions=np.stack([lane.versions for lane in lanes]),
        )

    def _read(self, channel: Channel, stacks: "_Stacks") -> None:
        record = channel.oldest()
        if record is None:
            return
        observations = stacks.rebuild(record)
        if observations is not None:
            for lane in np.flatnonzero(record["sound"]):
                steps = {name: record[name][:, lane].copy() for name in _STEPS}
                state = record["state"][lane].copy()
                version = record["version"].copy()
                self._waiting.append(Batch(observations[:, lane], **steps, state=state, versions=version))
                self.counts["received"] += 1
        channel.release()

    def _drop_old(self, updates: int) -> None:
        recent = [lane for lane in self._waiting if updates - lane.versions <= self._max_lag]
        self.counts["too_old"] += len(self._waiting) - len(recent)
        self._waiting = recent


class _Stacks:
    """Rebuilds one actor's observations from its frames. After a break in them, the first few cannot be."""

    def __init__(self, spec: TaskSpec) -> None:
        assert spec.stack in (1, 4)
        self._spec = spec
        self._expected_number = -1
        self._frames_seen = 0
        self._last: np.ndarray | int = 0

    def rebuild(self, record: np.ndarray) -> np.ndarray | None:
        frames = record["frames"]
        seen = self._frames_seen if record["number"] == self._expected_number else 0
        self._expected_number = int(record["number"]) + 1
        self._frames_seen = seen + len(frames)
        observations = np.empty((len(frames) + 1, frames.shape[1], *self._spec.shape), self._spec.dtype)
        observations[0] = self._last
        if self._spec.stack == 1:
            observations[1:] = frames
        else:  # a pixel's four frames are one little-endian word, with the newest on top
            words = observations.view("<u4")[..., 0]
            for t, (frame, fresh) in enumerate(zip(frames, record["carried"] == 0, strict=True)):
                np.right_shift(words[t], 8, out=words[t + 1])
                observations[t + 1, ..., -1] = frame
                observations[t + 1, fresh] = frame[fresh, ..., None]  # an episode's first frame fills its stack
        self._last = observations[-1]
        return observations if seen >= self._spec.stack else None
