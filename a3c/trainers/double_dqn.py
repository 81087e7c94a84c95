"""Double DQN (van Hasselt et al. 2016). Each worker has its own replay, and draws a batch for each lane's rollout."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from a3c.algorithms import Rollout
from a3c.algorithms.masks import masked
from a3c.config import Config
from a3c.errors import BadInput
from a3c.models import Model
from a3c.rollouts.replay import Transitions, bytes_per_step
from a3c.rollouts.rewards import learning_rewards
from a3c.trainers.context import Context
from a3c.trainers.metrics import Counts
from a3c.trainers.q_parts import Exploration, QTrainer, TargetNetwork
from a3c.trainers.trainer import Memory
from envs import TaskSpec


class DoubleDQN(QTrainer):
    rule = "double-dqn"
    settings = (*QTrainer.settings, "replay_size", "replay_start", "batch_size")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, lanes = context.config, context.lanes.count
        self.algorithm = self.make_algorithm(config, context.spec)
        self.exploration = Exploration(config, context.lane_numbers, context.all_lanes)
        self.engine = context.make_engine()
        self.target = TargetNetwork(context)
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine)
        self.replay = context.make_replay(config.replay_size, life_loss_ends_return=config.life_loss_ends_return)
        self.least_steps = config.replay_start * lanes / context.all_lanes
        self.batch_shape = (config.batch_size, lanes)

    def step(self) -> Counts:
        steps = self.context.clock.steps()
        self.target.follow(steps)
        epsilons = self.exploration.epsilons(steps)
        played = self.collector.collect(replace(self.algorithm, epsilon=epsilons))
        counts = {"epsilon": epsilons.sum() * len(played.actions)}

        began = perf_counter()
        self.replay.store(played)
        if self.replay.steps < self.least_steps:
            return counts
        drawn = self.replay.sample(self.batch_shape, self.context.rng)
        if drawn is None:
            return counts
        batch = self._as_rollout(drawn, played.faults)
        counts["forward_seconds"] = perf_counter() - began

        gradient = self.learner.gradient(self.algorithm.loss, batch)
        return counts | self.learner.apply(gradient, self.context.learning_rate())

    def _as_rollout(self, drawn: Transitions, faults: dict[int, str]) -> Rollout:
        """The replay holds what the task gave, so that old steps are seen through the newest statistics."""
        config, normalisers = self.context.config, self.context.normalisers
        normalise = normalisers.observation_map()
        observations = normalise(drawn.observations)
        following = normalise(drawn.next_observations)
        next_values = self.algorithm.value(
            outputs=masked(self.engine.forward(following).outputs, drawn.next_masks),
            target_outputs=masked(self.target.engine.forward(following).outputs, drawn.next_masks),
            actions=drawn.actions,
        )
        return Rollout(
            observations=observations,
            outputs=self.engine.forward(observations).outputs,  # the last pass, since the gradient is of this one
            actions=drawn.actions,
            rewards=learning_rewards(config, drawn.rewards, normalisers),
            discounts=drawn.goes_on * np.float32(config.gamma),
            next_values=next_values,
            carried=np.zeros(self.batch_shape, np.float32),
            masks=drawn.masks,
            drawn_next_observations=following,
            faults=faults,
        )

    @classmethod
    def check_budget(cls, config: Config) -> None:
        if config.steps < config.replay_start:
            raise BadInput(
                f"a run of {config.steps:,} steps would make no update, since learning starts after "
                f"{config.replay_start:,}: raise --steps, or lower --replay-start"
            )

    @classmethod
    def check_model(cls, config: Config, model: Model) -> None:
        if model.state_size:
            raise BadInput("double-dqn replays single steps, so it cannot train a network with a memory; n-step-q can")

    @classmethod
    def pass_steps(cls, config: Config) -> int:
        return max(config.t_max + 1, config.batch_size)

    @classmethod
    def memory(cls, config: Config, spec: TaskSpec, model: Model) -> Memory:
        return super().memory(config, spec, model)._replace(replay=config.replay_size * bytes_per_step(spec))
