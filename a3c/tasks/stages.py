"""The usual preprocessing of tasks other than Atari: choose keys, skip frames, resize and stack."""

import copy
from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from a3c.config import TaskSettings
from a3c.errors import BadInput
from envs.actions import Actions
from envs.atari.wrapped import Pipeline
from envs.infos import summed_cost
from envs.masks import MaskReader, mask_key_of
from envs.observations import image_axes
from envs.spaces import Path, leaves_of, map_leaves, nest, stacked_space, value_at


def add_stages(pipeline: Pipeline, config: TaskSettings) -> Pipeline:
    env = pipeline.env
    stages = list(pipeline.stages)
    if config.observation_keys:
        env = _with_keys(env, config)
        stages.append(f"only {', '.join(config.observation_keys)}")
    if config.frame_skip > 1:
        env = _Repeat(env, config.frame_skip, config.action_mask)
        stages.append(f"skip {config.frame_skip}")
    if config.resize:
        env = _Resize(env, config.resize)
        stages.append(f"resized to {config.resize[0]}x{config.resize[1]}")
    if config.frame_stack > 1:
        env = (_Stack if config.inputs_by_name else wrappers.FrameStackObservation)(env, config.frame_stack)
        stages.append(f"stack {config.frame_stack}")
    return pipeline._replace(env=env, stages=stages, frame_skip=pipeline.frame_skip * config.frame_skip)


def encoding_options(config: TaskSettings) -> dict[str, Any]:
    """Return the keywords for `Observations`."""
    stack = config.frame_stack if config.inputs_by_name else 1
    return {"grids": config.grids, "stack": stack, "sort_keys": config.inputs_by_name}


def _with_keys(env: gymnasium.Env, config: TaskSettings) -> gymnasium.Env:
    return wrappers.FilterObservation(env, kept_keys(env, config))


def kept_keys(env: Any, config: TaskSettings) -> list[str]:
    """Return the keys that `--observation-keys` names, and a mask's."""
    space = env.observation_space
    if not isinstance(space, spaces.Dict):
        raise BadInput(f"--observation-keys needs observations that are a Dict, but this task's are {space}")
    if unknown := [key for key in config.observation_keys if key not in space.spaces]:
        raise BadInput(f"the observations have no key {unknown[0]!r}; they have {', '.join(map(str, space.spaces))}")
    wanted = {*config.observation_keys, mask_key_of(env, config.action_mask)}
    return [key for key in space.spaces if key in wanted]


class ResetOptions(gymnasium.Wrapper):
    """Gives these options to each `reset` that brings none."""

    def __init__(self, env: gymnasium.Env, options: dict[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options=copy.deepcopy(self._options) if options is None else options)


class _Repeat(gymnasium.Wrapper):
    """Holds each action for several of the task's steps, or until a mask forbids it. Sums their rewards and costs."""

    def __init__(self, env: gymnasium.Env, times: int, action_mask: str) -> None:
        super().__init__(env)
        self._times = times
        self._actions = Actions(env.action_space)
        self._masks = MaskReader(env, action_mask, self._actions)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._masks.find(info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, cost = 0.0, None
        for _ in range(self._times):
            # A copy, since a task may scale its action in place.
            observation, reward, terminated, truncated, info = self.env.step(copy.deepcopy(action))
            total += np.asarray(reward).item()
            cost = summed_cost(cost, info)
            if terminated or truncated or not self._allows(action, observation, info):
                break
        return observation, total, terminated, truncated, info if cost is None else {**info, "cost": cost}

    def _allows(self, action: Any, observation: Any, info: Any) -> bool:
        if not self._masks.source:
            return True
        return bool(self._masks.read(observation, info)[self._actions.options_in(action)].all())


class _Resize(gymnasium.ObservationWrapper):
    """Resizes every image in an observation. It averages where it shrinks, so that thin things do not flicker."""

    def __init__(self, env: gymnasium.Env, size: tuple[int, ...]) -> None:
        super().__init__(env)
        self._size = size
        self._leaves = dict(leaves_of(env.observation_space))
        if not any(map(image_axes, self._leaves.values())):
            raise BadInput(f"--resize needs an image, but this task's observations are {env.observation_space}")
        self.observation_space = map_leaves(env.observation_space, self._resized_space)

    def observation(self, observation: Any) -> Any:
        return nest(self.observation_space, lambda path: self._resized(observation, path))

    def _resized_space(self, space: Any) -> spaces.Space:
        axes = image_axes(space)
        if not axes:
            return space
        shape = list(space.shape)
        shape[axes[0]], shape[axes[1]] = self._size
        resized = spaces.Box(space.low.min(), space.high.max(), shape, space.dtype)
        if image_axes(resized, grids=True) not in (axes, None):
            raise BadInput(f"in an image of {shape}, the channels would be taken for a side: choose a larger --resize")
        return resized

    def _resized(self, observation: Any, path: Path) -> Any:
        import torch  # late, since `--help` makes tasks too

        axes = image_axes(self._leaves[path])
        value = value_at(observation, path, self._leaves[path], is_image=bool(axes))
        if not axes:
            return value[()] if isinstance(self._leaves[path], spaces.Discrete) else value
        image = value.transpose(axes)
        dtype = np.uint8 if image.dtype == np.uint8 else np.float32
        planes = torch.from_numpy(np.array(image, dtype, order="C").reshape(1, *image.shape[:2], -1)).movedim(-1, 1)
        small = torch.nn.functional.interpolate(planes, self._size, mode="bilinear", antialias=True)
        resized = small.movedim(1, -1).numpy().reshape(*self._size, *image.shape[2:]).transpose(np.argsort(axes))
        return (resized if image.dtype.kind == "f" or dtype == np.uint8 else resized.round()).astype(image.dtype)


class _Stack(gymnasium.ObservationWrapper):
    """Shows the last few observations, oldest first. An episode's first one fills the whole stack."""

    def __init__(self, env: gymnasium.Env, depth: int) -> None:
        super().__init__(env)
        self._leaves = dict(leaves_of(env.observation_space))
        self._depth = depth
        self._frames: deque[dict[Path, np.ndarray]] = deque(maxlen=depth)
        self.observation_space = stacked_space(env.observation_space, depth)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._frames.clear()
        return super().reset(**options)

    def observation(self, observation: Any) -> Any:
        frame = {path: _copied(value_at(observation, path, leaf), leaf) for path, leaf in self._leaves.items()}
        self._frames.extend([frame] * (1 if self._frames else self._depth))
        return nest(self.observation_space, lambda path: np.array([each[path] for each in self._frames]))


def _copied(value: np.ndarray, space: Any) -> np.ndarray:
    """A task may write its next observation into the same array. Floats stay floats, since a cast would cut them."""
    return value.astype(value.dtype if value.dtype.kind == "f" != space.dtype.kind else space.dtype)
