"""Build a run's task, network, algorithm and optimiser from its config."""

import numpy as np
import torch

from a3c.algorithms import ActorCritic
from a3c.config import Config
from a3c.errors import BadInput
from a3c.models import Network
from a3c.own_envs import hidden_envs
from a3c.runtime.seeds import Stream, derive_seed, stream
from envs import AtariGame, GymTask, Task, TaskError
from envs.gym_task import make_gym_env
from shared_optim import SharedAdam, SharedOptimizer, SharedRMSprop


def make_task(config: Config, rng: np.random.Generator) -> Task:
    if protocol := config.protocol:
        return AtariGame(protocol, rng)
    try:
        return GymTask(make_gym_env(config.env), rng)
    except TaskError:
        if config.env.startswith(("envs:", "envs.")) and (theirs := hidden_envs()):
            raise BadInput(f"{theirs} is hidden by hogwild-a3c's own package `envs`: rename it") from None
        raise


def sample_task(config: Config) -> tuple[np.ndarray, int]:
    """Play briefly at random. Return some of the observations, and the number of actions."""
    rng = stream(config.seed, Stream.SAMPLE)
    task = make_task(config, rng)
    task.reset()
    observations = []
    for _ in range(32):
        observations.append(task.observation.copy())
        for _ in range(8 if config.protocol else 1):  # another task's steps may be slow
            outcome = task.step(int(rng.integers(task.action_count)))
            if outcome.terminated or outcome.truncated:
                task.reset()
    task.close()
    return np.stack(observations), task.action_count


def make_network(config: Config, observation_shape: tuple[int, ...], action_count: int) -> Network:
    with torch.random.fork_rng(devices=[]):  # layers draw their default weights from the caller's stream
        return Network(
            config.model,
            observation_shape,
            ActorCritic.output_count(action_count),
            pixel_scale=config.pixel_scale,
            with_background=config.subtract_background and config.model != "mlp",
        )


def initialise(network: Network, config: Config, observations: np.ndarray) -> None:
    network.initialise(config.init, derive_seed(config.seed, Stream.WEIGHTS))
    if network.background is not None:
        network.background.copy_(torch.from_numpy(observations).median(dim=0).values)


def make_algorithm(config: Config) -> ActorCritic:
    return ActorCritic(
        gae_lambda=config.gae_lambda, entropy_weight=config.entropy_weight, value_weight=config.value_weight
    )


def make_optimizer(config: Config, network: Network) -> SharedOptimizer:
    prefix = f"{config.optimizer}_"
    options = {name.removeprefix(prefix): value for name, value in config.saved().items() if name.startswith(prefix)}
    if config.optimizer == "adam":
        return SharedAdam(network.parameters(), config.lr, (options.pop("beta1"), options.pop("beta2")), **options)
    return SharedRMSprop(network.parameters(), config.lr, **options)


def learning_rate(config: Config, steps: int) -> float:
    return config.lr * max(0.0, 1 - steps / config.steps) if config.anneal_lr else config.lr
