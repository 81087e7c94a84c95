"""A Gymnasium environment as a `Task`."""

from typing import Any

import gymnasium
import numpy as np

from envs.actions import Actions
from envs.atari.names import unknown_id_message
from envs.atari.wrapped import Piped, caveats_of, emulator_of
from envs.observations import Observations
from envs.task import Action, Outcome, TaskError, TaskSpec


def make_gym_env(env_id: Any, **options: Any) -> gymnasium.Env:
    """`gymnasium.make`, with its failures put in one line."""
    try:
        return gymnasium.make(env_id, **{"disable_env_checker": True} | options)
    except gymnasium.error.UnregisteredEnv:
        raise TaskError(unknown_id_message(env_id.rpartition(":")[2])) from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise TaskError(f"cannot make {getattr(env_id, 'id', env_id)}: {error}") from None


class GymTask:
    """Takes what `ensure_pipeline` returns, so that no Atari game can come here without that check."""

    preprocess_seconds = 0.0  # too little to be worth timing apart from the environment

    def __init__(self, piped: Piped, rng: np.random.Generator) -> None:
        self._env = env = piped.env
        self._observations, self._actions = Observations(env.observation_space), Actions(env.action_space)
        self._seed: int | None = int(rng.integers(2**31))
        self._ale, self._lives = emulator_of(env), 0
        self.spec = TaskSpec(
            shape=self._observations.shape,
            dtype=self._observations.dtype,
            choices=self._actions.choices,
            controls=self._actions.controls,
            frame_skip=piped.frame_skip,
            stack=piped.stack,
            atari=piped.atari,
            caveats=caveats_of(env),
            pipeline=f"{' > '.join([*piped.stages, str(self._observations)])}; actions {self._actions}",
        )
        self.observation = np.zeros(self.spec.shape, self.spec.dtype)

    def reset(self) -> float:
        started = self._env.reset(seed=self._seed)
        if not isinstance(started, tuple) or len(started) != 2:
            raise TaskError("the environment's reset must return (observation, info), as Gymnasium's do")
        self._seed, self._lives = None, self._ale.lives() if self._ale else 0
        self._observations.encode(started[0], self.observation)
        return 0.0

    def step(self, action: Action) -> Outcome:
        stepped = self._env.step(self._actions.decode(action))
        if not isinstance(stepped, tuple | list) or len(stepped) != 5 or stepped[1] is None:
            raise TaskError("the environment's step must return (observation, reward, terminated, truncated, info)")
        observation, reward, terminated, truncated, _ = stepped
        self._observations.encode(observation, self.observation)
        lives_before, self._lives = self._lives, self._ale.lives() if self._ale else 0
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return Outcome(float(reward), bool(terminated), bool(truncated and not terminated), self._lives < lives_before)

    def close(self) -> None:
        self._env.close()
