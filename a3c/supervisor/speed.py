"""Read a run's speed from its folder, and measure the most that the emulator allows."""

import multiprocessing
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from a3c.store.files import read_rows
from envs import AtariProtocol
from envs.atari.game import load_emulator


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


def emulator_ceiling(protocol: AtariProtocol, processes: int, seconds: float) -> float:
    """Steps per second of processes that do nothing but `act` on random actions, all at the same time."""
    start = time.monotonic() + 0.5 + 0.05 * processes
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return sum(pool.starmap(_emulate, [(protocol, seed, start, seconds) for seed in range(processes)], chunksize=1))


def _emulate(protocol: AtariProtocol, seed: int, start: float, seconds: float) -> float:
    ale = load_emulator(protocol, seed)
    choices = ale.getMinimalActionSet()
    actions = [choices[index] for index in np.random.default_rng(seed).integers(len(choices), size=10_007)]
    time.sleep(max(0.0, start - time.monotonic()))
    began, steps = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        for _ in range(protocol.frame_skip):
            ale.act(actions[steps % len(actions)])
        if ale.game_over():
            ale.reset_game()
        steps += 1
    return steps / elapsed
