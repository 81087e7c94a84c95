"""Print a table of this checkout's training speed and memory over another checkout's, whose extensions must be built.

The other runs with its own defaults, and this one with the config.toml that the other wrote, on its best kernels and
in some cases also on AVX2's. A shared machine's speed drifts within seconds, so the runs are all started, and then take
short turns while the others are suspended. Speeds are per second of a run's CPU time, times its workers.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from a3c.store.files import read_rows
from a3c.supervisor.machine import cpu_name

HERE = Path(__file__).resolve().parent
TURN_SECONDS = 0.25


class Case(NamedTuple):
    env: str
    flags: tuple[str, ...] = ()
    slowness: int = 1  # a run must hold many rollouts, so it lasts this many times as long
    with_avx2: bool = False


CASES = {
    "battlezone": Case("BattleZone", ("--model", "paper"), with_avx2=True),
    "breakout": Case("Breakout", ("--model", "paper"), with_avx2=True),
    "trained": Case("Breakout", ("--model", "paper", "--init-from", "breakout", "--lr", "1e-5")),
    "nature": Case("BattleZone", ("--model", "nature"), with_avx2=True),
    "layer-norms": Case("Breakout", ("--model", "networks:paper_with_layer_norms")),
    "impala": Case("Breakout", ("--model", "networks:impala"), slowness=3),
    "group-norms": Case("Breakout", ("--model", "networks:nature_with_group_norms"), slowness=2),
    "average-pools": Case("Breakout", ("--model", "networks:impala_with_average_pools"), slowness=3),
    "cartpole": Case("CartPole-v1"),
}


class Run:
    """It trains until it has made some steps, and from then on only in its turns."""

    def __init__(self, checkout: Path, folder: Path, flags: list[str], kernels: str = "") -> None:
        self.folder = folder
        command = [sys.executable, "-m", "a3c.train", "--run-dir", str(folder), *flags]
        command += ["--eval-every", "0", "--report-every", str(TURN_SECONDS)]
        variables = {"PYTHONPATH": os.pathsep.join(map(str, (checkout, HERE))), "A3C_KERNELS": kernels}
        self._log = folder.with_suffix(".log")
        with self._log.open("w") as log:
            self._supervisor = psutil.Popen(command, cwd=checkout, env=os.environ | variables, stdout=log, stderr=log)
        self._processes = [self._supervisor]

    def warm_up(self) -> None:
        while len({row["steps"] for row in self._rows()} - {0}) < 3:
            if self._supervisor.poll() is not None:
                raise SystemExit(self._log.read_text())
            time.sleep(TURN_SECONDS)
        if "not built" in self._log.read_text():
            raise SystemExit(self._log.read_text())
        self._processes += self._supervisor.children(recursive=True)
        self._first_row = len(self._rows()) - 1
        self.take_turn()

    def take_turn(self) -> None:
        for process in self._processes:
            process.resume()
        time.sleep(TURN_SECONDS)
        for process in self._processes:
            process.suspend()

    def steps_per_cpu_second(self) -> float:
        """From one report that shows new steps to another, so that no rollout counts in part."""
        rows = self._rows()[self._first_row :]
        first, *_, last = (row for before, row in pairwise(rows) if row["steps"] > before["steps"])
        return (last["steps"] - first["steps"]) / (last["cpu_seconds"] - first["cpu_seconds"])

    def worker_mebibytes(self) -> float:
        """What a worker shares with no other process. It is the largest of those without children."""
        return max(each.memory_full_info().uss for each in self._processes[1:] if not each.children()) / 2**20

    def engine(self) -> str:
        return next(read_rows(self.folder / "launches.jsonl"))["engine"]

    def stop(self) -> None:
        for process in self._processes:
            if process.is_running():
                process.resume()
        if self._supervisor.poll() is None:
            self._supervisor.terminate()
        self._supervisor.wait()

    def _rows(self) -> list[dict[str, Any]]:
        path = self.folder / "progress.jsonl"
        return list(read_rows(path)) if path.exists() else []


def measure(other: Path, case: Case, workers: int, seconds: float) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        runs: list[Run] = []

        def start(checkout: Path, flags: list[str], kernels: str = "") -> Run:
            runs.append(Run(checkout, Path(scratch, str(len(runs))), [*flags, *case.flags], kernels))
            stack.callback(runs[-1].stop)
            runs[-1].warm_up()
            return runs[-1]

        theirs = start(other, ["--env", case.env, "--workers", str(workers)])
        flags = ["--config", str(theirs.folder / "config.toml"), "--engine", "auto"]
        ours = start(HERE.parent, flags)
        narrow = start(HERE.parent, flags, "avx2") if case.with_avx2 else None
        for _ in range(round(seconds * case.slowness / TURN_SECONDS)):
            for run in runs:
                run.take_turn()
        speed = ours.steps_per_cpu_second()
        return [
            ours.engine(),
            f"{workers * speed:,.0f}",
            f"{workers * theirs.steps_per_cpu_second():,.0f}",
            f"{speed / theirs.steps_per_cpu_second():.2f}×",
            f"{narrow.steps_per_cpu_second() / speed:.0%}" if narrow else "",
            f"{ours.worker_mebibytes():.0f} for {theirs.worker_mebibytes():.0f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="of all of a run's turns")
    options = parser.parse_args()

    print(f"{options.workers} workers, {cpu_name()}\n")
    print("| case | engine | steps/s | the other's | ratio | AVX2's share | a worker's MiB |")
    print("|---" * 7 + "|")
    for name in options.only:
        cells = measure(options.checkout.resolve(), CASES[name], options.workers, options.seconds)
        print("|", " | ".join([f"`{name}`", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
