"""DeepMind's Atari pipeline on two emulators, and one small interface over it and Gymnasium. Needs no torch."""

from envs.atari.console.games import builtin_games
from envs.atari.console.states import AtariState
from envs.atari.env import AtariEnv
from envs.atari.vector_env import AtariVectorEnv
from envs.task import TaskError, TaskSpec

__all__ = ["AtariEnv", "AtariState", "AtariVectorEnv", "TaskError", "TaskSpec", "builtin_games"]
