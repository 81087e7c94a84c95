"""The episodes of some lanes of one game: what `AtariEnv` and `AtariVectorEnv` have in common."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from envs.atari.console.lanes import ConsoleLanes
from envs.atari.console.states import AtariState
from envs.atari.emulators import choose_emulator, make_atari_lanes
from envs.atari.names import AtariProtocol
from envs.lanes import Step
from envs.task import TaskError


class Episodes:
    def __init__(
        self,
        protocol: AtariProtocol,
        rngs: Sequence[np.random.Generator],
        *,
        emulator: str,
        episodic_life: bool,
        reward_clipping: bool,
        threads: int = 1,
    ) -> None:
        if not isinstance(threads, int | np.integer) or threads < 0:
            raise TaskError(f"num_threads must be a whole number, or 0 for one on each core, not {threads!r}")
        self.protocol = protocol
        self.count = len(rngs)
        self.threads = min(int(threads) or len(os.sched_getaffinity(0)), self.count)
        self.episodic_life = np.full(self.count, checked_flag("episodic_life", episodic_life))
        self.reward_clipping = np.full(self.count, checked_flag("reward_clipping", reward_clipping))
        self.emulator = choose_emulator(protocol, emulator)
        self.rngs = list(rngs)
        self.lanes = make_atari_lanes(protocol, rngs, self.emulator.name, self.threads)
        self.started = np.zeros(self.count, bool)
        self.ended = np.zeros(self.count, bool)
        self._early_rewards = np.zeros(self.count)

    def reseed(self, lane: int, rng: np.random.Generator) -> None:
        self.rngs[lane] = rng
        self.lanes.reseed(lane, rng)

    def start(self, lane: int, observation: np.ndarray) -> None:
        self._early_rewards[lane] = self.lanes.reset(lane, observation)
        self.started[lane] = True
        self.ended[lane] = False

    def step(self, actions: np.ndarray, playing: np.ndarray) -> Step:
        """Return new arrays. A lane that is not playing has no reward or ending, and its observation is unwritten."""
        observations = np.empty((self.count, *self.lanes.spec.shape), np.uint8)
        rewards, flags = np.zeros(self.count), np.zeros((3, self.count), bool)
        terminated, truncated, life_lost = flags[0], flags[1], flags[2]
        step = Step(observations, rewards, terminated, truncated, life_lost)
        self.lanes.step(actions, step, playing)
        if np.count_nonzero(self._early_rewards):  # they go with the first step, so that rewards add up to the score
            rewards[playing] += self._early_rewards[playing]
            self._early_rewards[playing] = 0
        if np.count_nonzero(rewards):
            np.sign(rewards, out=rewards, where=self.reward_clipping)  # rewards are whole numbers
        if np.count_nonzero(life_lost):
            terminated |= life_lost & self.episodic_life
            truncated &= ~terminated
        np.logical_or(terminated, truncated, out=self.ended, where=playing)
        return step

    def clone(self, lane: int, include_rng: bool) -> AtariState:
        console = self._console()
        if not self.started[lane]:
            raise gymnasium.error.ResetNeeded("call reset() before clone_state()")
        return AtariState(
            game=self.protocol.game,
            obs_type=self.protocol.obs_type,
            version=console.machines.version,
            machine=console.machines.core.save(lane=lane),
            noop_stream=self.rngs[lane].bit_generator.state if include_rng else None,  # type: ignore[arg-type]
            early_reward=self._early_rewards.item(lane),
            ended=self.ended.item(lane),
        )

    def checked_state(self, state: object) -> AtariState:
        version = self._console().machines.version
        if isinstance(state, bytes | bytearray):
            state = AtariState.from_bytes(bytes(state))
        if not isinstance(state, AtariState):
            raise TaskError(f"restore_state() takes what clone_state() returned, not a {type(state).__name__}")
        if state.game != self.protocol.game:
            raise TaskError(f"the state is from another game: {state.game}, not {self.protocol.game}")
        if state.version != version:
            raise TaskError(f"the state is from another version of the console: {state.version}, not {version}")
        if state.obs_type != self.protocol.obs_type:
            raise TaskError(f"the state was cloned with obs_type={state.obs_type!r}, not {self.protocol.obs_type!r}")
        return state

    def restore(self, lane: int, state: AtariState) -> None:
        """The state must have been checked."""
        with_rng = state.noop_stream is not None
        try:
            self._console().machines.core.restore(lane=lane, state=state.machine, with_sticky_stream=with_rng)
        except ValueError as error:
            raise TaskError(f"the state is damaged: {error}") from None
        if state.noop_stream is not None:
            self.rngs[lane].bit_generator.state = state.noop_stream
        self._early_rewards[lane] = state.early_reward
        self.started[lane] = True
        self.ended[lane] = state.ended

    def _console(self) -> ConsoleLanes:
        if isinstance(self.lanes, ConsoleLanes):
            return self.lanes
        raise TaskError(
            "only a game on the built-in console can be cloned, restored or copied in mid-play, since ale-py's states "
            f"leave out the screens and the last action; this one plays on {self.emulator.reason}"
        )

    def __getstate__(self) -> dict[str, Any]:
        states = [self.clone(lane, include_rng=True) if self.started[lane] else None for lane in range(self.count)]
        return vars(self) | {"lanes": states}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled)
        self.lanes = make_atari_lanes(self.protocol, self.rngs, self.emulator.name, self.threads)
        for lane, state in enumerate(pickled["lanes"]):
            if state is not None:
                self.restore(lane, self.checked_state(state))


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TaskError(f"{name} must be True or False, not {value!r}")
    return bool(value)
