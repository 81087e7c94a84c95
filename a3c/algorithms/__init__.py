"""Pure maths on time-first arrays. Nothing here knows of processes or engines."""

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.algorithm import Loss
from a3c.algorithms.impala import vtrace
from a3c.algorithms.rollout import Rollout

__all__ = ["ActorCritic", "Loss", "Rollout", "vtrace"]
