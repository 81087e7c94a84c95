"""Consoles with one game in them, switched on and started as ale-py does it."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs.atari.console.games import CONTROLLERS, SCHEMES, Game, buttons_of, greys_of_maxima, palette, table
from envs.atari.console.loading import core, instruction_set
from envs.atari.console.rules import Compiler
from envs.atari.names import AtariProtocol, rom_path
from envs.task import TaskError

_BOOT_FRAMES = 60
_RESET_FRAMES = 4
_MOST_PRESSES = 1000


def checked_game(name: str) -> tuple[Game, bytes]:
    """Return a game's entry and its ROM, or raise TaskError if the console is not known to play it exactly."""
    path = Path(rom_path(name))
    if name not in table():
        raise TaskError(f"the built-in console does not have {name}; envs.builtin_games() lists those that it has")
    rom = path.read_bytes()
    if hashlib.md5(rom, usedforsecurity=False).hexdigest() != table()[name].md5:
        raise TaskError(f"{path} is not the ROM that the built-in console was checked with")
    return table()[name], rom


class Status(NamedTuple):
    lives: int
    over: bool
    frames: int  # of this episode


class Machines:
    """`core` runs their frames. Each lane must be switched on before it is reset.

    With `plainly` they use the plain interpreter and the plain TIA, and paint every frame.
    """

    def __init__(self, game: Game, rom: bytes, protocol: AtariProtocol, lanes: int, *, plainly: bool = False) -> None:
        self._game = game
        self.max_frames = protocol.max_frames
        self.version = hashlib.sha256(f"{core().SOURCE_DIGEST} {game}".encode()).hexdigest()[:16]  # of its states
        compiler = Compiler()
        rules = _with_reward(game.rules)
        self._first_values = compiler.assignments(dict.fromkeys(["lives", *rules], 0) | dict(game.first))
        self._question = functools.cache(compiler.question)
        self.core = core().Console(
            lanes=lanes,
            rom=rom,
            scheme=SCHEMES.index(game.cartridge),
            controller=CONTROLLERS.index(game.controller),
            top_line=game.top_line,
            hmove_blanks=game.hmove_blanks,
            rules=compiler.assignments(rules),
            greys=greys_of_maxima(),
            frame_skip=protocol.frame_skip,
            max_frames=protocol.max_frames,
            sticky_chance=float(np.float32(protocol.sticky_actions)),  # as ale-py keeps it
            observes_ram=protocol.obs_type == "ram",
            video=instruction_set(),
            plainly=plainly,
        )

    def switch_on(self, lane: int, seed: int) -> None:
        """Do what ale-py's `loadROM` does. The seed decides only the sticky actions."""
        self.core.switch_on(lane=lane, seed=seed)
        # ale-py resets three times while it loads, and runs a second of the game to see which TV it is made for.
        self.core.reset(lane=lane)
        self.core.reset(lane=lane)
        self.hold(lane, 0, _BOOT_FRAMES)
        self.core.reset(lane=lane)
        self.reset(lane)

    def reset(self, lane: int) -> None:
        """Do what ale-py's `reset_game` does. The RAM survives it, so it cannot be replaced by a snapshot."""
        self.core.reset(lane=lane)
        self.hold(lane, 0, _BOOT_FRAMES)
        self._press(lane, "RESET")
        self.core.run_rules(lane=lane, rules=self._first_values)
        for step in self._game.mode:
            self._choose_mode(lane, **step)
        self._press(lane, "RESET")
        self._press(lane, self._game.start)

    def hold(self, lane: int, buttons: int, frames: int, *, counted: bool = False) -> None:
        """Run frames with these buttons down. They are the episode's only if they are `counted`."""
        self.core.hold(lane=lane, buttons=buttons, frames=frames, counted=counted)

    def act(self, lane: int, buttons: int, frames: int) -> float:
        """Play frames as an agent does, and return their reward."""
        return self.core.act(lane=lane, buttons=buttons, frames=frames)

    def status(self, lane: int) -> Status:
        return Status(*self.core.status(lane=lane))

    def value_of(self, lane: int, formula: str) -> int:
        return self.core.run_rules(lane=lane, rules=self._question(formula))

    def set_ram(self, lane: int, ram: np.ndarray) -> None:
        self.core.set_ram(lane=lane, ram=ram)

    def ram(self, lane: int) -> np.ndarray:
        return np.frombuffer(self.core.ram(lane=lane), np.uint8)

    def screen(self, lane: int) -> np.ndarray:
        """Return palette indices [210, 160]."""
        return np.frombuffer(self.core.screen(lane=lane), np.uint8).reshape(210, 160)

    def picture(self, lane: int) -> np.ndarray:
        """Return RGB bytes [210, 160, 3]."""
        return palette()[self.screen(lane) // 2]

    def _choose_mode(self, lane: int, press: str, until: str = "", until_change: str = "") -> None:
        if until_change:
            until = f"{until_change} != {self.value_of(lane, until_change)}"
        if not until:
            return self._press(lane, press)
        for _ in range(_MOST_PRESSES):
            if self.value_of(lane, until):
                return
            self._press(lane, press)
        raise TaskError(f"the game did not reach its mode, in which {until}")

    def _press(self, lane: int, presses: str) -> None:
        for press in presses.split():
            name, _, times = press.partition("*")
            frames = int(times or 1)
            if name == "RESET":
                self.hold(lane, buttons_of(name), _RESET_FRAMES)
            elif name == "SELECT":
                self.hold(lane, buttons_of(name), frames)
                self.hold(lane, 0, 1, counted=True)  # ale-py counts this one frame towards the episode's limit
            elif name.startswith("act:"):
                self.act(lane, buttons_of(name), frames)
            else:
                self.hold(lane, buttons_of(name), frames)


def _with_reward(rules: Mapping[str, str | int]) -> dict[str, str | int]:
    return dict(rules) if "reward" in rules else {**rules, "reward": "score - old.score"}
