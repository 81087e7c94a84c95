"""How many bytes a run's parts take."""

from a3c.config import Config
from a3c.models import Model, Network
from a3c.supervisor.plan import Footprint
from a3c.tasks.making import Sample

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
    )


def _statistics_per_weight(config: Config) -> int:
    if config.optimizer == "adam":
        return 2
    return 1 + config.rmsprop_centered + bool(config.rmsprop_momentum)
