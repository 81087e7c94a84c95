"""Build the parts that most trainers have in common from a config: normalisers, a network, an optimiser."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from a3c.config import MODEL_FN, Settings
from a3c.models.model import Model, trained_parameters
from a3c.models.network import Network
from a3c.models.normalisers import Moments, Normalisers, without_faults, without_first_glitches
from a3c.models.user_model import UserModel
from a3c.rollouts.rewards import Freaks, RunningReturns, clipped
from a3c.seeds import Stream, derive_seed
from a3c.tasks.sample import Sample
from shared_optim import SharedAdam, SharedRMSprop
from shared_optim.base import SharedOptimizer


def make_normalisers(config: Settings, sample: Sample) -> Normalisers:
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


def _exempt_features(config: Settings, sample: Sample) -> np.ndarray | None:
    """A mask must stay 0 and 1, and so must whole numbers for a model that takes observations in their own shapes."""
    encoding = sample.encoding
    own_shapes = config.has_own_model and _wants_space(_factory(config))
    exempt = np.zeros(sample.spec.shape[-1], bool)
    for part in encoding.parts:
        exempt[part.place] = encoding.is_mask(part.path) or (own_shapes and part.space.dtype.kind != "f")
    return exempt if exempt.any() else None


def _factory(config: Settings) -> Callable[..., nn.Module]:
    return config.code["model_fn"].load() if config.model == MODEL_FN else config.load(config.model)


def _wants_space(factory: object) -> bool:
    return bool(getattr(getattr(factory, "func", factory), "wants_space", False))  # it may be a functools.partial


def sample_inputs(sample: Sample, normalisers: Normalisers) -> torch.Tensor:
    """Return the sample's observations as a model gets them."""
    observations, _ = without_faults(sample.observations)
    return torch.from_numpy(normalisers.observation_map()(observations))


def make_model(
    config: Settings,
    sample: Sample,
    normalisers: Normalisers,
    policy_size: int,
    *,
    with_value: bool,
    apart: bool = False,
) -> Model:
    """Return the built-in network or the user's model, with its first weights, behind the run's input stage.

    `apart` gives the value a network of its own.
    """
    spec = sample.spec
    seed = derive_seed(config.seed, Stream.WEIGHTS)
    pixel_scale = config.pixel_scale if spec.dtype == "uint8" else None
    with_background = spec.dtype == "uint8" and config.subtract_background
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
                layer_norm=config.layer_norm,
                head_scale=config.head_scale,
                with_value=with_value,
                separate_critic=apart,
                pixel_scale=pixel_scale,
                with_background=with_background,
            )
            model.initialise(config.init, seed)
        if model.background is not None:
            model.background.copy_(torch.from_numpy(sample.observations).median(dim=0).values)
        if isinstance(model, UserModel):
            model.check(sample_inputs(sample, normalisers)[:7], discrete=bool(spec.choices))
    if config.freeze_conv_biases:
        model.freeze_conv_biases()
    return model


def make_optimizer(config: Settings, model: nn.Module, lr: float | None = None) -> SharedOptimizer:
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
