"""Play rollouts in several lanes at once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter

import numpy as np

from a3c.algorithms import ActorCritic, Rollout
from a3c.config import Config
from a3c.engines import Engine
from envs import Task


class Actor:
    """After `next`, `episodes` holds the (score, length) of those that ended, and `tally` what was counted."""

    def __init__(
        self, config: Config, tasks: Sequence[Task], engine: Engine, algorithm: ActorCritic, rng: np.random.Generator
    ) -> None:
        self._config, self._tasks, self._engine, self._algorithm, self._rng = config, tasks, engine, algorithm, rng
        self._scores = [task.reset() for task in tasks]
        self._lengths = [0] * len(tasks)
        self._observations = np.stack([task.observation for task in tasks])
        self._may_hold_nan = self._observations.dtype.kind == "f"
        self._faults: dict[int, str] = {}
        self.episodes: list[tuple[float, int]] = []
        self.tally: dict[str, float] = {}

    def next(self) -> Rollout:
        config, shape = self._config, (self._config.t_max, len(self._tasks))
        self.episodes, self.tally, self._faults = [], defaultdict(float), {}
        actions, rewards = np.empty(shape, np.int64), np.empty(shape, np.float32)
        discounts = np.full(shape, config.gamma, np.float32)
        began, preprocessed = perf_counter(), sum(task.preprocess_seconds for task in self._tasks)

        outputs = [self._act(0)]
        for t in range(config.t_max):
            actions[t] = self._algorithm.choose(outputs[t], self._rng)
            self._step(t, actions[t].tolist(), rewards[t], discounts[t])
            outputs.append(self._act(t + 1))

        tally = self.tally
        tally["forward_seconds"] = perf_counter() - began - tally["emulator_seconds"]
        tally["preprocess_seconds"] = sum(task.preprocess_seconds for task in self._tasks) - preprocessed
        tally["emulator_seconds"] -= tally["preprocess_seconds"]
        return Rollout(
            outputs=np.array(outputs), actions=actions, rewards=rewards, discounts=discounts, faults=self._faults
        )

    def _act(self, step: int) -> np.ndarray:
        if self._may_hold_nan and not np.isfinite(self._observations).all():
            for lane in np.flatnonzero(~np.isfinite(self._observations).all(axis=1)).tolist():
                self._faults.setdefault(lane, "observation")
        return self._engine.act(self._observations, step).copy()

    def _step(self, t: int, actions: list[int], rewards: np.ndarray, discounts: np.ndarray) -> None:
        """Play one action in each lane, and fill in this step's rewards and discounts."""
        config, began = self._config, perf_counter()
        limit = config.reward_clip or math.inf
        ended, cut_short = [], []
        for lane, (task, action) in enumerate(zip(self._tasks, actions, strict=True)):
            reward, terminated, truncated, life_lost = task.step(action)
            self._observations[lane] = task.observation
            self._scores[lane] += reward
            self._lengths[lane] += 1
            if reward:
                self.tally["rewards"] += 1
                if not math.isfinite(reward):  # before the clip, which would make infinity a plausible 1
                    self._faults.setdefault(lane, "reward")
                reward = max(-limit, min(limit, reward))
            rewards[lane] = reward
            if terminated or (life_lost and config.life_loss_ends_return):
                discounts[lane] = 0
            elif truncated:
                cut_short.append(lane)
            if terminated or truncated:
                ended.append(lane)
        self.tally["emulator_seconds"] += perf_counter() - began

        if cut_short:  # bootstrap from the last observation, before the reset replaces it
            rewards[cut_short] += config.gamma * self._algorithm.value(self._act(t + 1))[cut_short]
            discounts[cut_short] = 0
        for lane in ended:
            self._restart(lane)

    def _restart(self, lane: int) -> None:
        began = perf_counter()
        self.episodes.append((self._scores[lane], self._lengths[lane]))
        self._scores[lane], self._lengths[lane] = self._tasks[lane].reset(), 0
        self._observations[lane] = self._tasks[lane].observation
        self.tally["emulator_seconds"] += perf_counter() - began
