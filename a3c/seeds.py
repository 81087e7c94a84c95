"""Independent random streams from one seed. `seed + rank` would give runs 1 and 2 all but one stream in common."""

import pickle
import random
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    SAMPLE = 1
    WORKER = 2
    EVALUATION = 3
    GAME = 4
    EXPLORATION = 5
    GLOBAL = 6


def stream(seed: int, purpose: Stream, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))


def derive_seed(seed: int, purpose: Stream, *place: int) -> int:
    return int(stream(seed, purpose, *place).integers(2**48))


def seed_global_streams(rng: np.random.Generator) -> None:
    """For tasks that draw from these. Children of one forkserver would otherwise all draw the same numbers."""
    import torch  # late, since `--help` makes tasks too

    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(int(rng.integers(2**32)))


@dataclass(frozen=True)
class GlobalStreams:
    """The states of Python's, NumPy's and torch's global generators. A `with` block puts them back at its end."""

    python: tuple[Any, ...]
    numpy: bytes
    torch: bytes

    @classmethod
    def capture(cls) -> "GlobalStreams":
        import torch

        numpy = pickle.dumps(np.random.get_state(legacy=False))
        return cls(random.getstate(), numpy, torch.get_rng_state().numpy().tobytes())

    def restore(self) -> None:
        import torch

        random.setstate(self.python)
        np.random.set_state(pickle.loads(self.numpy))
        torch.set_rng_state(torch.frombuffer(bytearray(self.torch), dtype=torch.uint8))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.restore()
