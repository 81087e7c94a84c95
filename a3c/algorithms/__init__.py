"""Pure maths on time-first arrays. Nothing here knows of processes or engines."""

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.algorithm import Algorithm, Loss
from a3c.algorithms.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from a3c.algorithms.impala import Impala, vtrace
from a3c.algorithms.q_learning import QLearning
from a3c.algorithms.returns import generalised_advantages, n_step_returns
from a3c.algorithms.rollout import Experience, Rollout
from a3c.algorithms.squashed import SquashedGaussian

__all__ = [
    "ActorCritic",
    "Algorithm",
    "Categorical",
    "Distribution",
    "Experience",
    "Gaussian",
    "Impala",
    "Loss",
    "MultiCategorical",
    "QLearning",
    "Rollout",
    "SquashedGaussian",
    "generalised_advantages",
    "n_step_returns",
    "vtrace",
]
