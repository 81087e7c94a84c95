"""How many bytes a run's parts take."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from a3c.config import Settings
from a3c.engines.memory import engine_bytes
from a3c.models.model import Model
from a3c.models.network import ARCHITECTURES, first_dense_weights
from a3c.supervisor.machine import Machine
from a3c.supervisor.plan import MOST_LANES, Footprint, make_plan
from a3c.tasks.sample import Sample
from envs import TaskSpec

LARGE_FRAME = 128 * 128  # pixels
_LARGE_SPACE = 100_000  # numbers
_LARGE_NETWORK = 10**8  # weights
_EMULATOR_BYTES = 4 * 2**20


def footprint(config: Settings, model: Model, sample: Sample) -> Footprint:
    trainer = config.trainer
    declared = trainer.memory(config, sample.spec, model)
    weights = model.weight_bytes()
    observation = sample.observations[0].nbytes
    engine = engine_bytes(config.engine, model, torch.from_numpy(sample.observations))

    # A lane has its task, its rollout, each engine's tapes, and its gradient.
    lane = _EMULATOR_BYTES if sample.spec.atari else 0
    lane += (config.t_max + 1) * observation * (1 if sample.spec.dtype == "uint8" else 2)
    lane += declared.engines * trainer.pass_steps(config) * engine.step + engine.lane
    return Footprint(
        weights=weights,
        statistics=_statistics_per_weight(config) * weights + declared.other_weights,
        lane=lane,
        replay=declared.replay,
        replay_steps=declared.replay_steps,
        channel=declared.channel,
        remedy=_remedy(sample.spec),
    )


def _statistics_per_weight(config: Settings) -> int:
    if config.optimizer == "adam":
        return 2
    return 1 + config.rmsprop_centered + bool(config.rmsprop_momentum)


def refuse_huge_task(record_for: Callable[[TaskSpec], Settings], machine: Machine, spec: TaskSpec) -> None:
    """Refuse a task whose spaces alone show that even one lane for each worker cannot fit."""
    least = replace(record_for(spec), envs_per_worker=1)
    make_plan(least, machine, least_footprint(least, spec), cluster_cpus=MOST_LANES if "ray" in least.named else None)


def least_footprint(config: Settings, spec: TaskSpec) -> Footprint:
    """What can be told before the network is made: its dense layers, and a rollout's observations and outputs."""
    outputs = sum(spec.choices) + spec.controls
    weights = 0
    if not config.has_own_model:
        widths = [*(config.hidden or ARCHITECTURES[config.model].widths), outputs]
        weights = first_dense_weights(config.model, spec.shape, config.hidden)
        weights += sum(before * after for before, after in itertools.pairwise(widths))
    observation = math.prod(spec.shape) * np.dtype(spec.dtype).itemsize
    lane = 2 * (config.t_max + 1) * (observation + 4 * _logits(spec))
    remedy = _remedy(spec) or ("; above all, lower --hidden" if weights > _LARGE_NETWORK else "")
    return Footprint(weights=4 * weights, statistics=4 * weights, lane=lane, remedy=remedy)


def _logits(spec: TaskSpec) -> int:
    """The policy pads several picks to a table as wide as the widest."""
    return len(spec.choices) * max(spec.choices, default=0) + spec.controls


def _remedy(spec: TaskSpec) -> str:
    if spec.is_image and math.prod(spec.shape[:2]) > LARGE_FRAME:
        return f"; above all, shrink the frames of {spec.shape[0]}x{spec.shape[1]} with --resize 84"
    if (outputs := _logits(spec)) > _LARGE_SPACE:
        return f"; above all, give the task a smaller action space, since the policy has {outputs:,} outputs for it"
    if not spec.is_image and (inputs := math.prod(spec.shape)) > _LARGE_SPACE:
        return f"; above all, give the task a smaller observation space, since the network has {inputs:,} inputs for it"
    return ""
