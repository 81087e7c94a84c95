"""A worker's lanes on the built-in console: all of them step, with their preprocessing, in one call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from ale_py import Action

from envs.atari.console.games import buttons_of
from envs.atari.console.machines import Machines, checked_game
from envs.atari.game import atari_spec
from envs.atari.names import AtariProtocol
from envs.lanes import Ending, Step


@dataclass(frozen=True)
class ConsoleView:
    """One lane's console, under the names that ale-py's `ALEInterface` has for the same things."""

    machines: Machines
    lane: int

    def lives(self) -> int:
        return self.machines.status(self.lane).lives

    def game_over(self, with_truncation: bool = True) -> bool:
        return self.machines.status(self.lane).over or (with_truncation and self.game_truncated())

    def game_truncated(self) -> bool:
        return self.getEpisodeFrameNumber() >= self.machines.max_frames

    def getEpisodeFrameNumber(self) -> int:
        return self.machines.status(self.lane).frames

    def getRAM(self) -> np.ndarray:
        return self.machines.ram(self.lane).copy()

    def setRAM(self, index: int, value: int) -> None:
        ram = self.getRAM()
        if not 0 <= index < len(ram) or not 0 <= value <= 255:
            raise ValueError(f"setRAM takes an index from 0 to {len(ram) - 1} and a byte, not {index} and {value}")
        ram[index] = value
        self.machines.set_ram(self.lane, ram)

    def getScreenDims(self) -> tuple[int, ...]:
        return self.machines.screen(self.lane).shape

    def getScreen(self) -> np.ndarray:
        return self.machines.screen(self.lane).copy()

    def getScreenRGB(self) -> np.ndarray:
        return self.machines.picture(self.lane)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"the built-in console has no {name}; emulator='ale' gives all of ale-py's interface")


class ConsoleLanes:
    """From the same random streams, they play the same games as ale-py's lanes do."""

    def __init__(self, protocol: AtariProtocol, rngs: Sequence[np.random.Generator], threads: int = 1) -> None:
        game, rom = checked_game(protocol.game)
        self.count = len(rngs)
        self.masks: np.ndarray | None = None
        self.machines = Machines(game, rom, protocol, self.count)
        self.emulators = [ConsoleView(self.machines, lane) for lane in range(self.count)]
        self._noop_max = protocol.noop_max
        self._core = self.machines.core
        self._threads = threads
        self._rngs = list(rngs)
        for lane, rng in enumerate(rngs):
            self.reseed(lane, rng)

        numbers = range(len(Action.__members__)) if protocol.full_action_space else game.actions
        names = [Action(number).name for number in numbers]
        self.action_names = [name for name in names if game.has_fire or "FIRE" not in name]
        self._buttons = bytes(map(buttons_of, self.action_names))
        self.spec = replace(atari_spec(protocol), choices=(len(self._buttons),))

    @property
    def preprocess_seconds(self) -> float:
        return self._core.preprocess_seconds()

    def reseed(self, lane: int, rng: np.random.Generator) -> None:
        self._rngs[lane] = rng
        self.machines.switch_on(lane, seed=int(rng.integers(2**31)))

    def reset(self, lane: int, observation: np.ndarray) -> float:
        self.machines.reset(lane)
        reward = self.machines.act(lane, 0, int(self._rngs[lane].integers(self._noop_max + 1)))
        self._core.first_observation(lane=lane, observation=observation)
        return reward

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        self._core.step(
            playing=playing,
            actions=actions,
            buttons=self._buttons,
            observations=out.observations,
            rewards=out.rewards,
            terminated=out.terminated,
            truncated=out.truncated,
            life_lost=out.life_lost,
            threads=self._threads,
        )

    def observe(self, lane: int, observation: np.ndarray) -> None:
        """Write a lane's present observation again."""
        self._core.observe(lane=lane, observation=observation)

    def lives(self) -> np.ndarray:
        lives = np.empty(self.count, np.int64)
        self._core.lives(out=lives)
        return lives

    def info(self, lane: int) -> dict[str, float]:
        return {}

    def ending(self, lane: int) -> Ending:
        return Ending({})

    def close(self) -> None:
        """The console holds nothing but memory."""
