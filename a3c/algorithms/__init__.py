"""Pure maths on time-first arrays. Nothing here knows of processes or engines."""

from a3c.algorithms.actor_critic import ActorCritic, Loss
from a3c.algorithms.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from a3c.algorithms.returns import generalised_advantages
from a3c.algorithms.rollout import Rollout

__all__ = [
    "ActorCritic",
    "Categorical",
    "Distribution",
    "Gaussian",
    "Loss",
    "MultiCategorical",
    "Rollout",
    "generalised_advantages",
]
