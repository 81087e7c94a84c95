"""Atari games on ale-py, behind DeepMind's pipeline."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from ale_py import Action, ALEInterface

from envs.atari.frames import SIZE, STACK, FrameStack
from envs.atari.names import AtariProtocol, rom_path
from envs.lanes import TaskLanes
from envs.task import Outcome, TaskSpec

RAM_SIZE = 128


def load_emulator(protocol: AtariProtocol, seed: int) -> ALEInterface:
    """Return a bare emulator that advances one frame per `act`."""
    path = rom_path(protocol.game)
    ale = ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setInt("frame_skip", 1)
    ale.setInt("max_num_frames_per_episode", protocol.max_frames)
    ale.setFloat("repeat_action_probability", protocol.sticky_actions)
    ale.loadROM(path)
    return ale


def atari_spec(protocol: AtariProtocol) -> TaskSpec:
    """Return a game's spec, but for its number of actions."""
    observes_ram = protocol.obs_type == "ram"
    return TaskSpec(
        shape=(RAM_SIZE,) if observes_ram else (SIZE, SIZE, STACK),
        dtype="uint8",
        frame_skip=protocol.frame_skip,
        stack=1 if observes_ram else STACK,
        atari=True,
        pipeline=str(protocol),
    )


def checked_action(action: Any, choices: int) -> int:
    """Return an action of any integer type as an int. Rounding 2.9, or counting -1 from the end, would hide a fault."""
    with suppress(TypeError):
        if 0 <= operator.index(action) < choices:
            return operator.index(action)
    raise ValueError(f"the action must be an integer from 0 to {choices - 1}, not {action!r}")


class AtariGame:
    """A `Task` whose episodes are whole games with the game's own rewards.

    Clipping, and what a lost life means, are left to the learner, so training and evaluation play the same game.
    """

    def __init__(self, protocol: AtariProtocol, rng: np.random.Generator) -> None:
        self.protocol = protocol
        self.ale = load_emulator(protocol, seed=int(rng.integers(2**31)))
        self._rng = rng
        self._actions = self.ale.getLegalActionSet() if protocol.full_action_space else self.ale.getMinimalActionSet()
        self.action_names = [action.name for action in self._actions]
        self._frames = FrameStack(self.ale) if protocol.obs_type == "frames" else None
        self._lives = 0
        self.observation = self._frames.stack if self._frames else np.zeros(RAM_SIZE, np.uint8)
        self.spec = replace(atari_spec(protocol), choices=(len(self._actions),))
        self.preprocess_seconds = 0.0

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.ale.setInt("random_seed", int(rng.integers(2**31)))
        self.ale.loadROM(rom_path(self.protocol.game))  # ALE reads its seed only then

    def reset(self) -> float:
        self.ale.reset_game()
        # The console's own NOOP: two games have none in their minimal action set.
        reward = sum(self.ale.act(Action.NOOP) for _ in range(self._rng.integers(self.protocol.noop_max + 1)))
        self._lives = self.ale.lives()
        if self._frames:
            self._frames.restart()
        else:
            self.ale.getRAM(self.observation)
        return float(reward)

    def step(self, action: Any) -> Outcome:
        ale, frames, button = self.ale, self._frames, self._actions[checked_action(action, len(self._actions))]
        # A game that is over ignores `act` and keeps its last screen, so an ending inside the skip needs no branch.
        reward = 0
        for _ in range(self.protocol.frame_skip - 1):
            reward += ale.act(button)
        if frames:
            began = perf_counter()
            frames.capture(0)
            paused = perf_counter()
            reward += ale.act(button)
            resumed = perf_counter()
            frames.capture(1)
            frames.push()
            self.preprocess_seconds += paused - began + perf_counter() - resumed
        else:
            reward += ale.act(button)
            ale.getRAM(self.observation)

        lives_before, self._lives = self._lives, ale.lives()
        terminated = ale.game_over(with_truncation=False)
        return Outcome(float(reward), terminated, ale.game_truncated() and not terminated, self._lives < lives_before)

    def close(self) -> None:
        """The emulator holds nothing but memory."""


class AleLanes(TaskLanes):
    def __init__(self, protocol: AtariProtocol, rngs: Sequence[np.random.Generator]) -> None:
        self._games = [AtariGame(protocol, rng) for rng in rngs]
        super().__init__(self._games)
        self.emulators = [game.ale for game in self._games]
        self.action_names = self._games[0].action_names

    def reseed(self, lane: int, rng: np.random.Generator) -> None:
        self._games[lane].reseed(rng)

    def observe(self, lane: int, observation: np.ndarray) -> None:
        observation[...] = self._games[lane].observation

    def lives(self) -> np.ndarray:
        return np.array([ale.lives() for ale in self.emulators])
