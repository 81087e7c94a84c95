"""Our own microseconds for a step with a Dict and a mask, beside a flat Box of the same width and no mask.

Our own time is all but the task's calls: encoding, the network, the loss and the update. The tasks take turns.
"""

import argparse
import tempfile
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import a3c
from a3c.supervisor.speed import speed_of_run

NESTED = spaces.Dict(
    body=spaces.Box(-1, 1, (8,)),
    goal=spaces.Box(-1, 1, (2,)),
    room=spaces.Discrete(4),
    action_mask=spaces.MultiBinary(6),
)
FLAT = spaces.flatten_space(NESTED)
EPISODE = 200


def drawn(space: Any) -> list[Any]:
    """Return an episode's observations, which then cost the task nothing."""
    space.seed(0)
    observations = [space.sample() for _ in range(EPISODE + 1)]
    for observation in observations if isinstance(space, spaces.Dict) else ():
        observation["action_mask"][..., 0] = 1
    return observations


class Single(gymnasium.Env):
    def __init__(self, nested: bool) -> None:
        self.observation_space, self.action_space = NESTED if nested else FLAT, spaces.Discrete(6)
        self.observations = drawn(self.observation_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.time = 0
        return self.observations[0], {}

    def step(self, action: Any) -> Any:
        self.time += 1
        return self.observations[self.time], float(action == 0), self.time == EPISODE, False, {}


class Batch(gymnasium.vector.VectorEnv):
    def __init__(self, num_envs: int, nested: bool) -> None:
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = NESTED if nested else FLAT, spaces.Discrete(6)
        self.observations = drawn(batch_space(self.single_observation_space, num_envs))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.time = 0
        return self.observations[0], {}

    def step(self, actions: Any) -> Any:
        self.time = (self.time + 1) % (EPISODE + 1)
        ended = np.full(self.num_envs, self.time == EPISODE)
        return self.observations[self.time], (actions == 0) * float(self.time > 0), ended, ended & False, {}


def own_microseconds(task: type, nested: bool, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        timing = {"time_limit": seconds + 1, "report_every": 0.5, "steps": 10**12, "eval_every": 0}
        config = a3c.Config(env_kwargs={"nested": nested}, workers=1, run_dir=folder, **timing)
        phases = speed_of_run(a3c.run(config, env_fn=task, quiet=True).run_dir).microseconds
    return sum(phases.values()) - phases["emulator"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for task in (Single, Batch):
        rounds = [
            [own_microseconds(task, nested, options.seconds) for nested in (False, True)] for _ in range(options.rounds)
        ]
        flat, nested = map(median, zip(*rounds, strict=True))
        ratios = ", ".join(f"{nested / flat:.2f}" for flat, nested in rounds)
        print(f"{task.__name__:7} Box {flat:.1f} µs, Dict and mask {nested:.1f} µs; each round's ratio: {ratios}")


if __name__ == "__main__":
    main()
