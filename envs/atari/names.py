"""What an environment id means."""

import difflib
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import gymnasium
from ale_py import ALEInterface, LoggerMode, roms

from envs.task import TaskError

STICKY_PROBABILITY = 0.25
_LEAST_LIKENESS = 0.6
# The modules that register some well-known ids, by how those begin.
_PACKAGES = {
    "minigrid-": "minigrid",
    "babyai-": "minigrid",
    "minatar/": "minatar.gym",
    "vizdoom": "vizdoom.gymnasium_wrapper",
    "highway-": "highway_env",
}
_ATARI_ID = re.compile(
    r"(?:ale_py:)?(?P<namespace>ale/)?(?P<game>[\w .*'-]+?)"
    r"(?P<variant>noframeskip|deterministic)?(?:-v(?P<version>\d+))?"
)


@dataclass(frozen=True)
class AtariProtocol:
    """Everything that decides what a score in a game means."""

    game: str  # ale-py's name for the ROM, such as "space_invaders"
    frame_skip: int = 4
    sticky_actions: float = 0.0  # the chance, each frame, that the previous action is repeated
    noop_max: int = 30  # a game starts with 0 to this many idle frames
    max_frames: int = 108_000  # a game is cut short here
    full_action_space: bool = False  # every legal action, instead of those that matter in this game
    obs_type: str = "frames"  # or "ram": the console's 128 bytes

    def __post_init__(self) -> None:
        for name, least in (("frame_skip", 1), ("noop_max", 0), ("max_frames", 1)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) < 2**31:
                raise TaskError(f"{name} must be a whole number from {least}, not {value!r}")
        if self.obs_type not in ("frames", "ram"):
            raise TaskError(f"obs_type must be 'frames' or 'ram', not {self.obs_type!r}; render() gives the screen")
        if not isinstance(self.sticky_actions, Real) or not 0 <= self.sticky_actions <= 1:
            raise TaskError(f"the chance of sticky actions must be from 0 to 1, not {self.sticky_actions!r}")

    def __str__(self) -> str:
        sticky = f"sticky actions {self.sticky_actions:g}" if self.sticky_actions else "no sticky actions"
        actions = "all" if self.full_action_space else "minimal"
        observed = "the RAM" if self.obs_type == "ram" else "max of 2, grey, bilinear 84x84, stack 4"
        return (
            f"{_title(self.game)}, {actions} actions, {sticky}, up to {self.noop_max} no-ops, "
            f"cut at {self.max_frames:,} frames; skip {self.frame_skip}, {observed}"
        )


def atari_protocol(env_id: str) -> AtariProtocol | None:
    """Return the protocol that `env_id` stands for, or None if it names no Atari game."""
    match = _ATARI_ID.fullmatch(env_id.strip().lower())
    games = {_squash(game): game for game in roms.get_all_rom_ids()}
    if match is None or _squash(match["game"]) not in games:
        return None
    if _is_anothers(env_id.strip()):
        return None
    game, variant, version = games[_squash(match["game"])], match["variant"], match["version"]
    rom_path(game)

    # Only the old ids have variants, and only the new ones the namespace.
    if variant and (match["namespace"] or version not in ("0", "4")):
        raise TaskError(f"there is no {env_id}; did you mean {_title(game)}NoFrameskip-v4?")
    if version not in (("5",) if match["namespace"] else (None, "0", "4", "5")):
        raise TaskError(f"there is no {env_id}; did you mean ALE/{_title(game)}-v5 (sticky actions) or {_title(game)}?")
    return AtariProtocol(
        game,
        frame_skip=3 if (game, variant) == ("space_invaders", "deterministic") else 4,
        sticky_actions=STICKY_PROBABILITY if version in ("0", "5") else 0.0,
    )


def _is_anothers(env_id: str) -> bool:
    """Whether Gymnasium knows this id as a task that is not ALE's. Without a version, only the user's own counts."""
    entry_points = [
        (spec.id == env_id, str(spec.entry_point))
        for spec in gymnasium.registry.values()
        if env_id in (spec.id, spec.id.rpartition("-v")[0])
    ]
    return any("ale_py" not in entry and (exact or not entry.startswith("gymnasium.")) for exact, entry in entry_points)


