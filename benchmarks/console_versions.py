"""This checkout's console over that of another, built checkout, on each game.

Both play the same random games in 8 lanes, with preprocessing and restarts. They take turns on one core, their CPU time
is measured, and all their observations and rewards must agree.
"""

import argparse
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import envs
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.names import AtariProtocol
from envs.lanes import Step

LANES = 8


def serve() -> None:
    """For each line "GAME STEPS", play on and answer with the microseconds of a step and a checksum."""
    playing = None
    for line in sys.stdin:
        game, steps = line.split()
        if game != playing:
            playing, rng = game, np.random.default_rng(0)
            lanes = ConsoleLanes(AtariProtocol(game), rng.spawn(LANES))
            step = Step.zeros(lanes.spec, LANES)
            for lane in range(LANES):
                lanes.reset(lane, step.observations[lane])
        checksum, began = 0, time.thread_time()
        for actions in rng.integers(lanes.spec.choices[0], size=(int(steps), LANES)):
            lanes.step(actions, step)
            for lane in np.flatnonzero(step.terminated).tolist():
                lanes.reset(lane, step.observations[lane])
            paused = time.thread_time()
            checksum = zlib.crc32(step.rewards, zlib.crc32(step.observations[..., -1].copy(), checksum))
            began += time.thread_time() - paused
        print(1e6 * (time.thread_time() - began) / int(steps) / LANES, checksum, flush=True)


def start(checkout: Path) -> subprocess.Popen[str]:
    variables = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, __file__, "--serve"]
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def turn(player: subprocess.Popen[str], game: str, steps: int) -> tuple[float, str]:
    print(game, steps, file=player.stdin, flush=True)
    microseconds, checksum = player.stdout.readline().split()
    return float(microseconds), checksum


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("games", nargs="*", default=envs.builtin_games())
    parser.add_argument("--turns", type=int, default=10, help="of 50 steps in each lane")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    rows = []
    with start(Path(__file__).parent.parent) as ours, start(options.other) as theirs:
        for game in options.games:
            turns = [(*turn(ours, game, 50), *turn(theirs, game, 50)) for _ in range(options.turns)]
            our_times, our_sums, their_times, their_sums = zip(*turns, strict=True)
            if our_sums != their_sums:
                sys.exit(f"the two consoles play {game} differently")
            rows.append((np.mean(our_times), np.mean(their_times), sum(their_times) / sum(our_times)))
            print("{:20} {:4.0f} us a step, against {:4.0f}: {:.2f}x".format(game, *rows[-1]), flush=True)
    means = map(geometric_mean, zip(*rows, strict=True))
    print("{:20} {:4.0f} us a step, against {:4.0f}: {:.2f}x".format("geometric mean", *means))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
