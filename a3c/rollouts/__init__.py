"""Collect rollouts, replay them, and carry them from IMPALA's actors to its learner."""
