"""The Atari pipeline as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.atari.game import AtariGame
from envs.atari.names import AtariProtocol, atari_protocol, unknown_id_message
from envs.task import TaskError


class AtariEnv(gymnasium.Env):
    """Whole games with unclipped rewards; observations are uint8 [84, 84, 4], oldest frame first.

    `info["life_lost"]` marks the steps at which DeepMind's training ends a return.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012 (Gymnasium's own convention)

    def __init__(self, game: str | AtariProtocol, render_mode: str | None = None) -> None:
        protocol = atari_protocol(game) if isinstance(game, str) else game
        if protocol is None:
            raise TaskError(unknown_id_message(str(game)))
        if render_mode not in (None, "rgb_array"):
            raise TaskError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.protocol = protocol
        self.render_mode = render_mode
        self._game = AtariGame(protocol, self.np_random)
        self.ale = self._game.ale
        self._early_reward: float | None = None
        self.action_space = spaces.Discrete(self._game.spec.choices[0])
        self.observation_space = spaces.Box(0, 255, self._game.observation.shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._game.reseed(self.np_random)
        self._early_reward = self._game.reset()
        return self._game.observation.copy(), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._early_reward is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if not 0 <= action < self._game.spec.choices[0]:
            raise ValueError(f"action {action} is not in {self.action_space}")
        outcome = self._game.step(int(action))
        # What the no-ops earned goes with the first step, so that rewards add up to the game's score.
        reward, self._early_reward = outcome.reward + self._early_reward, 0.0
        info = {"lives": self.ale.lives(), "life_lost": outcome.life_lost}
        return self._game.observation.copy(), reward, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        return self.ale.getScreenRGB() if self.render_mode else None
