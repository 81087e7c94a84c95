"""Train small tasks with the default settings, and print a table of docs/results.md.

Each run has `workers=0`, so it takes one core, and repeats exactly on the same kind of processor.
"""

import argparse
import statistics
import tempfile
from typing import Any

import a3c
from a3c.wording import score_text

_OPERATIONS = {"steps": "300k"}
TASKS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {"target_score": 475},
    "Acrobot-v1": {"target_score": -100},
    "LunarLander-v3": {"target_score": 200},
    "Taxi-v4": {"target_score": 5, "action_mask": "off"},
    "CliffWalking-v1": {"target_score": -20},
    "MountainCar-v0": {"target_score": -110},
    "MountainCarContinuous-v0": {"target_score": 90, "steps": "1M"},
    "envs.operations:Inventory-v0": _OPERATIONS,
    "envs.operations:Scheduling-v0": _OPERATIONS,
    # These play no part in any tuning.
    "FrozenLake-v1": {"target_score": 0.7},
    "FrozenLake8x8-v1": {"target_score": 0.7},
    "CliffWalkingSlippery-v1": {"target_score": -80},
    "envs.operations:Trading-v0": _OPERATIONS,
}


def train_and_score(env: str, algorithm: str, seed: int) -> tuple[str, str]:
    """Return the steps, and the last weights' mean over 100 fresh episodes."""
    with tempfile.TemporaryDirectory() as folder:
        config = a3c.Config(
            env=env, algorithm=algorithm, seed=seed, workers=0, eval_every=0, run_dir=folder, **TASKS[env]
        )
        result = a3c.run(config, quiet=True)
        missed = config.target_score is not None and result.stopped != "target_score"
        scores = a3c.load(f"{folder}/latest.pt").evaluate(100)
    return "never" if missed else f"{result.steps / 1000:.0f}", score_text(statistics.fmean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=TASKS, metavar="TASK")
    parser.add_argument("--algorithm", default="a3c")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| task | target | thousands of steps | 100 fresh episodes |\n|---|---|---|---|")
    for env in options.only:
        steps, scores = zip(
            *(train_and_score(env, options.algorithm, seed) for seed in range(options.seeds)), strict=True
        )
        print(
            f"| {env} | {TASKS[env].get('target_score', '')} | {', '.join(steps)} | {', '.join(scores)} |", flush=True
        )


if __name__ == "__main__":
    main()
