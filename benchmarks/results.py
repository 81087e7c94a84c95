"""Rerun a table of docs/results.md, and print it. Interrupt it at will: the same command goes on where it stopped."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from a3c.store.files import read_rows
from a3c.trials.atari_scores import suites
from a3c.wording import score_text

GAMES = 100


@dataclass(frozen=True)
class Row:
    env: str
    flags: str = ""
    seeds: int = 3
    scored: bool = True  # whether its last weights play fresh games

    @property
    def command(self) -> list[str]:
        return ["--env", self.env, *self.flags.split()]

    def folders(self, parent: Path) -> list[Path]:
        name = "_".join([self.env, *self.flags.replace("--", "").split()])
        return [parent / name / f"seed-{seed}" for seed in range(self.seeds)]


def rows_of(tasks: dict[str, str], *, seeds: int) -> list[Row]:
    return [Row(env, flags, seeds) for env, flags in tasks.items()]


ALONE = "--workers 0 --eval-every 0"
SCREENED = f"{ALONE} --steps 1M --envs-per-worker 8 --head-scale 1 --lr 1.5e-3 --entropy-weight 0.01"
SCREENED_CHANGES = ("", "--no-whiten-gradients", "--no-layer-norm", "--model paper")
MINATAR_GAMES = ("Breakout", "SpaceInvaders", "Asterix", "Freeway", "Seaquest")
MINIGRID = f"{ALONE} --observation-keys image --model small --steps 150k"
DOOM = f"{ALONE} --env-kwargs frame_skip=4,screen_resolution=RES_160X120 --observation-keys screen --resize 45x60"

TABLES = {
    "breakout": [Row("Breakout")],
    "breakout-16": [Row("Breakout", "--workers 16")],
    "pong": [Row("Pong", "--target-score 18 --workers 2", scored=False)],
    "atari-5-16": [Row(game, "--workers 16 --steps 10M --eval-every 0", seeds=1) for game in suites()["atari-5"]],
    "algorithms": [
        Row(game, f"{ALONE} --algorithm {algorithm} --time-budget 3m", seeds=1, scored=False)
        for game in ("Breakout", "Pong", "SpaceInvaders", "MsPacman")
        for algorithm in ("a3c", "ppo", "n-step-q")
    ],
    "screening": [Row("Breakout", f"{SCREENED} {change}", seeds=1, scored=False) for change in SCREENED_CHANGES],
    "deepmind": [Row("Breakout", "--recipe deepmind --eval-every 0", seeds=1)],
    "held-out-continuous": rows_of(
        dict.fromkeys(("LunarLanderContinuous-v3", "Pusher-v5", "Swimmer-v5"), "--steps 300k"), seeds=1
    ),
    "minatar": [
        Row(f"minatar.gym:MinAtar/{game}-v1", f"{ALONE} --model small --steps 2M", 1) for game in MINATAR_GAMES
    ],
    "pixels": [
        Row("vizdoom.gymnasium_wrapper:VizdoomBasic-v1", f"{DOOM} --steps 100k", seeds=1),
        Row("minigrid:MiniGrid-DoorKey-6x6-v0", MINIGRID, seeds=2),
        Row("minigrid:MiniGrid-LavaGapS6-v0", MINIGRID, seeds=2),
    ],
    "mujoco-ppo": rows_of(
        dict.fromkeys(("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"), "--algorithm ppo --workers 0"), seeds=3
    ),
    "mujoco": [Row(env, "--time-budget 3m") for env in ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5")],
}


def train(row: Row, seed: int, folder: Path) -> None:
    if not (folder / "score.json").exists():
        flags = [*row.command, f"--seed={seed}", f"--run-dir={folder}", "--resume-if-exists"]
        subprocess.run([sys.executable, "-m", "a3c.train", *flags], stdout=sys.stderr, check=True)


def score(row: Row, folder: Path) -> float:
    """The mean of the last weights over fresh games."""
    kept = folder / "score.json"
    if not kept.exists():
        flags = [str(folder / "latest.pt"), f"--env={row.env}", f"--episodes={GAMES}", "--json"]
        kept.write_bytes(subprocess.check_output([sys.executable, "-m", "a3c.evaluate", *flags]))
    return json.loads(kept.read_bytes())["mean"]


def print_row(row: Row, folders: list[Path]) -> None:
    ends = [list(read_rows(folder / "progress.jsonl"))[-1] for folder in folders]
    cells = [
        [f"{end['steps'] / 1e6:.2f}M" for end in ends],
        [f"{end['seconds']:.0f}" for end in ends],
        [f"{end['cpu_seconds'] / 60:.1f}" for end in ends],
        ["none" if end["score"] is None else score_text(end["score"]) for end in ends],
        [score_text(score(row, folder)) for folder in folders if row.scored],
    ]
    print(f"| `{' '.join(row.command)}` |", *(f"{'; '.join(cell)} |" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--folder", type=Path, default=Path("runs/results"), help="of the runs [runs/results]")
    parser.add_argument("--seeds", type=int, help="run only this many of each row's seeds")
    options = parser.parse_args()
    folders = {row: row.folders(options.folder)[: options.seeds] for row in TABLES[options.table]}
    for row in folders:
        for seed, folder in enumerate(folders[row]):
            train(row, seed, folder)
    # Scoring waits until here, so that it takes no time from a run.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        scoring = [pool.submit(score, row, folder) for row in folders if row.scored for folder in folders[row]]
    for each in scoring:
        each.result()

    print(f"| flags | steps | seconds | core-minutes | last 100 in training | last weights, {GAMES} fresh games |")
    print("|---" * 6 + "|")
    for row in folders:
        print_row(row, folders[row])


if __name__ == "__main__":
    main()
