"""The usual preprocessing of tasks other than Atari: choose keys, skip frames, resize and stack."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from a3c.config import Config
from a3c.errors import BadInput
from envs.atari.wrapped import Piped
from envs.masks import key_in_space
from envs.observations import image_axes


def add_stages(piped: Piped, config: Config) -> Piped:
    env = piped.env
    stages = list(piped.stages)
    if config.observation_keys:
        env = _with_keys(env, config)
        stages.append(f"only {', '.join(config.observation_keys)}")
    if config.frame_skip > 1:
        env = _Repeat(env, config.frame_skip)
        stages.append(f"skip {config.frame_skip}")
    if config.resize:
        env = _Resize(env, config.resize)
        stages.append(f"resized to {config.resize[0]}x{config.resize[1]}")
    if config.frame_stack > 1:
        env = wrappers.FrameStackObservation(env, config.frame_stack)
        stages.append(f"stack {config.frame_stack}")
    return piped._replace(env=env, stages=stages, frame_skip=piped.frame_skip * config.frame_skip)


def _with_keys(env: gymnasium.Env, config: Config) -> gymnasium.Env:
    space = env.observation_space
    if not isinstance(space, spaces.Dict):
        raise BadInput(f"--observation-keys needs observations that are a Dict, but this task's are {space}")
    if unknown := [key for key in config.observation_keys if key not in space.spaces]:
        raise BadInput(f"the observations have no key {unknown[0]!r}; they have {', '.join(map(str, space.spaces))}")
    wanted = {*config.observation_keys, key_in_space(space, config.action_mask)}
    return wrappers.FilterObservation(env, [key for key in space.spaces if key in wanted])


class _Repeat(gymnasium.Wrapper):
    """Holds each action for several of the task's steps, and sums their rewards."""

    def __init__(self, env: gymnasium.Env, times: int) -> None:
        super().__init__(env)
        self._times = times

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += np.asarray(reward).item()
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class _Resize(gymnasium.ObservationWrapper):
    """Resizes every image in an observation. It averages where it shrinks, so that thin things do not flicker."""

    def __init__(self, env: gymnasium.Env, size: tuple[int, ...]) -> None:
        super().__init__(env)
        self._size = size
        self.observation_space = self._resized_space(env.observation_space)
        if not any(map(image_axes, _boxes(env.observation_space))):
            raise BadInput(f"--resize needs an image, but this task's observations are {env.observation_space}")

    def observation(self, observation: Any) -> Any:
        return self._resized(observation, self.env.observation_space)

    def _resized_space(self, space: Any) -> spaces.Space:
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, self._resized_space(inner)) for key, inner in space.items()])
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(map(self._resized_space, space))
        axes = image_axes(space)
        if not axes:
            return space
        shape = list(space.shape)
        shape[axes[0]], shape[axes[1]] = self._size
        return spaces.Box(space.low.min(), space.high.max(), shape, space.dtype)

    def _resized(self, value: Any, space: Any) -> Any:
        import torch  # late, since `--help` makes tasks too

        if isinstance(space, spaces.Dict):
            return {key: self._resized(value[key], inner) for key, inner in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(map(self._resized, value, space))
        axes = image_axes(space)
        if not axes:
            return value
        image = np.asarray(value).transpose(axes)
        dtype = np.uint8 if image.dtype == np.uint8 else np.float32
        planes = torch.from_numpy(np.array(image, dtype, order="C").reshape(1, *image.shape[:2], -1)).movedim(-1, 1)
        small = torch.nn.functional.interpolate(planes, self._size, mode="bilinear", antialias=True)
        resized = small.movedim(1, -1).numpy().reshape(*self._size, *image.shape[2:]).transpose(np.argsort(axes))
        return (resized if image.dtype.kind == "f" or dtype == np.uint8 else resized.round()).astype(image.dtype)


def _boxes(space: Any) -> list[spaces.Space]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [space]
    return [box for inner in (space.values() if isinstance(space, spaces.Dict) else space) for box in _boxes(inner)]
