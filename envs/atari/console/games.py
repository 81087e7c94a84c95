"""The table of games, and the palette."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envs.atari.frames import luma

SCHEMES = ("unbanked", "F8", "F6", "E0", "FE")  # in the order of core/machine.h, as are the next two
CONTROLLERS = ("left joystick", "right joystick", "paddle 0", "paddle 1")
_BUTTONS = ("UP", "DOWN", "LEFT", "RIGHT", "FIRE", "RESET", "SELECT")
_FOLDER = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class Game:
    """One entry of games.toml, which explains the fields."""

    md5: str
    actions: list[int]
    rules: Mapping[str, str | int]
    first: Mapping[str, int] = field(default_factory=dict)
    cartridge: str = "unbanked"
    controller: str = "left joystick"
    top_line: int = 34
    hmove_blanks: bool = True
    has_fire: bool = True
    mode: list[Mapping[str, Any]] = field(default_factory=list)
    start: str = ""


@functools.cache
def table() -> dict[str, Game]:
    entries = tomllib.loads((_FOLDER / "games.toml").read_text("utf-8"))
    return {name: Game(**entry) for name, entry in entries.items()}


def builtin_games() -> list[str]:
    """Return the games that the built-in console plays, by ale-py's names for their ROMs."""
    return sorted(table())


def buttons_of(action: str) -> int:
    """Turn a name such as UPLEFTFIRE into the core's bits."""
    return sum(1 << bit for bit, button in enumerate(_BUTTONS) if button in action)


@functools.cache
def palette() -> np.ndarray:
    """Return the RGB bytes of the 128 colours, by half their index."""
    lines = (_FOLDER / "palette.txt").read_text("utf-8").splitlines()
    return np.frombuffer(bytes.fromhex(" ".join(lines[1:])), np.uint8).reshape(128, 3)


@functools.cache
def greys_of_maxima() -> np.ndarray:
    return luma(np.maximum(palette()[:, None], palette()[None])).astype(np.uint8)
