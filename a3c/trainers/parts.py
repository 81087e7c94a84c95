"""Build a run's network, normalisers, algorithm and optimiser from its config."""

import numpy as np
import torch

from a3c.algorithms import (
    ActorCritic,
    Algorithm,
    Categorical,
    Distribution,
    Gaussian,
    Impala,
    MultiCategorical,
    QLearning,
)
from a3c.config import MODEL_FN, Config
from a3c.models import Model, Moments, Network, Normalisers, UserModel
from a3c.rollouts.collector import without_faults
from a3c.seeds import Stream, derive_seed
from a3c.tasks.making import Sample
from a3c.user_code import import_named
from envs import TaskSpec
from shared_optim import SharedAdam, SharedOptimizer, SharedRMSprop


def make_algorithm(config: Config, spec: TaskSpec) -> Algorithm:
    """A Q method explores as in evaluation, until a worker gives it its lanes' ε."""
    if config.is_q_method:
        return QLearning(rule=config.algorithm, policy_size=spec.choices[0], epsilon=config.eval_epsilon)
    policy: Distribution
    if spec.controls:
        policy = Gaussian(controls=spec.controls, min_std=config.min_std, max_std=config.max_std)
    else:
        policy = MultiCategorical(spec.choices) if len(spec.choices) > 1 else Categorical(spec.choices[0])
    return (Impala if config.algorithm == "impala" else ActorCritic)(
        policy=policy,
        gae_lambda=config.gae_lambda,
        entropy_weight=config.entropy_weight,
        value_weight=config.value_weight,
    )


def make_normalisers(config: Config, sample: Sample) -> Normalisers:
    """They start from the sample's statistics, so that the first rollouts are not far out of scale."""
    normalises = config.normalize_observations and sample.spec.dtype == "float32"
    normalisers = Normalisers(
        observation_size=sample.spec.shape[-1] if normalises else None, rewards=config.normalize_rewards
    )
    if normalises:
        normalisers.absorb("observations", Moments.of(without_faults(sample.observations)[0]))
    if config.normalize_rewards:
        limit, returns = config.reward_clip or np.inf, [0.0]
        for reward, goes_on in zip(sample.rewards.clip(-limit, limit), [False, *~sample.ended], strict=False):
            returns.append(reward + config.gamma * goes_on * returns[-1])
        normalisers.absorb("returns", Moments.of(np.array(returns[1:])[:, None]))
    return normalisers


def sample_inputs(sample: Sample, normalisers: Normalisers) -> torch.Tensor:
    """The sample's observations as a model gets them."""
    return torch.from_numpy(normalisers.observation_map()(without_faults(sample.observations)[0]))


def make_model(config: Config, sample: Sample, normalisers: Normalisers) -> Model:
    """Return the model with its first weights."""
    spec, seed = sample.spec, derive_seed(config.seed, Stream.WEIGHTS)
    policy_size, with_value = make_algorithm(config, spec).policy_size, not config.is_q_method
    with torch.random.fork_rng(devices=[]):  # layers draw their default weights from the caller's stream
        torch.default_generator.manual_seed(seed)
        if config.has_own_model:
            factory = config.code["model_fn"].load() if config.model == MODEL_FN else import_named(config.model)
            model = UserModel(factory, spec.shape, policy_size, with_value=with_value)
            model.check(sample_inputs(sample, normalisers)[:7], discrete=bool(spec.choices))
            return model
        of_bytes = spec.dtype == "uint8"
        network = Network(
            config.model,
            spec.shape,
            policy_size,
            hidden=config.hidden,
            lstm=config.lstm,
            with_value=with_value,
            separate_critic=config.separate_critic and with_value,
            pixel_scale=config.pixel_scale if of_bytes else None,
            with_background=config.subtract_background and of_bytes,
        )
    network.initialise(config.init, seed)
    if network.background is not None:
        network.background.copy_(torch.from_numpy(sample.observations).median(dim=0).values)
    return network


def make_optimizer(config: Config, model: Model) -> SharedOptimizer:
    prefix = f"{config.optimizer}_"
    options = {name.removeprefix(prefix): value for name, value in config.saved().items() if name.startswith(prefix)}
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if config.optimizer == "adam":
        return SharedAdam(trained, config.lr, (options.pop("beta1"), options.pop("beta2")), **options)
    return SharedRMSprop(trained, config.lr, **options)


def learning_rate(config: Config, steps: int) -> float:
    return config.lr * max(0.0, 1 - steps / config.steps) if config.anneal_lr else config.lr
