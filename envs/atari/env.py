"""The Atari pipeline as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.atari.emulators import choose_emulator, make_atari_lanes
from envs.atari.game import checked_action
from envs.atari.names import AtariProtocol, protocol_of
from envs.lanes import Step
from envs.task import TaskError


def check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, "rgb_array"):
        raise TaskError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")


class AtariEnv(gymnasium.Env):
    """Whole games with unclipped rewards; observations are uint8 [84, 84, 4], oldest frame first.

    `info["life_lost"]` marks the steps at which DeepMind's training ends a return. `emulator` is "ale", "builtin" or
    "auto"; from the same seed, all play the same game.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012 (Gymnasium's own convention)

    def __init__(
        self,
        game: str | AtariProtocol,
        render_mode: str | None = None,
        *,
        emulator: str = "ale",
        full_action_space: bool = False,
    ) -> None:
        check_render_mode(render_mode)
        self.protocol = protocol_of(game, full_action_space)
        self.render_mode = render_mode
        self.emulator = choose_emulator(self.protocol, emulator).name
        self._lanes = make_atari_lanes(self.protocol, [self.np_random], self.emulator)
        self.ale: Any = self._lanes.emulators[0]  # the built-in console has only the calls that read its state
        self._step = Step.zeros(self._lanes.spec, 1)
        self._early_reward: float | None = None
        self.action_space = spaces.Discrete(self._lanes.spec.choices[0])
        self.observation_space = spaces.Box(0, 255, self._lanes.spec.shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._lanes.reseed(0, self.np_random)
        self._early_reward = self._lanes.reset(0, self._step.observations[0])
        return self._step.observations[0].copy(), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._early_reward is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        step = self._step
        self._lanes.step(np.array([checked_action(action, self._lanes.spec.choices[0])]), step)
        # What the no-ops earned goes with the first step, so that rewards add up to the game's score.
        reward = step.rewards.item() + self._early_reward
        self._early_reward = 0.0
        info = {"lives": self.ale.lives(), "life_lost": step.life_lost.item()}
        return step.observations[0].copy(), reward, step.terminated.item(), step.truncated.item(), info

    def render(self) -> Any:
        return self.ale.getScreenRGB() if self.render_mode else None
