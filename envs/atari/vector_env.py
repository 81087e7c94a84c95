"""Many copies of an Atari game as one Gymnasium vector environment, for a training loop of your own."""

import operator
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envs.atari.console.states import AtariState
from envs.atari.env import AtariEnv, check_render_mode
from envs.atari.episodes import Episodes
from envs.atari.names import AtariProtocol, protocol_of
from envs.lanes import Step
from envs.task import TaskError

ChosenLanes = Sequence[int] | np.ndarray | None  # their numbers, a mask, or None for all


class AtariVectorEnv(VectorEnv):
    """It behaves as Gymnasium's `SyncVectorEnv` of `AtariEnv`s does, but steps all of them in one call.

    On the built-in console that call lets go of the GIL, and shares the lanes among `num_threads` threads; 0 means one
    for each core. The results do not depend on their number.
    """

    def __init__(
        self,
        game: str | AtariProtocol,
        num_envs: int,
        render_mode: str | None = None,
        *,
        emulator: str = "auto",
        num_threads: int = 1,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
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
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise TaskError(f"num_envs must be a whole number from 1, not {num_envs!r}")
        self.protocol = protocol_of(
            game,
            obs_type=obs_type,
            frame_skip=frame_skip,
            sticky_actions=repeat_action_probability,
            noop_max=noop_max,
            max_frames=max_num_frames_per_episode,
            full_action_space=full_action_space,
        )
        self.num_envs = int(num_envs)
        self.render_mode = render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self._episodes = Episodes(
            self.protocol,
            [np_random()[0] for _ in range(num_envs)],
            emulator=emulator,
            episodic_life=episodic_life,
            reward_clipping=reward_clipping,
            threads=num_threads,
        )
        self.emulator = self._episodes.emulator.name
        self.envs = [AtariEnv.of_lane(self._episodes, lane, render_mode) for lane in range(num_envs)]
        self.metadata = {**self.envs[0].metadata, "autoreset_mode": self.autoreset_mode}
        self.single_action_space = self.envs[0].action_space
        self.single_observation_space = self.envs[0].observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """One seed gives the lanes `seed`, `seed + 1` and so on. `options["reset_mask"]` resets only some lanes."""
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        for env, is_chosen, lane_seed in zip(self.envs, chosen, self._seeds(seed), strict=True):
            if is_chosen:
                env.reset(seed=None if lane_seed is None else operator.index(lane_seed))
        return self._observations(), self._info(shown=chosen.copy())

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        episodes = self._episodes
        actions = self._checked(actions)
        playing = ~episodes.ended
        step = episodes.step(actions, playing)
        self._restart(~playing, step.observations)
        final = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and episodes.ended.any():
            ended = episodes.ended.copy()
            final = self._final_info(ended, step)
            self._restart(ended, step.observations)
            playing &= ~ended
        info = self._info(np.ones(self.num_envs, bool)) | _life_lost(step, playing) | final
        return step.observations, step.rewards, step.terminated, step.truncated, info

    def render(self) -> tuple[np.ndarray, ...] | None:
        return self.call("render") if any(self.get_attr("render_mode")) else None

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each lane's `AtariEnv`, or read an attribute of it."""
        found = [getattr(env, name) for env in self.envs]
        return tuple(each(*args, **kwargs) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or a tuple has a value for each lane; anything else goes to all."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"{self.num_envs} environments need one value or {self.num_envs}, not {len(values)}")
        for env, value in zip(self.envs, values, strict=True):
            setattr(env, name, value)

    def clone_state(self, lanes: ChosenLanes = None, include_rng: bool = True) -> list[AtariState]:
        """Return a state for each of the chosen lanes, as `AtariEnv.clone_state` does."""
        return [self._episodes.clone(lane, include_rng) for lane in self._numbers(lanes)]

    def restore_state(
        self, states: AtariState | bytes | Sequence[AtariState | bytes], lanes: ChosenLanes = None
    ) -> np.ndarray:
        """Give the chosen lanes a state each, or all the same one. Return the observations of all lanes."""
        numbers = self._numbers(lanes)
        if isinstance(states, list | tuple | np.ndarray):
            checked = [self._episodes.checked_state(state) for state in states]
        else:
            checked = [self._episodes.checked_state(states)] * len(numbers)
        if len(checked) != len(numbers):
            raise ValueError(f"{len(numbers)} lanes need one state or a list of {len(numbers)}, not of {len(checked)}")
        for lane, state in zip(numbers, checked, strict=True):
            self._episodes.restore(lane, state)
        return self._observations()

    def _numbers(self, lanes: ChosenLanes) -> list[int]:
        if lanes is None:
            return list(range(self.num_envs))
        chosen = np.asarray(lanes)
        if chosen.dtype == bool and chosen.shape == (self.num_envs,):
            return np.flatnonzero(chosen).tolist()
        if chosen.ndim != 1 or not all(type(lane) is int and 0 <= lane < self.num_envs for lane in chosen.tolist()):
            raise ValueError(f"lanes must be a list of numbers from 0 to {self.num_envs - 1} or a mask, not {lanes!r}")
        return chosen.tolist()

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            return range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"{self.num_envs} environments need one seed or {self.num_envs}, not {len(seed)}")
        return seed

    def _checked(self, given: Any) -> np.ndarray:
        if np.count_nonzero(self._episodes.started) < self.num_envs:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._episodes.ended.any():
            raise gymnasium.error.ResetNeeded("an episode has ended: call reset(options={'reset_mask': ...})")
        actions = np.asarray(given)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ValueError(f"the actions must be {self.num_envs} integers, not {actions.dtype} {list(actions.shape)}")
        listed = actions.tolist()
        if min(listed) < 0 or max(listed) >= self._episodes.lanes.spec.choices[0]:
            raise ValueError(f"the actions {listed} are not all in {self.single_action_space}")
        return np.ascontiguousarray(actions, np.int64)

    def _restart(self, chosen: np.ndarray, observations: np.ndarray) -> None:
        for lane in chosen.nonzero()[0].tolist():
            self._episodes.start(lane, observations[lane])

    def _observations(self) -> np.ndarray:
        observations = np.empty((self.num_envs, *self._episodes.lanes.spec.shape), np.uint8)
        for lane, observation in enumerate(observations):
            self._episodes.lanes.observe(lane, observation)
        return observations

    def _info(self, shown: np.ndarray) -> dict[str, Any]:
        """Gymnasium puts `_KEY` beside each key, to say which lanes have a value for it."""
        return {"lives": self._episodes.lanes.lives() * shown, "_lives": shown}

    def _final_info(self, ended: np.ndarray, step: Step) -> dict[str, Any]:
        observations = np.full(self.num_envs, None, object)
        for lane in np.flatnonzero(ended):
            observations[lane] = step.observations[lane].copy()
        info = self._info(ended.copy()) | _life_lost(step, ended.copy())
        return {"final_obs": observations, "_final_obs": ended, "final_info": info, "_final_info": ended.copy()}


def _life_lost(step: Step, shown: np.ndarray) -> dict[str, Any]:
    return {"life_lost": step.life_lost & shown, "_life_lost": shown} if np.count_nonzero(shown) else {}
