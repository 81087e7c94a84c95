"""Asynchronous one-step Q, one-step Sarsa and n-step Q (Mnih et al. 2016), which differ only in their targets.

On Atari and on vectors, n-step Q has the ingredients of PQN (Gallici et al., arXiv 2407.04811): λ-returns, and layer
norms in place of a target network.
"""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from a3c.algorithms.q_learning import QLearning
from a3c.config import option
from a3c.trainers.context import Context
from a3c.trainers.image_recipes import ATARI
from a3c.trainers.metrics import Counts
from a3c.trainers.q_parts import Exploration, QOptions, QTrainer, TargetNetwork
from a3c.trainers.trainer import Defaults
from a3c.trainers.update_options import UpdateOptions
from envs import TaskSpec

_PQN = {
    "q_lambda": 0.8,
    "target_every": None,
    "layer_norm": True,
    "update_per": "worker",
    "optimizer": "adam",
    "t_max": 8,
    "lr": 2e-3,
    "final_epsilon": 0.05,
    "epsilon_steps": 2000,
}
_PQN_ON_ATARI = ATARI | {
    "update_per": "worker",
    "q_lambda": 0.65,
    "target_every": None,
    "lr": 1e-3,
    "final_epsilon": 0.01,
    "epsilon_steps": 5000,
}
_BATCH = {"steps": "10M", "least_lanes": 256, "update_per": "worker", "epsilon_steps": 500, "lr": 2e-3}


class OneStepQ(QTrainer):
    class Options(UpdateOptions, QOptions):
        pass

    rule = "one-step-q"
    defaults: ClassVar[Defaults] = {"batch": _BATCH | {"target_every": 5000}}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.algorithm = self.make_algorithm(self.config, context.spec)
        self.exploration = Exploration(self.config, context.lane_numbers, context.all_lanes)
        self.engine = context.make_engine()
        self.target = TargetNetwork(context) if self.config.target_every else None
        self.collector = context.make_collector(
            self.engine,
            target=self.target.engine if self.target else None,
            target_only_at_cuts=self.algorithm.bootstraps_only_at_cuts,
        )
        self.learner = context.make_learner(self.engine, together=self.config.update_per == "worker")

    def step(self) -> Counts:
        steps = self.context.clock.steps()
        if self.target:
            self.target.follow(steps)
        epsilons = self.exploration.epsilons(steps)
        rollout = self.collector.collect(replace(self.algorithm, epsilon=epsilons))
        gradient = self.learner.gradient(self.algorithm.loss, rollout)
        counts = self.learner.apply(gradient, self.context.learning_rate())
        return counts | {"epsilon": rollout.total(np.broadcast_to(epsilons, rollout.rewards.shape))}


class Sarsa(OneStepQ):
    rule = "sarsa"


class NStepQ(OneStepQ):
    class Options(OneStepQ.Options):
        q_lambda: float = option(1, "the lambda of Peng's returns; 1 gives plain n-step returns", within="[0, 1]")

    rule = "n-step-q"
    defaults: ClassVar[Defaults] = {"fast": _PQN_ON_ATARI, "control": _PQN, "batch": _BATCH}

    @classmethod
    def make_algorithm(cls, config: Any, spec: TaskSpec) -> QLearning:
        return replace(super().make_algorithm(config, spec), q_lambda=config.q_lambda)
