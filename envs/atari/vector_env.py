"""Many copies of an Atari game as one Gymnasium vector environment, for a training loop of your own."""

import operator
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envs.atari.emulators import choose_emulator, make_atari_lanes
from envs.atari.env import AtariEnv, check_render_mode
from envs.atari.names import AtariProtocol, protocol_of
from envs.lanes import Step
from envs.task import TaskError


class AtariVectorEnv(VectorEnv):
    """It behaves as Gymnasium's `SyncVectorEnv` of `AtariEnv`s does, but steps all of them in one call."""

    def __init__(
        self,
        game: str | AtariProtocol,
        num_envs: int,
        render_mode: str | None = None,
        *,
        emulator: str = "auto",
        full_action_space: bool = False,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        check_render_mode(render_mode)
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise TaskError(f"num_envs must be a whole number from 1, not {num_envs!r}")
        self.protocol = protocol_of(game, full_action_space)
        self.num_envs = int(num_envs)
        self.render_mode = render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**AtariEnv.metadata, "autoreset_mode": self.autoreset_mode}
        self.emulator = choose_emulator(self.protocol, emulator).name
        self._lanes = make_atari_lanes(self.protocol, [np_random()[0] for _ in range(num_envs)], self.emulator)
        self.single_action_space = spaces.Discrete(self._lanes.spec.choices[0])
        self.single_observation_space = spaces.Box(0, 255, self._lanes.spec.shape, np.uint8)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

        self._step = Step.zeros(self._lanes.spec, num_envs)
        self._early_rewards = np.zeros(num_envs)  # of the no-ops, which go with an episode's first step
        self._started = np.zeros(num_envs, bool)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """One seed gives the lanes `seed`, `seed + 1` and so on. `options["reset_mask"]` resets only some lanes."""
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        for lane, lane_seed in enumerate(self._seeds(seed)):
            if chosen[lane] and lane_seed is not None:
                self._lanes.reseed(lane, np_random(operator.index(lane_seed))[0])
        self._restart(chosen)
        return self._step.observations.copy(), self._info(shown=chosen)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = self._checked(actions)
        step = self._step
        playing = ~self._ended
        self._lanes.step(actions, step, playing)
        rewards = (step.rewards + self._early_rewards) * playing
        self._early_rewards[:] = 0
        terminated = step.terminated & playing
        truncated = step.truncated & playing
        self._restart(~playing)
        self._ended = terminated | truncated

        everywhere = np.ones(self.num_envs, bool)
        final = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended.copy()
            final = self._final_info(ended)
            self._restart(ended)
            playing &= ~ended
        return step.observations.copy(), rewards, terminated, truncated, self._info(everywhere, playing) | final

    def render(self) -> tuple[np.ndarray, ...] | None:
        return tuple(emulator.getScreenRGB() for emulator in self._lanes.emulators) if self.render_mode else None

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            return range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"{self.num_envs} environments need one seed or {self.num_envs}, not {len(seed)}")
        return seed

    def _checked(self, given: Any) -> np.ndarray:
        if not self._started.all():
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded("an episode has ended: call reset(options={'reset_mask': ...})")
        actions = np.asarray(given)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ValueError(f"the actions must be {self.num_envs} integers, not {actions.dtype} {list(actions.shape)}")
        if actions.min() < 0 or actions.max() >= self._lanes.spec.choices[0]:
            raise ValueError(f"the actions {actions.tolist()} are not all in {self.single_action_space}")
        return np.ascontiguousarray(actions, np.int64)

    def _restart(self, chosen: np.ndarray) -> None:
        for lane in np.flatnonzero(chosen).tolist():
            self._early_rewards[lane] = self._lanes.reset(lane, self._step.observations[lane])
        self._started |= chosen
        self._ended &= ~chosen

    def _info(self, shown: np.ndarray, stepped: np.ndarray | None = None) -> dict[str, Any]:
        """Gymnasium puts `_KEY` beside each key, to say which lanes have a value for it."""
        lives = np.array([emulator.lives() for emulator in self._lanes.emulators])
        info = {"lives": lives * shown, "_lives": shown.copy()}
        if stepped is not None and stepped.any():
            info |= {"life_lost": self._step.life_lost & stepped, "_life_lost": stepped.copy()}
        return info

    def _final_info(self, ended: np.ndarray) -> dict[str, Any]:
        observations = np.full(self.num_envs, None, object)
        for lane in np.flatnonzero(ended):
            observations[lane] = self._step.observations[lane].copy()
        info = self._info(ended, ended)
        return {"final_obs": observations, "_final_obs": ended, "final_info": info, "_final_info": ended.copy()}
