"""IMPALA (Espeholt et al. 2018): the workers only play, and one central learner writes the shared weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import ClassVar

import numpy as np

from a3c.algorithms import Rollout
from a3c.algorithms.impala import Impala
from a3c.config import option
from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.rollouts.channel import SLOTS, Channels, record_type
from a3c.rollouts.receiver import Receiver
from a3c.rollouts.sender import Sender
from a3c.trainers.actor_critic_parts import ActorCriticOptions, ActorCriticTrainer
from a3c.trainers.context import Context, LearnerContext, SharedState
from a3c.trainers.exploring import ExplorationSchedule
from a3c.trainers.metrics import Counts, Mean, Metric
from a3c.trainers.trainer import CentralLearnerOptions, Defaults, Memory
from envs import TaskSpec

MOST_TOO_OLD = 0.1  # the share of rollouts that may be dropped without a warning


class ImpalaLearner:
    def __init__(self, context: LearnerContext) -> None:
        config, channels = context.config, context.shared.channels
        assert channels
        self.context = context
        algorithm = config.trainer.make_algorithm(config, context.spec)
        assert isinstance(algorithm, Impala)
        self.algorithm = algorithm
        self.exploration = ExplorationSchedule(context)
        self.engine = context.make_batch_engine(config.batch_size)
        self.learner = context.make_learner(self.engine, together=True)
        self.receiver = Receiver(
            channels.values(), context.spec, batch_size=config.batch_size, max_lag=config.max_policy_lag
        )

    def step(self) -> Counts | None:
        began = perf_counter()
        updates = self.context.clock.updates()
        batch = self.receiver.receive(updates)
        counts = self.receiver.counts
        if batch is None:
            return counts if any(counts.values()) else None

        # See the actors' rollouts again through the present weights. V-trace corrects for the difference.
        outputs = self.engine.unroll(batch.observations, batch.state, batch.carried)
        rollout = Rollout(
            observations=batch.observations[:-1],
            bootstrap_observations=batch.observations[-1],
            state=batch.state,
            outputs=outputs[:-1],
            behaviour_outputs=batch.outputs,
            actions=batch.actions,
            rewards=batch.rewards,
            discounts=batch.discounts,
            next_values=outputs[1:, :, -1],
            carried=batch.carried,
            valid=None if batch.valid.all() else batch.valid,
            masks=batch.outputs[..., :-1] != -np.inf if self.context.spec.masked else None,
        )
        gradient = self.learner.gradient(self.exploration.applied(self.algorithm).loss, rollout)
        counts |= self.learner.apply(gradient, self.context.learning_rate())
        return counts | {"lag": updates - batch.versions.mean(), "update_seconds": perf_counter() - began}


class ImpalaActor(ActorCriticTrainer):
    class Options(CentralLearnerOptions, ActorCriticOptions):
        max_policy_lag: int = option(
            200, "drop a rollout that is more updates old than this", within="[0, 1e9]", free=True
        )

    defaults: ClassVar[Defaults] = {
        "deepmind": {  # the IMPALA paper's
            "steps": "50M",
            "actor_learners": 32,
            "t_max": 20,
            "lr": 6e-4,
            "rmsprop_eps": 0.01,
            "rmsprop_initial_square_avg": 1,
        },
        "fast": {"batch_size": 8, "max_grad_norm": 120},
        "pixels": {"batch_size": 8, "max_grad_norm": 120},
        "control": {"batch_size": 4, "rmsprop_eps": 0.1},
        "continuous": {"batch_size": 4},
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        **ActorCriticTrainer.metrics,
        "update/share_too_old": Mean("too_old", per="received"),
    }
    central_learner = ImpalaLearner

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.shared.channels
        self.engine = context.make_engine()
        self.collector = context.make_collector(self.engine)
        self.sender = Sender(context.shared.channels[context.rank], context.spec)
        self.version = 0  # the learner's count of updates in this actor's weights

    def step(self) -> Counts | None:
        if not self.sender.has_room():
            return None
        if self.sender.sent % self.context.config.refresh_every == 0:
            self.version = self.context.clock.updates()
            self.engine.pull()
        rollout = self.collector.collect(self.algorithm)
        self.sender.send(rollout, self.version)
        return dict(Counter(f"dropped_{source}" for source in rollout.faults.values()))

    @classmethod
    def make_algorithm(cls, config: ActorCriticOptions, spec: TaskSpec) -> Impala:
        return Impala(**vars(super().make_algorithm(config, spec)))

    @classmethod
    def check_budget(cls, config: Options) -> None:
        if config.steps < (batch := config.batch_size * config.t_max):
            raise BadInput(
                f"a run of {config.steps:,} steps would make no update, since the learner takes {batch:,} at a time: "
                "raise --steps, or lower --batch-size or --t-max"
            )

    @classmethod
    def check_task(cls, config: Options, spec: TaskSpec) -> None:
        if spec.game == "turns":
            raise BadInput("impala's actors cannot send the steps of seats that take turns: use --algorithm a3c")

    @classmethod
    def share(cls, config: Options, spec: TaskSpec, model: Model, lanes: Sequence[int]) -> SharedState:
        records = {rank: cls._record(config, spec, model, count) for rank, count in enumerate(lanes)}
        return replace(super().share(config, spec, model, lanes), channels=Channels(records))

    @classmethod
    def memory(cls, config: Options, spec: TaskSpec, model: Model) -> Memory:
        return Memory(channel=SLOTS * cls._record(config, spec, model, lanes=1).itemsize)

    @classmethod
    def warnings(cls, totals: Mapping[str, float]) -> dict[str, str]:
        if totals["too_old"] <= MOST_TOO_OLD * totals["received"]:
            return {}
        return {
            "lag": f"{totals['too_old'] / totals['received']:.0%} of the rollouts were too old to learn from; raise "
            "--batch-size or --max-policy-lag, or lower the number of lanes or --refresh-every"
        }

    @classmethod
    def _record(cls, config: Options, spec: TaskSpec, model: Model, lanes: int) -> np.dtype:
        outputs = cls.make_algorithm(config, spec).policy_size + 1
        return record_type(spec, steps=config.t_max, lanes=lanes, outputs=outputs, state_size=model.state_size)
