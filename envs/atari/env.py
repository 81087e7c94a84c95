"""The Atari pipeline as a Gymnasium environment."""

from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils.seeding import np_random

from envs.atari.console.states import AtariState
from envs.atari.episodes import Episodes, checked_flag
from envs.atari.game import checked_action
from envs.atari.names import AtariProtocol, protocol_of
from envs.task import TaskError

FRAMES_PER_SECOND = 60


def check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, "rgb_array"):
        remedy = "; for a window, put gymnasium.wrappers.HumanRendering around the first" * (render_mode == "human")
        raise TaskError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}{remedy}")


def _fixed(name: str, field: str) -> property:
    """An option that can be read, but that would have no effect if it were set."""

    def refuse(env: "AtariEnv", value: object) -> None:
        raise AttributeError(f"{name} is fixed when the environment is made: pass {name}={value!r} to a new one")

    return property(lambda env: getattr(env.protocol, field), refuse)


def _switch(name: str) -> property:
    """An option that can change at any step."""

    def change(env: "AtariEnv", value: object) -> None:
        getattr(env._episodes, name)[env._lane] = checked_flag(name, value)

    return property(lambda env: getattr(env._episodes, name).item(env._lane), change)


class AtariEnv(gymnasium.Env):
    """By default, whole games with unclipped rewards; observations are uint8 [84, 84, 4], oldest frame first.

    The options have ale-py's names, and one that is None is taken from the game's id. docs/console.md lists them.
    `info["life_lost"]` marks the steps at which DeepMind's training ends a return. `emulator` is "auto", "builtin" or
    "ale"; from the same seed, all play the same game.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012 (Gymnasium's own convention)

    obs_type = _fixed("obs_type", "obs_type")
    frame_skip = _fixed("frame_skip", "frame_skip")
    repeat_action_probability = _fixed("repeat_action_probability", "sticky_actions")
    noop_max = _fixed("noop_max", "noop_max")
    max_num_frames_per_episode = _fixed("max_num_frames_per_episode", "max_frames")
    full_action_space = _fixed("full_action_space", "full_action_space")
    episodic_life = _switch("episodic_life")
    reward_clipping = _switch("reward_clipping")

    def __init__(
        self,
        game: str | AtariProtocol,
        render_mode: str | None = None,
        *,
        emulator: str = "auto",
        obs_type: str | None = None,
        frame_skip: int | None = None,
        repeat_action_probability: float | None = None,
        noop_max: int | None = None,
        max_num_frames_per_episode: int | None = None,
        full_action_space: bool | None = None,
        episodic_life: bool = False,
        reward_clipping: bool = False,
    ) -> None:
        check_render_mode(render_mode)
        protocol = protocol_of(
            game,
            obs_type=obs_type,
            frame_skip=frame_skip,
            sticky_actions=repeat_action_probability,
            noop_max=noop_max,
            max_frames=max_num_frames_per_episode,
            full_action_space=full_action_space,
        )
        episodes = Episodes(
            protocol, [np_random()[0]], emulator=emulator, episodic_life=episodic_life, reward_clipping=reward_clipping
        )
        self._attach(episodes, 0, render_mode)

    @classmethod
    def of_lane(cls, episodes: Episodes, lane: int, render_mode: str | None) -> Self:
        """Return one lane of a vector environment."""
        env = cls.__new__(cls)
        env._attach(episodes, lane, render_mode)
        return env

    def _attach(self, episodes: Episodes, lane: int, render_mode: str | None) -> None:
        self._episodes: Episodes = episodes
        self._lane = lane
        self._only_this_lane = np.arange(episodes.count) == lane
        self.np_random = episodes.rngs[lane]
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": max(1, FRAMES_PER_SECOND // episodes.protocol.frame_skip)}
        self.action_space = spaces.Discrete(episodes.lanes.spec.choices[0])
        self.observation_space = spaces.Box(0, 255, episodes.lanes.spec.shape, np.uint8)

    @property
    def protocol(self) -> AtariProtocol:
        return self._episodes.protocol

    @property
    def emulator(self) -> str:
        """Which one plays: "builtin" or "ale"."""
        return self._episodes.emulator.name

    @property
    def ale(self) -> Any:
        """ale-py's `ALEInterface`, or the console under the same names."""
        return self._episodes.lanes.emulators[self._lane]

    def get_action_meanings(self) -> list[str]:
        return list(self._episodes.lanes.action_names)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._episodes.reseed(self._lane, self.np_random)
        observation = self._new_observation()
        self._episodes.start(self._lane, observation)
        return observation, {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        episodes, lane = self._episodes, self._lane
        if not episodes.started[lane]:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        actions = np.array([checked_action(action, episodes.lanes.spec.choices[0])] * episodes.count)
        observations, rewards, terminated, truncated, life_lost = episodes.step(actions, self._only_this_lane)
        info = {"lives": self.ale.lives(), "life_lost": life_lost.item(lane)}
        return observations[lane], rewards.item(lane), terminated.item(lane), truncated.item(lane), info

    def render(self) -> Any:
        check_render_mode(self.render_mode)
        return self.ale.getScreenRGB() if self.render_mode else None

    def clone_state(self, include_rng: bool = True) -> AtariState:
        """Return the present moment. Without `include_rng`, sticky actions and no-ops fall anew after each restore."""
        return self._episodes.clone(self._lane, include_rng)

    def restore_state(self, state: AtariState | bytes) -> np.ndarray:
        """Go to a cloned moment, and return its observation. It needs no `reset` first."""
        self._episodes.restore(self._lane, self._episodes.checked_state(state))
        observation = self._new_observation()
        self._episodes.lanes.observe(self._lane, observation)
        return observation

    def _new_observation(self) -> np.ndarray:
        return np.empty(self._episodes.lanes.spec.shape, np.uint8)
