"""What SAC and LAC have in common: all but their critics and their update."""

import copy
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms import Rollout
from a3c.algorithms.squashed import SquashedGaussian
from a3c.config import option
from a3c.config.recipes import lineage
from a3c.errors import BadInput
from a3c.models.critics import Critics, Multiplier
from a3c.models.model import Model
from a3c.models.network import ARCHITECTURES
from a3c.models.normalisers import Normalisers
from a3c.rollouts.replay import Transitions, bytes_per_step
from a3c.rollouts.rewards import learning_rewards
from a3c.seeds import Stream, derive_seed
from a3c.tasks.sample import Sample
from a3c.trainers.context import Context, SharedState
from a3c.trainers.descent import Descent, NotFinite
from a3c.trainers.metrics import Counts, Mean, Metric
from a3c.trainers.parts import make_optimizer, sample_inputs
from a3c.trainers.reach import audit_reach
from a3c.trainers.replay_options import ReplayOptions
from a3c.trainers.schedules import lr_share
from a3c.trainers.tracing import DescentTracer
from a3c.trainers.trainer import Defaults, Memory, Remarks, Trainer
from envs import TaskSpec

_TARGET = "_target"  # ends the name of a network's Polyak average


# fmt: off
class SoftOptions(ReplayOptions):
    updates_per_step: float = option(
        0.25, "the updates for each step that is played, whatever the number of workers", within="(0, 100]")
    critic_lr: float | None = option(None, "the critics' learning rate; auto takes --lr", within="[0, 1]", none="auto")
    tau: float = option(0.02, "the share of the way to its network that a target moves per update", within="(0, 1]")
    initial_temperature: float = option(
        0.3, "the weight alpha of the entropy at the start, from where it is tuned", within="[1e-30, 1e6]")
    target_entropy: float | None = option(
        None, "the entropy in nats to which it is tuned; auto takes -1 for each control",
        within="[-1e6, 1e6]", none="auto")
# fmt: on


class Batch(NamedTuple):
    observations: Tensor  # [N, features], as the networks get them
    actions: Tensor  # [N, controls], with -1 and 1 at the bounds
    rewards: Tensor  # [N]
    discounts: Tensor  # [N]: 0 where the episode reached a final state
    next_observations: Tensor
    noise: Tensor  # [draws, N, controls]: standard normal, for the update's samples of the policy


