"""The defaults that `--help` shows: those of the task, recipe and algorithm that are named with it."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.config import ATARI_RECIPE, SETTINGS, Config, parse_settings, recipe_settings
from a3c.config.defaults import recipe_for
from a3c.errors import BadInput
from envs import TaskError

_MAKE_THE_TASK = ("env", "env_kwargs", "wrappers", "atari_pipeline", "observation_keys")
_PICK_THE_DEFAULTS = ("recipe", "recipe_version", "algorithm")


def defaults_for(beneath: Mapping[str, Any], flags: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the value that each setting has without its flag, and a sentence that says whose defaults those are.

    `beneath` holds what lies between the recipe and the flags: the command's own defaults, and the `--config` file.
    """
    beneath, flags = parse_settings(beneath)[0], parse_settings(flags)[0]
    named = beneath | flags
    config = Config(**{name: named[name] for name in (*_MAKE_THE_TASK, *_PICK_THE_DEFAULTS) if name in named})
    subject, recipe = config.env, config.recipe
    if recipe == "auto":
        try:
            recipe = _recipe_of_task(config)
        except (BadInput, TaskError) as error:
            subject, recipe = f"Atari, since {config.env} could not be made ({error})", ATARI_RECIPE
    defaults = recipe_settings(recipe, config.family, config.recipe_version)
    defaults |= {name: SETTINGS[name].default for name in _PICK_THE_DEFAULTS}
    source = (
        f"The defaults, in brackets, are those for {subject}: the recipe {recipe}, with {config.algorithm}. "
        "Name another --env, --recipe or --algorithm with --help to see its defaults."
    )
    return defaults | beneath, source


def _recipe_of_task(config: Config) -> str:
    """Make the task, since only its spaces tell which recipe it gets."""
    from a3c.tasks.making import make_task

    with contextlib.redirect_stdout(sys.stderr):  # what the task prints is no help
        task = make_task(config, np.random.default_rng(0))
        task.close()
    return recipe_for(task.spec)


def shown(name: str, value: Any) -> str:
    """Write a setting's value as one would type it."""
    if value is None:
        return SETTINGS[name].metadata["none"]
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int):
        return f"{value // 10**6}M" if value and value % 10**6 == 0 else f"{value:,}"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    return str(value or "none")