def protocol_of(game: str | AtariProtocol, **changes: Any) -> AtariProtocol:
    """Return the protocol that a caller has named, with those changes that are not None, or raise TaskError."""
    protocol = atari_protocol(game) if isinstance(game, str) else game
    if not isinstance(protocol, AtariProtocol):
        raise TaskError(unknown_id_message(str(game)))
    return replace(protocol, **{name: value for name, value in changes.items() if value is not None})


def with_ale_options(protocol: AtariProtocol, options: Mapping[str, Any]) -> AtariProtocol | None:
    """Return the protocol that plays as ale-py's environment does with these keywords, or None if there is none."""
    fields = {"repeat_action_probability": "sticky_actions"}
    if options.get("obs_type") == "ram" and isinstance(options.get("frameskip", 1), int):
        fields |= {"obs_type": "obs_type", "frameskip": "frame_skip"}
    if not options.keys() <= fields.keys():
        return None
    return replace(protocol, **{fields[name]: value for name, value in options.items()})


def skip_on_ale(env_id: str, protocol: AtariProtocol) -> int:
    """The skip of a game's id, where no pipeline adds one."""
    return 1 if "noframeskip" in env_id.lower() else protocol.frame_skip


def rom_path(game: str) -> str:
    """Return the ROM's file. Loading one that ALE does not support would end the process without a word."""
    if game not in roms.get_all_rom_ids():
        raise TaskError(unknown_id_message(game))
    ALEInterface.setLoggerMode(LoggerMode.Error)
    path = str(roms.get_rom_path(game))
    if ALEInterface.isSupportedROM(path) is None:
        raise TaskError(f"ale-py cannot play {_title(game)}, which needs two players; choose another, such as Boxing")
    return path


def is_unknown(env_id: str) -> bool:
    """Whether no game or registered environment has this id, and no module is named that could register it."""
    registered = any(env_id in (name, name.rpartition("-v")[0]) for name in gymnasium.registry)
    return not registered and ":" not in env_id and not atari_protocol(env_id)


def unknown_id_message(named: str) -> str:
    """Say that an id is unknown, and what to write instead."""
    module, _, env_id = named.rpartition(":")
    unknown = f"there is no game or environment {env_id!r}"
    ram = re.fullmatch(r"(?i)(.+?)-ram(.*)", env_id)
    if ram and atari_protocol(ram[1]):
        return f"{unknown}; for a game's RAM, use --env {ram[1]}{ram[2]} --env-kwargs obs_type=ram"
    old_registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if env_id in getattr(old_registry, "env_specs", old_registry):
        return (
            f"{unknown} in Gymnasium, only in the old `gym`: install shimmy, and use "
            f"--env shimmy:GymV21Environment-v0 (or GymV26Environment-v0) --env-kwargs env_id={named}"
        )
    package = next((name for start, name in _PACKAGES.items() if env_id.lower().startswith(start)), None)
    if package and module != package:
        return f"{unknown} until its package is imported: use --env {package}:{env_id}"
    known = {_squash(game): _title(game) for game in roms.get_all_rom_ids()}
    for name, spec in gymnasium.registry.items():
        if not str(spec.entry_point).startswith("ale_py"):
            known[_squash(name.rpartition("-v")[0])] = name
    match = _ATARI_ID.fullmatch(env_id.strip().lower())
    typed = _squash(match["game"] if match else env_id)
    nearest = difflib.get_close_matches(typed, known, n=1, cutoff=0)[0]
    message = unknown
    if difflib.SequenceMatcher(None, typed, nearest).ratio() >= _LEAST_LIKENESS:
        message += f"; the nearest is {known[nearest]}"
    if not module and (message == unknown or re.search(r"-v\d+$", env_id)):
        message += f"; if a module registers it, name that too, as in --env module:{env_id}"
    return message


def _squash(name: str) -> str:
    return re.sub(r"[ _.*'-]", "", name.lower())


def _title(game: str) -> str:
    return game.title().replace("_", "")
