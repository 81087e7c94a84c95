"""An IMPALA actor sends its rollouts instead of learning from them."""

from collections import Counter

import numpy as np

from a3c.algorithms import Rollout
from a3c.engines import Engine
from a3c.rollouts.channel import Channel


class Sender:
    """Stands in for the actor's engine, to write each frame to the channel as it is played."""

    def __init__(self, engine: Engine, channel: Channel, *, stack: int, refresh_every: int) -> None:
        self._engine, self._channel, self._stack, self._refresh_every = engine, channel, stack, refresh_every
        self.local = engine.local
        self._number = self._version = 0

    def begin(self, updates: int) -> bool:
        """Get ready for a rollout, given the learner's count of updates. Return False if there is no room for one."""
        if (record := self._channel.free_slot()) is None:
            return False
        if self._number % self._refresh_every == 0:
            self._engine.pull()
            self._version = updates
        self._record = record
        return True

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        if step:
            self._record["frames"][step - 1] = observations[..., -1] if self._stack > 1 else observations
        else:  # the learner has this observation from the last rollout
            self._record["state"] = state
        return self._engine.act(observations, state, step)

    def take(self, rollout: Rollout) -> dict[str, float]:
        record = self._record
        for name in ("outputs", "actions", "rewards", "discounts", "carried"):
            record[name] = getattr(rollout, name)
        record["sound"] = [lane not in rollout.faults for lane in range(len(record["sound"]))]
        record["number"], record["version"] = self._number, self._version
        self._channel.publish()
        self._number += 1
        return dict(Counter(f"dropped_{source}" for source in rollout.faults.values()))
