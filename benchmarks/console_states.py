"""The time of a clone and a restore on `AtariEnv`, in steps of the same game, as a search would use them."""

import sys
import time
from statistics import geometric_mean

import numpy as np

import envs


def measure(game: str, rounds: int = 300) -> tuple[float, float]:
    """Return the microseconds of a step, and of a clone with a restore. Each round plays 4 steps, and takes 3 back."""
    env = envs.AtariEnv(game, emulator="builtin")
    env.reset(seed=0)
    stepping = saving = 0.0
    for first, *others in np.random.default_rng(0).integers(env.action_space.n, size=(rounds, 4)).tolist():
        if any(env.step(first)[2:4]):
            env.reset()
        began = time.thread_time()
        state = env.clone_state()
        cloned = time.thread_time()
        for action in others:
            env.step(action)
        stepped = time.thread_time()
        env.restore_state(state)
        saving += cloned - began + time.thread_time() - stepped
        stepping += (stepped - cloned) / len(others)
    return 1e6 * stepping / rounds, 1e6 * saving / rounds


if __name__ == "__main__":
    rows = {game: measure(game) for game in sys.argv[1:] or envs.builtin_games()}
    rows["geometric mean"] = tuple(map(geometric_mean, zip(*rows.values(), strict=True)))
    for name, (step, both) in rows.items():
        print(f"{name:20} a step {step:4.0f} us, a clone and a restore {both:3.0f} us: {both / step:.2f} steps")
