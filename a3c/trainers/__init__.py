"""One module per algorithm. Nothing here knows of processes. Start with a3c.py, and see trainer.py to write one."""

from a3c.config import option
from a3c.trainers.a3c import A3C
from a3c.trainers.context import Context, SharedState
from a3c.trainers.learner import Learner
from a3c.trainers.metrics import Counts, Mean, Metric
from a3c.trainers.ppo import PPO
from a3c.trainers.trainer import Memory, Trainer

__all__ = ["A3C", "PPO", "Context", "Counts", "Learner", "Mean", "Memory", "Metric", "SharedState", "Trainer", "option"]
