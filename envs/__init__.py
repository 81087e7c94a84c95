"""DeepMind's Atari pipeline directly on ale-py, and one small interface over it and Gymnasium. Needs no torch."""

from envs.atari import AtariGame
from envs.atari_env import AtariEnv
from envs.atari_wrappers import ensure_pipeline
from envs.gym_task import GymTask
from envs.names import AtariProtocol, atari_protocol
from envs.task import Task, TaskError, TaskSpec

__all__ = [
    "AtariEnv",
    "AtariGame",
    "AtariProtocol",
    "GymTask",
    "Task",
    "TaskError",
    "TaskSpec",
    "atari_protocol",
    "ensure_pipeline",
]
