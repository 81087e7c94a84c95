"""Steps per second of a vector environment with DeepMind's preprocessing, on random actions. See compare.py.

Usage: vector_envs.py GAME CORES SECONDS builtin|ale-py|envpool
"""

import sys
import time
from typing import Any

import numpy as np

import envs
from envs.atari.names import atari_protocol

ENVS_PER_CORE = 8


def make(kind: str, game: str, cores: int) -> Any:
    count = ENVS_PER_CORE * cores
    if kind == "builtin":
        return envs.AtariVectorEnv(game, count, emulator="builtin", num_threads=cores)
    if kind == "ale-py":
        from ale_py.vector_env import AtariVectorEnv

        return AtariVectorEnv(atari_protocol(game).game, count, num_threads=cores, use_fire_reset=False)
    import envpool

    return envpool.make_gymnasium(f"{game}-v5", num_envs=count, num_threads=cores, use_fire_reset=False)


def speed(kind: str, game: str, cores: int, seconds: float) -> float:
    env = make(kind, game, cores)
    choices = envs.AtariEnv(game).action_space.n
    rng = np.random.default_rng(0)
    env.reset()
    began = time.monotonic()
    steps = 0
    while time.monotonic() - began < seconds:
        steps += len(env.step(rng.integers(choices, size=ENVS_PER_CORE * cores))[1])
    return steps / (time.monotonic() - began)


if __name__ == "__main__":
    print(speed(sys.argv[4], sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