class SoftTrainer(Trainer):
    """Each worker keeps a replay of its own lanes, and makes `updates_per_step` updates for every step that it plays.

    A subclass defines `update`, and declares the networks that it takes. The actor's name is "model".
    """

    Options: ClassVar[type[SoftOptions]] = SoftOptions
    defaults: ClassVar[Defaults] = {
        "continuous": {
            "normalize_rewards": False,  # the temperature follows their scale, and the critics need it to hold still
            "hidden": (256, 256),
            "t_max": 2,
            "gamma": 0.99,
            "batch_size": 128,
            "replay_start": 1000,
            "optimizer": "adam",
            "lr": 1e-3,
            "anneal_lr": False,
            "eval_greedy": True,
        }
    }
    heads: ClassVar[Mapping[str, slice | int]] = {"squashed policy": slice(None)}
    metrics: ClassVar[Mapping[str, Metric]] = {
        "loss/critic": Mean("critic_loss", per="updates"),
        "loss/entropy": Mean("entropy", per="updates"),
        "policy/temperature": Mean("temperature", per="updates"),
    }
    draws: ClassVar[int]  # the samples of the policy in an update
    averaged: ClassVar[tuple[str, ...]]  # the networks that have a Polyak target

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, lanes = context.config, context.lanes.count
        self.algorithm = self.make_algorithm(config, context.spec)
        self.engine = context.make_engine()
        self.collector = context.make_collector(self.engine, after_step=self.after_step)
        self.replay = context.make_replay(config.replay_size, life_loss_ends_return=False)
        self.least_steps = config.replay_start * lanes / context.all_lanes
        self.descents = self.make_descents(config, context.shared, native=context.engine_kind == "native")
        self.tracer = None
        if context.trace_file:
            self.tracer = context.tracer = DescentTracer(context.trace_file, self.descents, config.trace_updates)
        self._updates_due = 0.0

    def step(self) -> Counts:
        context = self.context
        played = self.collector.collect(self.algorithm)
        self.remember(played)
        counts: Counts = {}
        for source in played.faults.values():  # the replay has left those steps out
            _add(counts, {f"dropped_{source}": 1})
        if self.replay.steps < self.least_steps:
            return counts

        began, updates_before = perf_counter(), context.clock.updates()
        self._set_learning_rates()
        self._updates_due += context.config.updates_per_step * played.steps
        while self._updates_due >= 1:
            self._updates_due -= 1
            if drawn := self.replay.sample((context.config.batch_size,), context.rng):
                _add(counts, self._learn_from(self._as_batch(drawn)))
            context.beat()
        self.engine.pull()
        counts |= {"lr": self.descents["model"].optimizer.param_groups[0]["lr"], "lr_uses": 1}
        # Each update refreshes the private copies, so each of another worker's is missed by only one of ours.
        return counts | {"lag": context.clock.updates() - updates_before, "update_seconds": perf_counter() - began}

    def after_step(self, rewards: np.ndarray) -> None:
        """Is called after each step of the lanes, before any of them is reset."""

    def remember(self, played: Rollout) -> None:
        self.replay.store(played)

    @classmethod
    def update(cls, config: Any, batch: Batch, **descents: Any) -> Counts:
        """Make one step on each network, which arrives as a `Descent` under its name. Return the metrics' counts."""
        raise NotImplementedError

    def _learn_from(self, batch: Batch) -> Counts:
        actor = self.descents["model"]
        try:
            counts = self.update(self.context.config, batch, **self.descents)
        except NotFinite:
            return {"dropped_gradient": 1}
        if self.tracer:
            self.tracer.add(batch._asdict())
        return counts | {"updates": 1, "grad_norm": actor.norm, "clipped": actor.scale < 1}

    def _as_batch(self, drawn: Transitions) -> Batch:
        """The replay holds what the task gave, so that old steps are seen through the newest statistics."""
        config, normalisers = self.context.config, self.context.normalisers
        normalise = normalisers.observation_map()
        arrays = (
            normalise(drawn.observations),
            drawn.actions,
            learning_rewards(config, drawn.rewards, normalisers),
            drawn.goes_on * np.float32(config.gamma),
            normalise(drawn.next_observations),
            self.context.rng.standard_normal((self.draws, *drawn.actions.shape), np.float32),
        )
        return Batch(*map(torch.from_numpy, arrays))

    def _set_learning_rates(self) -> None:
        config = self.context.config
        share = lr_share(config, self.context.clock.position())
        for name, descent in self.descents.items():
            descent.optimizer.param_groups[0]["lr"] = share * self.first_lr(config, name)

    @classmethod
    def first_lr(cls, config: Any, network: str) -> float:
        return config.critic_lr if network == "critic" and config.critic_lr is not None else config.lr

    @classmethod
    def make_algorithm(cls, config: SoftOptions, spec: TaskSpec) -> SquashedGaussian:
        return SquashedGaussian(spec.controls)

    @classmethod
    def make_critic(cls, widths: Sequence[int], generator: torch.Generator) -> Critics:
        """`widths` are those of the input and of the hidden layers."""
        raise NotImplementedError

    @classmethod
    def make_networks(cls, config: SoftOptions, spec: TaskSpec) -> dict[str, Model]:
        """Return those that are learnt beside the actor, by name."""
        generator = torch.Generator().manual_seed(derive_seed(config.seed, Stream.WEIGHTS, 1))
        widths = [spec.shape[0] + spec.controls, *(config.hidden or ARCHITECTURES["mlp"].widths)]
        return {"critic": cls.make_critic(widths, generator), "temperature": Multiplier(config.initial_temperature)}

    @classmethod
    def share(cls, config: SoftOptions, spec: TaskSpec, model: Model, lanes: Sequence[int]) -> SharedState:
        learnt = {"model": model} | {name: new.share_memory() for name, new in cls.make_networks(config, spec).items()}
        targets = {name + _TARGET: copy.deepcopy(learnt[name]).share_memory() for name in cls.averaged}
        optimizers = {name: make_optimizer(config, learnt[name], cls.first_lr(config, name)) for name in learnt}
        return SharedState(networks=learnt | targets, optimizers=optimizers)

    @classmethod
    def make_descents(cls, config: SoftOptions, shared: SharedState, *, native: bool) -> dict[str, Descent]:
        return {
            name: Descent(
                shared.networks[name],
                optimizer,
                target=shared.networks.get(name + _TARGET),
                tau=config.tau,
                max_grad_norm=config.max_grad_norm,
                native=native,
            )
            for name, optimizer in shared.optimizers.items()
        }

    @classmethod
    def check_task(cls, config: SoftOptions, spec: TaskSpec) -> None:
        name = config.algorithm
        if spec.choices:
            able = "a3c, ppo or impala" if spec.action_shape else "a3c, ppo, impala or a Q method, such as n-step-q"
            raise BadInput(f"{name} needs continuous actions, but this task has discrete ones: use --algorithm {able}")
        if unbounded := [index for index, bounds in enumerate(spec.bounds) if bounds != (-1, 1)]:
            raise BadInput(
                f"{name} squashes its actions into their bounds, but this task's action {unbounded[0]} lacks one: "
                "give the Box finite bounds, or use --algorithm a3c"
            )
        if spec.game and cls.minimises_cost:
            raise BadInput(f"{name} holds one agent to its cost, but this task has several: use --algorithm sac")
        if spec.is_image:
            raise BadInput(f"{name}'s critics take vectors, but this task shows images: use --algorithm a3c or ppo")
        if "continuous" not in lineage(config.recipe):
            raise BadInput(f"only the continuous recipe has defaults for {name}: leave out --recipe")
        if config.extra_loss:
            raise BadInput(f"--extra-loss takes rollouts, and {name} learns from single steps: override its `update`")

    @classmethod
    def check_budget(cls, config: SoftOptions) -> None:
        config.require_an_update()

    @classmethod
    def check_model(cls, config: SoftOptions, model: Model) -> None:
        if model.state_size or model.tracks_buffers:
            part = "a memory" if model.state_size else "batch statistics"
            raise BadInput(
                f"{config.algorithm} replays single steps, so it cannot train a network with {part}; a3c can"
            )

    @classmethod
    def check_start(cls, config: SoftOptions, sample: Sample, normalisers: Normalisers, shared: SharedState) -> Remarks:
        """Run the update on a made-up batch, and see where each of its terms leads."""
        observations = sample_inputs(sample, normalisers)
        generator = torch.Generator().manual_seed(0)
        noise = torch.randn(cls.draws + 1, len(observations), sample.spec.controls, generator=generator)
        ones = torch.ones(len(observations))
        batch = Batch(observations, noise[-1].tanh(), -ones, config.gamma * ones, observations.roll(1, 0), noise[:-1])
        targets = {name: shared.networks.get(name + _TARGET) for name in shared.optimizers}
        return audit_reach(lambda **probes: cls.update(config, batch, **probes), shared.networks, targets)

    @classmethod
    def memory(cls, config: SoftOptions, spec: TaskSpec, model: Model) -> Memory:
        critic = cls.make_networks(config, spec)["critic"].weight_bytes()
        # The critic, its target and its two statistics; and perhaps the actor's target.
        others = 4 * critic + model.weight_bytes()
        return Memory(
            other_weights=others, replay=config.replay_size * bytes_per_step(spec), replay_steps=config.replay_size
        )


def target_entropy(config: SoftOptions, controls: int) -> float:
    return -controls if config.target_entropy is None else config.target_entropy


def _add(counts: Counts, more: Counts) -> None:
    for name, count in more.items():
        counts[name] = counts.get(name, 0) + count
