"""Which emulator plays a game: the built-in console where it proves equal to the installed ale-py, or else ale-py."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envs.atari.console.lanes import ConsoleLanes
from envs.atari.console.loading import instruction_set
from envs.atari.game import AleLanes
from envs.atari.names import AtariProtocol, rom_path
from envs.lanes import Step
from envs.task import TaskError

EMULATORS = ("auto", "builtin", "ale")
_CHECKED_STEPS = 100

AtariLanes = ConsoleLanes | AleLanes


class Choice(NamedTuple):
    name: str  # "builtin" or "ale"
    reason: str  # in words, beginning with the emulator


def choose_emulator(protocol: AtariProtocol, wanted: str) -> Choice:
    """Resolve "auto", and raise TaskError if "builtin" is asked for and cannot play."""
    if wanted not in EMULATORS:
        raise TaskError(f"the emulator must be one of {', '.join(EMULATORS)}, not {wanted!r}")
    rom_path(protocol.game)  # a game that neither can play is no reason to fall back
    if wanted == "ale":
        return Choice("ale", "ale-py")
    obstacle = _why_not_builtin(protocol)
    if obstacle is None:
        return Choice("builtin", f"the built-in console ({instruction_set()}), which has just matched ale-py")
    if wanted == "builtin":
        raise TaskError(f"{obstacle}; the emulators auto and ale can play it")
    return Choice("ale", f"ale-py, which is several times slower than the built-in console, since {obstacle}")


def make_atari_lanes(
    protocol: AtariProtocol, rngs: Sequence[np.random.Generator], emulator: str, threads: int = 1
) -> AtariLanes:
    """`emulator` is the name of a `Choice`. Only the console has threads."""
    return ConsoleLanes(protocol, rngs, threads) if emulator == "builtin" else AleLanes(protocol, rngs)


@functools.cache
def _why_not_builtin(protocol: AtariProtocol) -> str | None:
    try:
        step = first_difference(protocol, _CHECKED_STEPS)
    except TaskError as error:
        return str(error)
    return None if step is None else f"the built-in console differs from the installed ale-py after {step} steps"


def first_difference(protocol: AtariProtocol, steps: int) -> int | None:
    """Play the same random game on both emulators. Return after how many steps they differ, if they do."""
    both = [make_atari_lanes(protocol, [np.random.default_rng(0)], name) for name in ("builtin", "ale")]
    if both[0].spec != both[1].spec:
        return 0
    results = [Step.zeros(lanes.spec, 1) for lanes in both]
    actions = np.random.default_rng(1).integers(both[0].spec.choices[0], size=(steps, 1))
    for step, action in enumerate(actions):
        for lanes, result in zip(both, results, strict=True):
            if step == 0 or result.terminated or result.truncated:
                lanes.reset(0, result.observations[0])
            lanes.step(action, result)
        our_ram, their_ram = (lanes.emulators[0].getRAM() for lanes in both)
        if not np.array_equal(our_ram, their_ram) or not all(map(np.array_equal, *results)):
            return step + 1
    return None
