"""Play rollouts in several lanes at once."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from a3c.algorithms import Algorithm, Rollout
from a3c.config import Config
from a3c.engines import Player
from a3c.models import Moments, Normalisers
from a3c.models.normalisers import LIMIT
from envs import Task


class _Look(NamedTuple):
    outputs: np.ndarray
    target_outputs: np.ndarray  # the same, where no target network was asked
    actions: np.ndarray


class Actor:
    """After `next`, `episodes` holds the (score, length) of those that ended, `tally` what was counted, and
    `moments` what the normalisers should learn, by name.
    """

    def __init__(
        self,
        config: Config,
        tasks: Sequence[Task],
        engine: Player,
        algorithm: Algorithm,
        normalisers: Normalisers,
        rng: np.random.Generator,
        target: Player | None = None,
        beat: Callable[[], None] = lambda: None,  # called at every step, since a slow task's rollout is no hang
    ) -> None:
        self._config, self._tasks, self._engine, self.algorithm, self._rng = config, tasks, engine, algorithm, rng
        self._normalisers, self._target, self._beat = normalisers, target, beat
        # n-step Q asks its target only where a return is cut, unless that network has a memory to keep up.
        self._target_follows = config.algorithm != "n-step-q" or engine.local.state_size > 0
        self._scores = [task.reset() for task in tasks]
        self._lengths, self._returns = [0] * len(tasks), [0.0] * len(tasks)
        self._observations = np.stack([task.observation for task in tasks])
        # The online and the target network's states before the present observations, and after them. Being NumPy,
        # they keep no graph, so a state is carried from rollout to rollout but no gradient is.
        self._states, self._next_states = np.zeros((2, 2, len(tasks), engine.local.state_size), np.float32)
        self._faults: dict[int, str] = {}
        self.episodes: list[tuple[float, int]] = []
        self.tally: dict[str, float] = {}
        self.moments: dict[str, Moments] = {}

    def next(self) -> Rollout:
        config, shape = self._config, (self._config.t_max, len(self._tasks))
        began, preprocessed = perf_counter(), sum(task.preprocess_seconds for task in self._tasks)
        self.episodes, self.tally, self._faults = [], defaultdict(float, steps=math.prod(shape)), {}
        self._normalise, self._reward_scale = self._normalisers.observation_map(), self._normalisers.reward_scale()
        rewards, discounts = np.empty(shape, np.float32), np.full(shape, config.gamma, np.float32)
        carried = np.ones(shape, np.float32)

        looks = [self._look(0)]
        seen: dict[str, list[Any]] = {name: [] for name, _ in self._normalisers.named_children()}
        for t in range(config.t_max):
            self._beat()
            if "observations" in seen:
                seen["observations"].append(self._observations.copy())
            ended = self._step(t, looks[t].actions.tolist(), rewards[t], discounts[t])
            if "returns" in seen:
                seen["returns"].append(np.array(self._returns)[:, None])
            for lane in ended:
                self._restart(lane)
                carried[t, lane] = 0
            looks.append(self._look(t + 1, cut=t + 1 == config.t_max))
        # The last actions serve only as Sarsa's sample of its policy: the next rollout chooses with newer weights.
        outputs, target_outputs, actions = map(np.array, zip(*looks, strict=True))
        values = self.algorithm.value(outputs=outputs, target_outputs=target_outputs, actions=actions)
        self.moments = {} if self._faults else {name: Moments.of(np.array(values)) for name, values in seen.items()}

        tally = self.tally
        tally["forward_seconds"] = perf_counter() - began - tally["emulator_seconds"]
        tally["preprocess_seconds"] = sum(task.preprocess_seconds for task in self._tasks) - preprocessed
        tally["emulator_seconds"] -= tally["preprocess_seconds"]
        return Rollout(
            outputs=outputs[:-1],
            actions=actions[:-1],
            next_values=values[1:],
            rewards=rewards,
            discounts=discounts,
            carried=carried,
            faults=self._faults,
        )

    def _look(self, step: int, *, cut: bool = False) -> _Look:
        observations, faulty = without_faults(self._observations)
        for lane in faulty:
            self._faults.setdefault(lane, "observation")
        inputs = self._normalise(observations)
        outputs, self._next_states[0] = self._engine.act(inputs, self._states[0], step)
        target_outputs = outputs = outputs.copy()
        if self._target and (self._target_follows or cut):
            target_outputs, self._next_states[1] = self._target.act(
                inputs, self._states[1], step * self._target_follows
            )
            target_outputs = target_outputs.copy()
        return _Look(outputs, target_outputs, self.algorithm.choose(outputs, self._rng))

    def _step(self, t: int, actions: list[Any], rewards: np.ndarray, discounts: np.ndarray) -> list[int]:
        """Play one action in each lane, and fill in this step's rewards and discounts. Return the lanes that ended."""
        config, began = self._config, perf_counter()
        self._states[:] = self._next_states
        ended, cut_short = [], []
        for lane, (task, action) in enumerate(zip(self._tasks, actions, strict=True)):
            reward, terminated, truncated, life_lost = task.step(action)
            self._observations[lane] = task.observation
            self._scores[lane] += reward
            self._lengths[lane] += 1
            self._returns[lane] *= config.gamma
            rewards[lane] = self._learning_reward(lane, reward) if reward else 0
            if terminated or (life_lost and config.life_loss_ends_return):
                discounts[lane] = 0
            elif truncated:
                cut_short.append(lane)
            if terminated or truncated:
                ended.append(lane)
        self.tally["emulator_seconds"] += perf_counter() - began

        if cut_short:  # bootstrap from the last observation, before the reset replaces it
            rewards[cut_short] += (
                config.gamma * self.algorithm.value(**self._look(t + 1, cut=True)._asdict())[cut_short]
            )
            discounts[cut_short] = 0
        return ended

    def _learning_reward(self, lane: int, reward: float) -> float:
        self.tally["rewards"] += 1
        if not math.isfinite(reward):  # before the clip, which would make infinity a plausible 1
            self._faults.setdefault(lane, "reward")
            return 0.0
        if limit := self._config.reward_clip:
            reward = max(-limit, min(limit, reward))
        self._returns[lane] += reward
        return max(-LIMIT, min(LIMIT, reward * self._reward_scale)) if self._config.normalize_rewards else reward

    def _restart(self, lane: int) -> None:
        began = perf_counter()
        self.episodes.append((self._scores[lane], self._lengths[lane]))
        self._scores[lane], self._lengths[lane], self._returns[lane] = self._tasks[lane].reset(), 0, 0.0
        self._observations[lane], self._states[:, lane] = self._tasks[lane].observation, 0
        self.tally["emulator_seconds"] += perf_counter() - began


def without_faults(observations: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Put zeros for NaN and infinity, which an LSTM would never forget. Also return the lanes that had any."""
    if observations.dtype.kind != "f" or (finite := np.isfinite(observations)).all():
        return observations, []
    return np.where(finite, observations, 0), np.flatnonzero(~finite.reshape(len(finite), -1).all(axis=1)).tolist()
