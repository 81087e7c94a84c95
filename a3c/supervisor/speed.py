"""Read a run's speed from its folder, and measure the most that an emulator allows."""

import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ale_py import Action

from a3c.store.files import read_rows
from envs.atari.console.games import buttons_of
from envs.atari.console.machines import Machines, checked_game
from envs.atari.game import load_emulator
from envs.atari.names import AtariProtocol


@dataclass(frozen=True)
class Speed:
    steps_per_second: float
    microseconds: dict[str, float]  # that a worker spends on a step, by phase


def speed_of_run(run_dir: Path) -> Speed:
    """The speed between a run's first and last periodic reports, which leaves out the warm-up and the stop."""
    first, *rows = (row for row in read_rows(run_dir / "progress.jsonl") if "stopped" not in row)
    steps = np.diff([row["steps"] for row in (first, *rows)])
    microseconds: dict[str, float] = {}
    for row, share in zip(rows, steps / steps.sum(), strict=True):
        for tag, value in row["scalars"].items():
            if (phase := tag.removeprefix("microseconds_per_step/")) != tag:
                microseconds[phase] = microseconds.get(phase, 0) + share * value
    return Speed(steps.sum() / (rows[-1]["seconds"] - first["seconds"]), microseconds)


def emulator_ceiling(protocol: AtariProtocol, processes: int, seconds: float, emulator: str = "ale") -> float:
    """Return the steps per second of processes that do nothing but step an emulator, all at the same time."""
    start = time.monotonic() + 0.5 + 0.05 * processes
    jobs = [(protocol, emulator, seed, seconds, start) for seed in range(processes)]
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return sum(pool.starmap(stepping_speed, jobs, chunksize=1))


def stepping_speed(protocol: AtariProtocol, emulator: str, seed: int, seconds: float, start: float = 0.0) -> float:
    """Play random actions from the time `start` on, with resets but with no preprocessing."""
    step = (_builtin_step if emulator == "builtin" else _ale_step)(protocol, seed)
    draws = np.random.default_rng(seed).integers(2**16, size=10_007).tolist()
    time.sleep(max(0.0, start - time.monotonic()))
    began = time.monotonic()
    steps = 0
    while time.monotonic() - began < seconds:
        step(draws[steps % len(draws)])
        steps += 1
    return steps / (time.monotonic() - began)


def _ale_step(protocol: AtariProtocol, seed: int) -> Callable[[int], None]:
    ale = load_emulator(protocol, seed)
    actions = ale.getMinimalActionSet()

    def step(draw: int) -> None:
        for _ in range(protocol.frame_skip):
            ale.act(actions[draw % len(actions)])
        if ale.game_over():
            ale.reset_game()

    return step


def _builtin_step(protocol: AtariProtocol, seed: int) -> Callable[[int], None]:
    game, rom = checked_game(protocol.game)
    machines = Machines(game, rom, protocol, lanes=1)
    machines.switch_on(0, seed)
    actions = [buttons_of(Action(number).name) for number in game.actions]

    def step(draw: int) -> None:
        machines.act(0, actions[draw % len(actions)], protocol.frame_skip)
        _, over, frames = machines.status(0)
        if over or frames >= protocol.max_frames:
            machines.reset(0)

    return step
