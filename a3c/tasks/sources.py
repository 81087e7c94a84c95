"""Fit a run's settings to a vector environment or to a game of several agents."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from a3c.config import TaskSettings
from a3c.errors import BadInput
from a3c.tasks.stages import encoding_options, kept_keys
from envs.seat_lanes import SeatLanes
from envs.tables import Table, is_game, table_for
from envs.vector_lanes import VectorLanes
from envs.vector_rows import VectorRows


def is_single(env: object) -> bool:
    return isinstance(env, gymnasium.Env) and not isinstance(env, VectorEnv)


def refuse_stages(config: TaskSettings, env: object) -> None:
    """These go around a single environment, whose episodes they can see begin and end."""
    named = {
        "--frame-skip": config.frame_skip > 1,
        "--resize": config.resize,
        "--reset-options": config.reset_options,
        "--train-wrappers": config.train_wrappers,
        "--atari-pipeline on": config.atari_pipeline == "on",
        "--frame-stack": config.frame_stack > 1 and is_game(env),
    }
    kind, library = ("a game of several agents", "SuperSuit") if is_game(env) else ("a vector environment", "Gymnasium")
    if problems := [
        f"{flag} cannot apply to {kind}: wrap it yourself, as {library}'s wrappers do"
        for flag, is_named in named.items()
        if is_named
    ]:
        raise BadInput(*problems)


def rows_of(config: TaskSettings, env: VectorEnv) -> VectorRows:
    one_row = SimpleNamespace(observation_space=env.single_observation_space, action_space=env.single_action_space)
    return VectorRows(env, config.action_mask, kept_keys(one_row, config) if config.observation_keys else ())


def vector_lanes(config: TaskSettings, env: VectorEnv, rng: np.random.Generator) -> VectorLanes:
    return VectorLanes(rows_of(config, env), rng, **encoding_options(config))


def table_of(config: TaskSettings, env: Any) -> Table:
    """Return the table of a game, or of a single environment that has all its stages already."""
    table = table_for(env)
    return table_for(env, kept_keys(table, config)) if config.observation_keys and is_game(env) else table


def seat_lanes(config: TaskSettings, games: Sequence[Any], rngs: Sequence[np.random.Generator]) -> SeatLanes:
    tables = [table_of(config, game) for game in games]
    return SeatLanes(tables, rngs, config.action_mask, **encoding_options(config))
