"""Choose the runs of instructions that get a handler of their own, and write the console's sequences.h.

It plays every game at random, and then greedily takes the runs that spare the most jumps between handlers for their
length. The time that the compiler takes grows with the instructions in all of them.
"""

import argparse
from collections import Counter
from collections.abc import Container
from itertools import pairwise
from pathlib import Path

import numpy as np

import envs
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.console.loading import core
from envs.atari.names import AtariProtocol
from envs.lanes import Step

LONGEST = 12  # as in handlers.h
ROUNDS = 70
HEADER = "/* Written by benchmarks/console_sequences.py. Any list in this order would play the same games. */\n"
HEADER += "// clang-format off\n"
TARGET = Path(envs.__file__).parent / "atari/console/core/sequences.h"


def straight_runs(game: str) -> Counter[tuple[str, ...]]:
    """Count the stretches of handlers that a game runs through without a jump, in twenty of its frames."""
    rng = np.random.default_rng(0)
    lanes = ConsoleLanes(AtariProtocol(game), [rng])
    step = Step.zeros(lanes.spec, 1)
    runs: Counter[tuple[str, ...]] = Counter()
    for t in range(1000):
        if t == 0 or step.terminated:
            lanes.reset(0, step.observations[0])
        lanes.step(rng.integers(lanes.spec.choices[0], size=1), step)
        if t % 50 == 49:
            run: list[str] = []
            expected = None
            for handler, address, length in without_loops(lanes.machines.core.trace_frame(lane=0)):
                if address != expected or handler == "PLAINLY":
                    runs[tuple(run)] += 1
                    run = []
                if handler != "PLAINLY":
                    run.append(handler)
                expected = None if "LOOP" in handler else address + length
    return runs


def without_loops(trace: list[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    """The trace is the plain interpreter's, so leave out the rounds of loops that the fast one skips."""
    kept: list[tuple[str, int, int]] = []
    for entry in trace:
        if len(kept) > 1 and entry == kept[-2] and ("LOOP" in entry[0] or "WAIT" in entry[0]):
            kept.pop()
        else:
            kept.append(entry)
    return kept


def pieces(run: tuple[str, ...], chosen: Container[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Cut a run as the decoder does, which takes the longest sequence at each place."""
    found = []
    while run:
        length = next((n for n in range(min(LONGEST, len(run)), 1, -1) if run[:n] in chosen), 1)
        found.append(run[:length])
        run = run[length:]
    return found


def choose(runs: Counter[tuple[str, ...]], instructions: int) -> set[tuple[str, ...]]:
    """Join the best pairs of neighbouring pieces, and drop those that longer ones have replaced."""
    chosen: set[tuple[str, ...]] = set()
    for _ in range(ROUNDS):
        gains: Counter[tuple[str, ...]] = Counter()
        uses: Counter[tuple[str, ...]] = Counter()
        for run, times in runs.items():
            cut = pieces(run, chosen)
            for piece in cut:
                uses[piece] += times
            for first, second in pairwise(cut):
                if len(first + second) <= LONGEST:
                    gains[first + second] += times / len(first + second)
        best = gains.most_common(instructions // 150)
        chosen = {sequence for sequence in chosen if uses[sequence] > best[-1][1]}
        for sequence, _ in best:
            if sum(map(len, chosen)) + len(sequence) <= instructions:
                chosen.add(sequence)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instructions", type=int, default=3000, help="in all sequences together")
    runs = sum(map(straight_runs, envs.builtin_games()), Counter[tuple[str, ...]]())
    sequences = choose(runs, parser.parse_args().instructions)
    in_order = sorted(sequences, key=lambda sequence: [core().HANDLERS.index(handler) for handler in sequence])
    bodies = (" ".join(f"RUN({handler})" for handler in sequence) for sequence in in_order)
    TARGET.write_text(HEADER + "".join(f"SEQUENCE({number}, {body})\n" for number, body in enumerate(bodies)))
    before = sum(len(run) * times for run, times in runs.items())
    after = sum(len(pieces(run, sequences)) * times for run, times in runs.items())
    print(f"{len(sequences)} sequences leave {after / before:.0%} of the jumps; now rebuild the extension")


if __name__ == "__main__":
    main()
