"""Double DQN's source of batches: for each lane's rollout, one batch from the replay."""

from time import perf_counter

import numpy as np

from a3c.algorithms import Algorithm, Rollout
from a3c.config import Config
from a3c.engines import Engine
from a3c.models import Normalisers
from a3c.models.normalisers import LIMIT
from a3c.rollouts.collector import Actor
from a3c.rollouts.replay import Replay


class Replayer:
    """`actor` plays tasks that write to `replay`. Learning starts once that has had `least_steps`."""

    def __init__(
        self,
        config: Config,
        actor: Actor,
        replay: Replay,
        *,
        least_steps: float,
        engine: Engine,
        target: Engine,
        algorithm: Algorithm,
        normalisers: Normalisers,
        rng: np.random.Generator,
    ) -> None:
        self._config, self._actor, self._replay, self._least_steps = config, actor, replay, least_steps
        self._engine, self._target, self._algorithm = engine, target, algorithm
        self._normalisers, self._rng = normalisers, rng

    def next(self) -> Rollout | None:
        config, played = self._config, self._actor.next()
        began, shape = perf_counter(), (config.batch_size, played.rewards.shape[1])
        if self._replay.steps < self._least_steps or not (drawn := self._replay.sample(shape, self._rng)):
            return None

        # The replay holds what the task gave, so that old steps are seen through the newest statistics.
        normalise, rewards = self._normalisers.observation_map(), drawn.rewards
        if config.reward_clip:
            rewards = rewards.clip(-config.reward_clip, config.reward_clip)
        if config.normalize_rewards:
            rewards = (rewards * self._normalisers.reward_scale()).clip(-LIMIT, LIMIT)
        following = normalise(drawn.next_observations)
        next_values = self._algorithm.value(
            outputs=self._engine.forward(following),
            target_outputs=self._target.forward(following),
            actions=drawn.actions,
        )
        outputs = self._engine.forward(normalise(drawn.observations))  # last, since the gradient is of this pass
        self._actor.tally["forward_seconds"] += perf_counter() - began
        return Rollout(
            outputs=outputs,
            actions=drawn.actions,
            rewards=rewards,
            discounts=drawn.goes_on * np.float32(config.gamma),
            next_values=next_values,
            carried=np.zeros(shape, np.float32),
            faults=played.faults,
        )
