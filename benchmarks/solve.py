"""Seconds of training until a task is solved with default settings or the given ones, for each of several seeds."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from a3c.store.files import read_rows
from a3c.trainers.registry import trainer_for


def seconds_to_solve(options: argparse.Namespace, flags: list[str], seed: int, folder: Path) -> float:
    """Where training episodes explore and evaluations do not, it is the first evaluation at the target that counts."""
    settings = {name: getattr(options, name) for name in ("env", "algorithm", "workers", "target_score", "time_limit")}
    settings |= {"seed": seed, "run_dir": folder, "final_eval_limit": 0, "report_every": 0.5, "anneal_over_time": False}
    command = [sys.executable, "-m", "a3c.train", *(f"--{name}={value}" for name, value in settings.items())]
    command += flags
    by_evaluation = "policy" not in trainer_for(options.algorithm, {}).heads

    def solved_at() -> list[int]:
        return [row["steps"] for row in read_rows(folder / "evals.jsonl") if row["mean"] >= options.target_score]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (by_evaluation and solved_at()):
            time.sleep(0.5)
        run.terminate()
    progress = list(read_rows(folder / "progress.jsonl"))
    if by_evaluation and solved_at():
        return np.interp(solved_at()[0], *([row[key] for row in progress] for key in ("steps", "seconds")))
    return progress[-1]["seconds"] if progress[-1]["stopped"] == "target_score" else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to a3c.train.")
    parser.add_argument("env")
    parser.add_argument("target_score", type=float)
    parser.add_argument("--algorithm", default="a3c")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--time-limit", type=float, default=120, help="seconds after which a seed has failed")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        times = [seconds_to_solve(options, flags, seed, Path(folder, str(seed))) for seed in range(options.seeds)]
    listed = ", ".join(f"{seconds:.1f}" for seconds in times)
    print(f"{options.env}, {options.algorithm}: {listed} s; median {statistics.median(times):.1f}")


if __name__ == "__main__":
    main()
