"""Wrappers that disturb a task with Box actions. Sizes are in the task's own units.

A disturbed action may lie outside the action space. A task that clips its actions thereby limits the disturbance.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.infos import cost_in
from envs.observations import leaves_of
from envs.task import TaskError

Step = tuple[Any, Any, bool, bool, dict[str, Any]]


class _Disturbance(gymnasium.Wrapper):
    """It has a random stream of its own, so that a seed gives the same starts at every size."""

    def __init__(self, env: gymnasium.Env, size: float) -> None:
        super().__init__(env)
        self.size = size
        self._rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])
        return self.env.reset(seed=seed, options=options)


class Impulse(_Disturbance):
    """Adds ±`size` to every part of one action, each sign at random. By default that is halfway to the time limit."""

    def __init__(self, env: gymnasium.Env, size: float, step: int | None = None) -> None:
        super().__init__(env, size)
        _require_floats(env.action_space, "actions")
        limit = env.spec.max_episode_steps if env.spec else None
        if step is None and limit is None:
            raise TaskError("this task has no time limit, and so no midway for the impulse: use --impulse-step")
        if step is not None and limit is not None and step >= limit:
            raise TaskError(f"an impulse after {step} steps would never come, since an episode lasts {limit} at most")
        self._due = step if step is not None else (limit or 0) // 2
        self._steps = 0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return super().reset(**options)

    def step(self, action: Any) -> Step:
        if self._steps == self._due:
            action = action + (self.size * self._rng.choice([-1, 1], action.shape)).astype(action.dtype)
        self._steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {"disturbed": self._steps > self._due, **info}


class ActionNoise(_Disturbance):
    """Adds Gaussian noise with the deviation `size` to every part of every action."""

    def __init__(self, env: gymnasium.Env, size: float) -> None:
        super().__init__(env, size)
        _require_floats(env.action_space, "actions")

    def step(self, action: Any) -> Step:
        return self.env.step(_with_noise(self.action_space, action, self.size, self._rng))


class ObservationNoise(_Disturbance):
    """Adds Gaussian noise with the deviation `size` to every real number that is observed."""

    def __init__(self, env: gymnasium.Env, size: float) -> None:
        super().__init__(env, size)
        _require_floats(env.observation_space, "observations")

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(**options)
        return _with_noise(self.observation_space, observation, self.size, self._rng), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        noisy = _with_noise(self.observation_space, observation, self.size, self._rng)
        return noisy, reward, terminated, truncated, info


class Tally(gymnasium.Wrapper):
    """Puts in `info["tally"]` what the task has said of the episode so far.

    That is whether `info["failed"]` has been true at any step, and the latest `info["is_success"]` or
    `info["success"]`. Each is left out while the task has not given it.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._said: dict[str, bool] = {}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._said = {}
        return self.env.reset(**options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not math.isfinite(cost_in(info) or 0):
            raise TaskError(f'info["cost"] is {info["cost"]}, so the episode has no cost to report')
        if "failed" in info:
            self._said["failed"] = self._said.get("failed", False) or bool(info["failed"])
        for key in ("success", "is_success"):
            if key in info:
                self._said["succeeded"] = bool(info[key])
        tally = self._said | {"terminated": bool(terminated)}
        return observation, reward, terminated, truncated, {"tally": tally, **info}


def _with_noise(space: Any, value: Any, size: float, rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _with_noise(inner, value[key], size, rng) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_with_noise(inner, part, size, rng) for inner, part in zip(space, value, strict=True))
    if not _is_real(space):
        return value
    return (value + size * rng.standard_normal(np.shape(value))).astype(space.dtype)


def _is_real(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.low.dtype.kind == "f"


def _require_floats(space: Any, what: str) -> None:
    if not any(_is_real(leaf) for _, leaf in leaves_of(space)):
        raise TaskError(f"only real numbers can be disturbed, and this task's {what} are {space}")
