"""Independent random streams from one seed. `seed + rank` would give runs 1 and 2 all but one stream in common."""

import random
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    SAMPLE = 1
    WORKER = 2
    EVALUATION = 3
    GAME = 4
    EXPLORATION = 5


def stream(seed: int, purpose: Stream, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))


def derive_seed(seed: int, purpose: Stream, *place: int) -> int:
    return int(stream(seed, purpose, *place).integers(2**48))


def seed_global_streams(rng: np.random.Generator) -> None:
    """For tasks that draw from these. Children of one forkserver would otherwise all draw the same numbers."""
    import torch  # late, since `--help` makes tasks too

    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(int(rng.integers(2**32)))
