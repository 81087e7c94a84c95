"""Build the parts that most trainers have in common from a config: normalisers, a network, a policy, an optimiser."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from a3c.algorithms import Categorical, Distribution, Gaussian, MultiCategorical
from a3c.config import MODEL_FN, Config
from a3c.models import Model, Moments, Network, Normalisers, UserModel
from a3c.models.model import trained_parameters
from a3c.models.normalisers import without_faults, without_first_glitches
from a3c.rollouts.rewards import Freaks, RunningReturns, clipped
from a3c.seeds import Stream, derive_seed
from a3c.tasks.sample import Sample
from envs import TaskSpec
from shared_optim import SharedAdam, SharedOptimizer, SharedRMSprop


def make_policy(config: Config, spec: TaskSpec) -> Distribution:
    if spec.controls:
        return Gaussian(controls=spec.controls, min_std=config.min_std, max_std=config.max_std, bounds=spec.bounds)
    return MultiCategorical(spec.choices) if len(spec.choices) > 1 else Categorical(spec.choices[0])


def make_normalisers(config: Config, sample: Sample) -> Normalisers:
    """They start from the sample's statistics, so that the first rollouts are not far out of scale."""
    standardises = config.normalize_observations and sample.spec.dtype == "float32"
    observation_size = sample.spec.shape[-1] if standardises else None
    normalisers = Normalisers(
        observation_size=observation_size,
        rewards=config.normalize_rewards,
        exempt=_exempt_features(config, sample),
        reward_memory=config.reward_memory,
    )
    if standardises:
        observations, _ = without_faults(sample.observations)
        normalisers.absorb("observations", Moments.of(without_first_glitches(observations)))
    if config.normalize_rewards:
        rewards, _ = without_faults(sample.rewards[:, None])
        rewards = Freaks(config).tamed(clipped(config, rewards))
        returns = RunningReturns(config.gamma, lanes=1).follow(rewards, sample.ended[:, None])
        normalisers.absorb("returns", Moments.of(returns))
    return normalisers


def _exempt_features(config: Config, sample: Sample) -> np.ndarray | None:
    """A mask must stay 0 and 1, and so must whole numbers for a model that takes observations in their own shapes."""
    encoding = sample.encoding
    own_shapes = config.has_own_model and _wants_space(_factory(config))
    exempt = np.zeros(sample.spec.shape[-1], bool)
    for part in encoding.parts:
        exempt[part.place] = encoding.is_mask(part.path) or (own_shapes and part.space.dtype.kind != "f")
    return exempt if exempt.any() else None


def _factory(config: Config) -> Callable[..., nn.Module]:
    return config.code["model_fn"].load() if config.model == MODEL_FN else config.load(config.model)


def _wants_space(factory: object) -> bool:
    return bool(getattr(getattr(factory, "func", factory), "wants_space", False))  # it may be a functools.partial


def sample_inputs(sample: Sample, normalisers: Normalisers) -> torch.Tensor:
    """Return the sample's observations as a model gets them."""
    observations, _ = without_faults(sample.observations)
    return torch.from_numpy(normalisers.observation_map()(observations))


def make_model(
    config: Config, sample: Sample, normalisers: Normalisers, policy_size: int, *, with_value: bool
) -> Model:
    """Return the built-in network or the user's model, with its first weights, behind the run's input stage."""
    spec = sample.spec
    seed = derive_seed(config.seed, Stream.WEIGHTS)
    bare = config.leaves_own_model_bare
    pixel_scale = None if spec.dtype != "uint8" else 1.0 if bare else config.pixel_scale
    with_background = spec.dtype == "uint8" and config.subtract_background and not bare
    model: Model
    with torch.random.fork_rng(devices=[]):  # layers draw their default weights from the caller's stream
        torch.default_generator.manual_seed(seed)
        if config.has_own_model:
            factory = _factory(config)
            model = UserModel(
                factory,
                spec.shape,
                policy_size,
                with_value=with_value,
                encoding=sample.encoding if _wants_space(factory) else None,
                pixel_scale=pixel_scale,
                with_background=with_background,
            )
        else:
            model = Network(
                config.model,
                spec.shape,
                policy_size,
                hidden=config.hidden,
                lstm=config.lstm,
                with_value=with_value,
                separate_critic=config.separate_critic and with_value,
                pixel_scale=pixel_scale,
                with_background=with_background,
            )
            model.initialise(config.init, seed)
            if with_value:
                model.towers()[-1].head.bias.data[-1] += _value_bias(config, sample)
        if model.background is not None:
            model.background.copy_(torch.from_numpy(sample.observations).median(dim=0).values)
        if isinstance(model, UserModel):
            model.check(sample_inputs(sample, normalisers)[:7], discrete=bool(spec.choices))
    if config.freeze_conv_biases and not bare:
        model.freeze_conv_biases()
    return model


def _value_bias(config: Config, sample: Sample) -> float:
    """Start the value below the returns.

    Otherwise it sinks to them through its features. It then rates unfamiliar observations, which excite those most, as
    the worst, and the policy learns to keep still. Where every step is paid, 0 is below the returns already, and
    anything lower would make an early end look like a gain.
    """
    if config.value_bias is not None:
        return config.value_bias
    return 0.0 if (sample.rewards > 0).all() else -3.0  # scaled returns are rarely lower


def make_optimizer(config: Config, model: nn.Module, lr: float | None = None) -> SharedOptimizer:
    lr = config.lr if lr is None else lr
    trained = trained_parameters(model)
    if config.optimizer == "adam":
        return SharedAdam(
            trained,
            lr,
            betas=(config.adam_beta1, config.adam_beta2),
            eps=config.adam_eps,
            eps_before_correction=config.adam_eps_before_correction,
        )
    return SharedRMSprop(
        trained,
        lr,
        alpha=config.rmsprop_alpha,
        eps=config.rmsprop_eps,
        eps_inside_root=config.rmsprop_eps_inside_root,
        initial_square_avg=config.rmsprop_initial_square_avg,
        centered=config.rmsprop_centered,
        momentum=config.rmsprop_momentum,
        lr_in_momentum=config.rmsprop_lr_in_momentum,
    )


def learning_rate(config: Config, steps: int) -> float:
    return config.lr * lr_share(config, steps)


def lr_share(config: Config, steps: int) -> float:
    """Return the share of its full value that a learning rate has after its warm-up and annealing.

    RMSProp's statistics start at 0, which makes its first steps up to ten times too long. Every worker takes one from
    the same first weights, so without a warm-up they add up and switch most ReLUs off.
    """
    warmup_steps = min(config.warmup_steps, config.steps / 10)
    warmed = steps / warmup_steps if steps < warmup_steps else 1.0
    left = max(0.0, 1 - steps / config.steps) if config.anneal_lr else 1.0
    return warmed * left


def entropy_weight(config: Config, steps: int) -> float:
    if config.final_entropy_weight is None:
        return config.entropy_weight
    done = min(1.0, steps / min(config.entropy_steps or config.steps, config.steps))
    return (1 - done) * config.entropy_weight + done * config.final_entropy_weight
