"""IMPALA's source of batches: the actors' rollouts, seen again through the learner's weights."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c.algorithms import Rollout
from a3c.engines import Engine
from a3c.rollouts.channel import Channel
from envs import TaskSpec

_STEPS = ("outputs", "actions", "rewards", "discounts", "carried")


class _Lane(NamedTuple):
    version: int
    state: np.ndarray
    observations: np.ndarray  # T + 1 of them
    steps: dict[str, np.ndarray]


class Receiver:
    """After `next`, `tally` holds what was counted."""

    def __init__(
        self, channels: Sequence[Channel], spec: TaskSpec, engine: Engine, *, batch_size: int, max_lag: int
    ) -> None:
        self._sources = deque((channel, _Stacks(spec)) for channel in channels)
        self._engine, self._batch_size, self._max_lag = engine, batch_size, max_lag
        self._waiting: list[_Lane] = []
        self.tally: dict[str, float] = {}

    def next(self, updates: int) -> Rollout | None:
        """Return a batch, if enough rollouts have come that are recent enough for the learner's count of updates."""
        self.tally = {"received": 0, "too_old": 0}
        self._drop_old(updates)
        for _ in range(2 * len(self._sources)):
            if len(self._waiting) < self._batch_size:
                self._receive(*self._sources[0])
                self._sources.rotate()
                self._drop_old(updates)
        if len(self._waiting) < self._batch_size:
            return None

        lanes, self._waiting = self._waiting[: self._batch_size], self._waiting[self._batch_size :]
        self.tally["lag"] = updates - sum(lane.version for lane in lanes) / len(lanes)
        steps = {name: np.stack([lane.steps[name] for lane in lanes], axis=1) for name in _STEPS}
        observations = np.stack([lane.observations for lane in lanes], axis=1)
        outputs = self._outputs(observations, np.stack([lane.state for lane in lanes]), steps["carried"])
        steps["behaviour_outputs"] = steps.pop("outputs")
        return Rollout(outputs=outputs[:-1], next_values=outputs[1:, :, -1], faults={}, **steps)

    def _receive(self, channel: Channel, stacks: "_Stacks") -> None:
        if (record := channel.oldest()) is None:
            return
        if (observations := stacks.rebuild(record)) is not None:
            for lane in np.flatnonzero(record["sound"]):
                steps = {name: record[name][:, lane].copy() for name in _STEPS}
                state = record["state"][lane].copy()
                self._waiting.append(_Lane(int(record["version"]), state, observations[:, lane], steps))
                self.tally["received"] += 1
        channel.release()

    def _drop_old(self, updates: int) -> None:
        recent = [lane for lane in self._waiting if updates - lane.version <= self._max_lag]
        self.tally["too_old"] += len(self._waiting) - len(recent)
        self._waiting = recent

    def _outputs(self, observations: np.ndarray, state: np.ndarray, carried: np.ndarray) -> np.ndarray:
        if not self._engine.local.state_size:
            return self._engine.forward(observations)
        outputs = []
        for step, observation in enumerate(observations):
            output, state = self._engine.act(observation, state * carried[step - 1, :, None] if step else state, step)
            outputs.append(output.copy())
        return np.array(outputs)


class _Stacks:
    """Rebuilds one actor's observations from its frames. After a break in them, the first few cannot be."""

    def __init__(self, spec: TaskSpec) -> None:
        assert spec.stack in (1, 4)
        self._spec, self._expected, self._frames_seen = spec, -1, 0
        self._last: np.ndarray | int = 0

    def rebuild(self, record: np.ndarray) -> np.ndarray | None:
        frames = record["frames"]
        seen = self._frames_seen if record["number"] == self._expected else 0
        self._expected, self._frames_seen = int(record["number"]) + 1, seen + len(frames)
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
