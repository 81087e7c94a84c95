"""Asynchronous one-step Q, one-step Sarsa and n-step Q (Mnih et al. 2016), which differ only in their targets."""

from dataclasses import replace
from typing import ClassVar

from a3c.trainers.context import Context
from a3c.trainers.metrics import Counts
from a3c.trainers.q_parts import Exploration, QTrainer, TargetNetwork


class OneStepQ(QTrainer):
    rule = "one-step-q"
    bootstraps_only_at_cuts: ClassVar[bool] = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.algorithm = self.make_algorithm(context.config, context.spec)
        self.exploration = Exploration(context.config, context.lane_numbers, context.all_lanes)
        self.engine = context.make_engine()
        self.target = TargetNetwork(context)
        self.collector = context.make_collector(
            self.engine, target=self.target.engine, target_only_at_cuts=self.bootstraps_only_at_cuts
        )
        self.learner = context.make_learner(self.engine)

    def step(self) -> Counts:
        steps = self.context.clock.steps()
        self.target.follow(steps)
        epsilons = self.exploration.epsilons(steps)
        rollout = self.collector.collect(replace(self.algorithm, epsilon=epsilons))
        gradient = self.learner.gradient(self.algorithm.loss, rollout)
        counts = self.learner.apply(gradient, self.context.learning_rate())
        return counts | {"epsilon": epsilons.sum() * len(rollout.actions)}


class Sarsa(OneStepQ):
    rule = "sarsa"


class NStepQ(OneStepQ):
    rule = "n-step-q"
    bootstraps_only_at_cuts = True
