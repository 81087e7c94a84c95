"""Steps per second of this package, a textbook A3C, Stable-Baselines3 and the bare emulators, on the same cores.

They take turns for several rounds, and each ratio is the median of the rounds' ratios. Needs the `bench` extra.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import gymnasium

import a3c
from a3c.supervisor.machine import cpu_name
from a3c.supervisor.speed import emulator_ceiling, speed_of_run
from envs.atari.names import atari_protocol


def ours(task: str, workers: int, seconds: float, kernels: str = "", **settings: object) -> float:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, A3C_KERNELS=kernels):
        timing = {"time_limit": seconds + 1.5, "report_every": 1, "steps": 10**12}
        config = a3c.Config(env=task, workers=workers, eval_every=0, run_dir=folder, **timing, **settings)
        return speed_of_run(a3c.run(config, quiet=True).run_dir).steps_per_second


def ppo_as_sb3(task: str, workers: int, seconds: float) -> float:
    """The network, environments, rollouts, epochs and minibatches of sb3.py's PPO."""
    run = partial(ours, task, workers, seconds, algorithm="ppo", t_max=128)
    if task in gymnasium.registry:
        return run(hidden=(64, 64), layer_norm=False, whiten_gradients=False, epochs=10, batch_size=64)
    return run(recipe="deepmind", actor_learners=8, epochs=4, batch_size=256)


def script(
    name: str, task: str, workers: int, seconds: float, flags: Sequence[str] = (), python: str = sys.executable
) -> float:
    command = [python, str(Path(__file__).with_name(name)), task, str(workers), str(seconds), *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return float(done.stdout.split()[-1])


sample_factory = partial(
    script, "sample_factory_appo.py", python=os.environ.get("SAMPLE_FACTORY_PYTHON", sys.executable)
)

CONTESTANTS: dict[str, Callable[[str, int, float], float]] = {
    "emulator": lambda task, workers, seconds: emulator_ceiling(atari_protocol(task), workers, seconds),
    "console": lambda task, workers, seconds: emulator_ceiling(atari_protocol(task), workers, seconds, "builtin"),
    "vector": partial(script, "vector_envs.py", flags=["builtin"]),
    "ale-vector": partial(script, "vector_envs.py", flags=["ale-py"]),
    "envpool": partial(script, "vector_envs.py", flags=["envpool"]),
    "native": partial(ours, recipe="deepmind"),
    "avx2": partial(ours, recipe="deepmind", kernels="avx2"),
    "portable": partial(ours, recipe="deepmind", kernels="portable"),
    "torch": partial(ours, recipe="deepmind", engine="torch"),
    "default": ours,
    "default-ale": partial(ours, emulator="ale"),
    "default-avx2": partial(ours, kernels="avx2"),
    "trained": lambda task, workers, seconds: ours(task, workers, seconds, init_from=task.lower(), lr=1e-5),
    "textbook": partial(script, "textbook_a3c.py"),
    "sb3": partial(script, "sb3.py"),
    "sample-factory": sample_factory,
    "sample-factory-serial": partial(sample_factory, flags=["--serial"]),
    "lstm": partial(ours, lstm=True),
    "lstm-torch": partial(ours, lstm=True, engine="torch"),
    "n-step-q": partial(ours, algorithm="n-step-q"),
    "dqn": partial(ours, algorithm="double-dqn", hidden=(512, 128), batch_size=32, t_max=4),
    "sb3-dqn": partial(script, "sb3.py", flags=["--algorithm=dqn"]),
    "ppo": ppo_as_sb3,
    "sb3-ppo": partial(script, "sb3.py", flags=["--algorithm=ppo"]),
    "impala": partial(ours, recipe="deepmind", algorithm="impala"),
    "impala-ray": partial(ours, recipe="deepmind", algorithm="impala", ray="local"),
    "rllib": partial(script, "rllib_impala.py", python=os.environ.get("RLLIB_PYTHON", sys.executable)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pong")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", nargs="+", choices=CONTESTANTS, default=["emulator", "native", "avx2", "textbook", "sb3"]
    )
    parser.add_argument("--over", nargs="+", default=["emulator", "textbook", "sb3"], help="what to divide by")
    options = parser.parse_args()

    speeds: dict[str, list[float]] = {name: [] for name in options.only}
    for _ in range(options.rounds):
        for name, measured in speeds.items():
            measured.append(CONTESTANTS[name](options.env, options.workers, options.seconds))
    print(f"{options.env}, {options.workers} workers, {cpu_name()}")
    for name, measured in speeds.items():
        ratios = [
            f"{median(a / b for a, b in zip(measured, speeds[base], strict=True)):6.2f} x {base}"
            for base in options.over
            if base in speeds
        ]
        print(f"{name:21} {median(measured):7,.0f} steps/s ({min(measured):,.0f} to {max(measured):,.0f})", *ratios)


if __name__ == "__main__":
    main()
