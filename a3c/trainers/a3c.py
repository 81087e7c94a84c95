"""A3C (Mnih et al. 2016): every worker plays, takes a gradient, and updates the shared weights without a lock."""

from typing import ClassVar

from a3c.trainers.actor_critic_parts import ActorCriticOptions, ActorCriticTrainer
from a3c.trainers.context import Context
from a3c.trainers.image_recipes import ATARI, WHITENED_IMAGES
from a3c.trainers.metrics import Counts
from a3c.trainers.trainer import Defaults
from a3c.trainers.update_options import UpdateOptions

_IMAGES = {
    "update_per": "worker",
    "lr": 2e-3,  # where rewards are rare, gradients fall below RMSProp's epsilon, and the steps are shorter
    "gae_lambda": 0.7,
    "entropy_reference": 0.25,
    "final_entropy_weight": 0.002,
}
_GAMES = {
    "update_per": "worker",
    "optimizer": "adam",
    "lr": 2e-3,
    "t_max": 5,
    "gamma": 0.95,
    "value_bias": 0,
    "reward_memory": None,
    "action_floor": 0,
}
_BATCH = {"steps": "10M", "least_lanes": 256, "update_per": "worker", "t_max": 8, "lr": 2e-3, "action_floor": 0}


class A3C(ActorCriticTrainer):
    class Options(UpdateOptions, ActorCriticOptions):
        pass

    defaults: ClassVar[Defaults] = {
        "fast": ATARI | _IMAGES | {"steps": "3.5M"},
        "pixels": WHITENED_IMAGES | _IMAGES,
        "control": {
            "gamma": 0.995,  # so that a distant goal outweighs a safe way to wait
            "gae_lambda": 0.8,
            "value_bias": "auto",
            "reward_memory": 10_000,  # random play's losses would otherwise set the scale for good
            "lr": 1e-3,
            "action_floor": 0.3,
            "entropy_weight": 2e-4,  # where every step costs, advantages are a hundredth of the returns
        },
        "continuous": {
            "gamma": 0.99,  # a shorter horizon pays a body for lunging forward and falling
            "max_std": 0.8,  # noise that the bounds clip away only blurs the gradient
            "lr": 4e-4,
        },
        "batch": _BATCH | {"entropy_weight": 0.08, "final_entropy_weight": 1e-3, "entropy_steps": "150k"},
        # With one update for hundreds of rows, the value of a long horizon would take millions of steps to settle.
        "batch-continuous": {"steps": "10M", "least_lanes": 64, "t_max": 8, "lr": 2e-4},
        # A policy that keeps trying bad moves also keeps meeting them, and learns to answer more than its own habits.
        "self-play": _GAMES | {"entropy_weight": 0.25, "final_entropy_weight": 0.02},
        "team": _GAMES | {"lr": 3e-3, "entropy_weight": 0.005, "final_entropy_weight": 1e-3},
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine = context.make_engine()  # this worker's copy of the shared network
        self.collector = context.make_collector(self.engine)
        self.learner = context.make_learner(self.engine, together=self.config.update_per == "worker")

    def step(self) -> Counts:
        # Play t_max steps in every lane.
        rollout = self.collector.collect(self.algorithm)
        # Take each lane's gradient, at the weights that played it.
        gradient = self.learner.gradient(self.algorithm.loss, rollout)
        # Clip each, apply it to the shared weights, and copy those for the next rollout.
        return self.learner.apply(gradient, self.context.learning_rate())
