"""How many bytes a run's parts take."""

import numpy as np

from a3c.config import Config
from a3c.models import Model, Network
from a3c.rollouts.channel import SLOTS, record_type
from a3c.rollouts.replay import bytes_per_step
from a3c.supervisor.plan import Footprint
from a3c.tasks.making import Sample
from a3c.trainers.parts import make_algorithm
from envs import TaskSpec


def record_for(config: Config, model: Model, spec: TaskSpec, lanes: int) -> np.dtype:
    outputs = make_algorithm(config, spec).policy_size + 1
    return record_type(spec, steps=config.t_max, lanes=lanes, outputs=outputs, state_size=model.state_size)


def footprint(config: Config, model: Model, sample: Sample) -> Footprint:
    weights = sum(parameter.nbytes for parameter in model.parameters())
    copies = 2 if config.optimizer == "adam" else 1 + config.rmsprop_centered + bool(config.rmsprop_momentum)
    copies += config.is_q_method  # the target network
    step = sample.observations[0].nbytes + 2 * (model.activation_bytes() if isinstance(model, Network) else 0)
    task = 4 * 2**20 if sample.spec.atari else 0
    gradient = weights if config.engine == "torch" or config.has_own_model else 0
    tapes = config.tape_steps * step * (1 if not config.is_q_method else 2)
    replay = config.replay_size * bytes_per_step(sample.spec) if config.algorithm == "double-dqn" else 0
    channel = SLOTS * record_for(config, model, sample.spec, lanes=1).itemsize if config.algorithm == "impala" else 0
    return Footprint(
        weights=weights, statistics=copies * weights, lane=task + gradient + tapes, replay=replay, channel=channel
    )
