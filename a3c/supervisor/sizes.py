"""How many bytes a run's parts take."""

import math

import numpy as np

from a3c.config import Config
from a3c.models import Model, Network
from a3c.models.network import first_dense_weights
from a3c.supervisor.plan import Footprint
from a3c.tasks.trial import Sample
from envs import TaskSpec

LARGE_FRAME = 128 * 128  # pixels
_EMULATOR_BYTES = 4 * 2**20


def footprint(config: Config, model: Model, sample: Sample) -> Footprint:
    trainer = config.trainer
    declared = trainer.memory(config, sample.spec, model)
    weights = model.weight_bytes()
    observation = sample.observations[0].nbytes
    activations = model.activation_bytes() if isinstance(model, Network) else 0

    # A lane has its task, its rollout, each engine's tapes and, unless the kernels spare it that, a dense gradient.
    lane = _EMULATOR_BYTES if sample.spec.atari else 0
    lane += (config.t_max + 1) * observation * (1 if sample.spec.dtype == "uint8" else 2)
    lane += declared.engines * trainer.pass_steps(config) * (observation + 2 * activations)
    lane += weights if config.engine == "torch" or config.has_own_model else 0
    return Footprint(
        weights=weights,
        statistics=_statistics_per_weight(config) * weights + declared.other_weights,
        lane=lane,
        replay=declared.replay,
        channel=declared.channel,
        remedy=_remedy(sample.spec),
    )


def _statistics_per_weight(config: Config) -> int:
    if config.optimizer == "adam":
        return 2
    return 1 + config.rmsprop_centered + bool(config.rmsprop_momentum)


def least_footprint(config: Config, spec: TaskSpec) -> Footprint:
    """What can be told before the network is made: its largest layer, and the observations of a rollout."""
    weights = 0 if config.has_own_model else 4 * first_dense_weights(config.model, spec.shape, config.hidden)
    observation = math.prod(spec.shape) * np.dtype(spec.dtype).itemsize
    lane = 2 * (config.t_max + 1) * observation
    return Footprint(weights=weights, statistics=weights, lane=lane, remedy=_remedy(spec))


def _remedy(spec: TaskSpec) -> str:
    if not spec.is_image or math.prod(spec.shape[:2]) <= LARGE_FRAME:
        return ""
    return f"; above all, shrink the frames of {spec.shape[0]}x{spec.shape[1]} with --resize 84"
