"""A3C (Mnih et al. 2016): every worker plays, takes a gradient, and updates the shared weights without a lock."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from a3c.algorithms import ActorCritic
from a3c.config import Config
from a3c.trainers.context import Context, LearnerContext
from a3c.trainers.metrics import Counts, ExplainedVariance, Mean, Metric
from a3c.trainers.parts import entropy_weight, make_policy
from a3c.trainers.trainer import Trainer
from envs import TaskSpec

LOSS_SETTINGS = (
    *("gae_lambda", "entropy_weight", "final_entropy_weight", "entropy_steps", "value_weight"),
    *("value_bias", "min_std", "max_std", "bounds_weight", "separate_critic"),
)


class A3C(Trainer):
    settings: ClassVar[tuple[str, ...]] = (*LOSS_SETTINGS, "update_per")
    metrics: ClassVar[Mapping[str, Metric]] = {
        "loss/policy": Mean("policy_loss", per="loss_steps"),
        "loss/value": Mean("value_loss", per="loss_steps"),
        "loss/entropy": Mean("entropy", per="loss_steps"),
        "policy/mean_value": Mean("value", per="loss_steps"),
        "policy/deviation": Mean("deviation", per="deviation_steps"),
        "loss/explained_variance": ExplainedVariance(),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.algorithm = self.make_algorithm(context.config, context.spec)
        self.engine = context.make_engine()  # this worker's copy of the shared network
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine, together=context.config.update_per == "worker")

    def step(self) -> Counts:
        algorithm = with_entropy_schedule(self.algorithm, self.context)
        # Play t_max steps in every lane.
        rollout = self.collector.collect(algorithm)
        # Take each lane's gradient, at the weights that played it.
        gradient = self.learner.gradient(algorithm.loss, rollout)
        # Clip each, apply it to the shared weights, and copy those for the next rollout.
        return self.learner.apply(gradient, self.context.learning_rate())

    @classmethod
    def make_algorithm(cls, config: Config, spec: TaskSpec) -> ActorCritic:
        return ActorCritic(
            policy=make_policy(config, spec),
            gae_lambda=config.gae_lambda,
            entropy_weight=config.entropy_weight,
            value_weight=config.value_weight,
            bounds_weight=config.bounds_weight,
        )


def with_entropy_schedule(algorithm: ActorCritic, context: LearnerContext) -> ActorCritic:
    if context.config.final_entropy_weight is None:
        return algorithm
    return replace(algorithm, entropy_weight=entropy_weight(context.config, context.clock.steps()))
