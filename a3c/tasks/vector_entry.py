"""Find out whether an id's `vector_entry_point` plays the same task as the id itself."""

import contextlib
from typing import Any

import numpy as np

from a3c.config import TaskSettings
from a3c.seeds import GlobalStreams, seed_global_streams
from a3c.tasks.functions import function_of
from a3c.tasks.making import build, make_vector_of_id, task_of
from a3c.tasks.sources import refuse_stages, rows_of
from a3c.tasks.stages import add_stages
from envs.atari.wrapped import Pipeline
from envs.vector_lanes import FirstRow

_LEAST_ROWS_FOR_GYMNASIUMS = 32  # with fewer, a step of its NumPy batch costs as much as the loop
_EPISODES, _MOST_STEPS = 3, 200


def check_vector_entry(config: TaskSettings, spec: Any, rows: int | None) -> tuple[bool, str]:
    """Return whether to train on it; and, if there is one that cannot be used, a notice that says why."""
    entry = getattr(spec, "vector_entry_point", None)
    if entry is None or function_of(config) or config.named_game:
        return False, ""
    if str(entry).startswith("gymnasium.") and (rows or 0) < _LEAST_ROWS_FOR_GYMNASIUMS:
        return False, ""
    try:
        obstacle = "--wrappers go around single environments" if config.wrappers else _difference(config)
    except Exception as error:  # the single environments are always there
        obstacle = str(error).splitlines()[0] if str(error) else type(error).__name__
    return not obstacle, obstacle and f"{config.env} has a vector_entry_point, which is not used: {obstacle}"


def _difference(config: TaskSettings) -> str:
    """Play the same seeds and actions on both."""
    with contextlib.closing(make_vector_of_id(config, rows=1)) as vector:
        refuse_stages(config, vector)
        row = add_stages(Pipeline(FirstRow(rows_of(config, vector)), []), config)
        with contextlib.closing((single := build(config).pipeline).env):
            if all(_episode(config, single, seed) == _episode(config, row, seed) for seed in range(_EPISODES)):
                return ""
    return "with the same seed and actions it plays another episode; to train on it anyway, pass it as env_fn"


class _Numbers:
    """Equal to others that differ only by rounding, as float32's arithmetic and float64's do."""

    def __init__(self, *values: Any) -> None:
        self._values = np.concatenate([np.ravel(value) for value in values], dtype=np.float64)

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _Numbers)
        return self._values.shape == other._values.shape and np.allclose(self._values, other._values, 1e-3, 1e-4)


def _episode(config: TaskSettings, pipeline: Pipeline, seed: int) -> list[Any]:
    rng = np.random.default_rng(seed)
    with GlobalStreams.capture():
        seed_global_streams(rng)
        task = task_of(config, pipeline, rng, training=False)
        task.reset()
        seen: list[Any] = [task.spec, task.spec.bounds, _Numbers(task.observation, task.mask)]
        for _ in range(_MOST_STEPS):
            outcome = task.step(task.spec.random_action(rng, task.mask if task.spec.masked else None))
            seen += [_Numbers(outcome, task.observation), "cost" in task.info]
            if outcome.terminated or outcome.truncated:
                break
            seen.append(_Numbers(task.mask))
    return seen
