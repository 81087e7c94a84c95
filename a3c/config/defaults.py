"""The values of the settings that nobody named: those of today's recipes, or those that a stored run was made with.

A recipe's file lists how it differs from `deepmind`. Each `[[override]]` table in it then changes values for the
`algorithms` that it names, and a later table wins.

What users have stored keeps its behaviour through one setting, `recipe_version`, which every checkpoint, run config and
sweep records. One that lacks it is from release 0.1, which is version 1. Under an earlier version,

- a setting that existed then takes its value from that version's frozen file in recipes/released/, and
- a setting that was added since takes the `before` value of its declaration.

So to add a setting, declare it in settings.py with `before=`, and to retune a default, just edit it. Only the first
such change after a release needs more: freeze that release's defaults in a file, and raise RECIPE_VERSION.
"""

import functools
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import MISSING
from typing import TYPE_CHECKING, Any

from a3c.config import algorithms
from a3c.config.settings import RECIPE_NAMES, RECIPE_VERSION, RECIPES, SETTINGS, parse_settings
from a3c.errors import BadInput

if TYPE_CHECKING:
    from envs import TaskSpec

ATARI_RECIPE = "fast"
STAND_IN_RECIPE = "control"  # a Config shows its values while the recipe is "auto"
_BASE_RECIPE = "deepmind"
_RECORD_SHARE = 0.75


def recipe_for(task: "TaskSpec") -> str:
    """Return the recipe that "auto" stands for."""
    if task.is_image:
        return ATARI_RECIPE if task.atari and task.dtype == "uint8" else "pixels"
    return "continuous" if task.controls else "control"


def recipe_settings(recipe: str, algorithm: str = algorithms.DEFAULT, version: int = RECIPE_VERSION) -> dict[str, Any]:
    """Return every setting's value under a recipe."""
    recipes = _recipes(version)
    own = recipes.get(STAND_IN_RECIPE if recipe == "auto" else recipe)
    if own is None:
        raise BadInput(f"--recipe {recipe} is newer than --recipe-version {version}")
    if version == RECIPE_VERSION:
        values = {name: setting.default for name, setting in SETTINGS.items() if setting.default is not MISSING}
    else:
        values = _added_since(version) | _listed(recipes["declared"])
    overrides = [table for table in own.get("override", []) if algorithm in table["algorithms"]]
    for table in (recipes[_BASE_RECIPE], own, *overrides):
        values |= _listed(table)
    return values | {"recipe": recipe, "recipe_version": version, "algorithm": algorithm, **_no_keywords()}


def _no_keywords() -> dict[str, Any]:
    """A dataclass field cannot have a dict as its default."""
    return {"env_kwargs": {}, "algorithm_kwargs": {}}


def with_older_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Complete what a run stored: each setting that was added since takes the value that gives the older behaviour."""
    return _added_since(1) | dict(stored)


def is_record(names: Collection[str]) -> bool:
    """Whether these are a run's stored settings, such as a config.toml, rather than somebody's own selection.

    A record names every setting of its day, even those that it does not use, but users may have deleted a few lines.
    """
    first = _names_in(1)
    return len(first.intersection(names)) > _RECORD_SHARE * len(first)


def overrides_any_recipe(names: Collection[str]) -> bool:
    """Whether these settings leave a recipe nothing to decide, as a whole config.toml does."""
    return {"recipe", *_listed(_recipes(1)[_BASE_RECIPE])} <= set(names)


def _added_since(version: int) -> dict[str, Any]:
    """Return the `before` value of each setting that this version did not have."""
    known = _names_in(version)
    added = {name: setting.metadata["before"] for name, setting in SETTINGS.items() if name not in known}
    undeclared = [name for name, value in added.items() if value is MISSING]
    assert not undeclared, f"declare {undeclared} with `before=`: the value for the stored runs that lack it"
    return added


def _names_in(version: int) -> set[str]:
    recipes = _recipes(version)
    return {*recipes["declared"], *recipes[_BASE_RECIPE]} - {"override"}


def _listed(table: Mapping[str, Any]) -> dict[str, Any]:
    values, problems = parse_settings({key: table[key] for key in table if key not in ("override", "algorithms")})
    assert not problems, problems
    return values


@functools.cache
def _recipes(version: int) -> dict[str, Any]:
    if version == RECIPE_VERSION:
        return {name: tomllib.loads((RECIPES / f"{name}.toml").read_text("utf-8")) for name in RECIPE_NAMES}
    return tomllib.loads((RECIPES / "released" / f"version-{version}.toml").read_text("utf-8"))
