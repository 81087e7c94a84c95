"""DeepMind's Atari pipeline on two emulators, and one small interface over it and Gymnasium. Needs no torch."""

from envs.atari.console.games import builtin_games
from envs.atari.env import AtariEnv
from envs.atari.game import AtariGame
from envs.atari.names import AtariProtocol, atari_protocol
from envs.atari.vector_env import AtariVectorEnv
from envs.atari.wrapped import ensure_pipeline
from envs.gym_task import GymTask
from envs.task import Task, TaskError, TaskSpec

__all__ = [
    "AtariEnv",
    "AtariGame",
    "AtariProtocol",
    "AtariVectorEnv",
    "GymTask",
    "Task",
    "TaskError",
    "TaskSpec",
    "atari_protocol",
    "builtin_games",
    "ensure_pipeline",
]
