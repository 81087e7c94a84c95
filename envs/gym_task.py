"""A Gymnasium environment as a `Task`."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv as RawAtariEnv
from gymnasium import spaces

from envs.names import unknown_id_message
from envs.task import Outcome, TaskError


def make_gym_env(env_id: str, **options: Any) -> gymnasium.Env:
    """`gymnasium.make`, with its failures put in one line."""
    try:
        return gymnasium.make(env_id, disable_env_checker=True, **options)
    except gymnasium.error.UnregisteredEnv:
        raise TaskError(unknown_id_message(env_id.rpartition(":")[2])) from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise TaskError(f"cannot make {env_id}: {error}") from None


class GymTask:
    """Takes Discrete actions, and observations that are vectors or uint8 images with channels last."""

    preprocess_seconds = 0.0

    def __init__(self, env: gymnasium.Env, rng: np.random.Generator) -> None:
        if isinstance(env.unwrapped, RawAtariEnv):
            raise TaskError(
                "this is an Atari game, which would miss its preprocessing: name the game itself, like Pong"
            )
        if not isinstance(env.action_space, spaces.Discrete):
            raise TaskError(f"the action space {env.action_space} is not supported; Discrete is")
        self._env = env
        self._seed: int | None = int(rng.integers(2**31))
        self.first_action = int(env.action_space.start)
        self.action_count = int(env.action_space.n)
        self.observation = _observation_buffer(env.observation_space)

    def reset(self) -> float:
        observation, _ = self._env.reset(seed=self._seed)
        self._seed = None
        self._keep(observation)
        return 0.0

    def step(self, action: int) -> Outcome:
        observation, reward, terminated, truncated, _ = self._env.step(self.first_action + action)
        self._keep(observation)
        return Outcome(float(reward), bool(terminated), bool(truncated and not terminated), False)

    def close(self) -> None:
        self._env.close()

    def _keep(self, observation: np.ndarray) -> None:
        if np.shape(observation) != self.observation.shape:
            raise TaskError(
                f"an observation has shape {np.shape(observation)}, but its space has {self.observation.shape}"
            )
        np.copyto(self.observation, observation, casting="same_kind")


def _observation_buffer(space: gymnasium.Space) -> np.ndarray:
    if isinstance(space, spaces.Box):
        if len(space.shape) == 1:
            return np.zeros(space.shape, np.float32)
        if len(space.shape) == 3 and space.dtype == np.uint8 and space.shape[2] < min(space.shape[:2]):
            return np.zeros(space.shape, np.uint8)
    raise TaskError(
        f"the observation space {space} is not supported; a Box of vectors, or of uint8 images with channels last, is"
    )
