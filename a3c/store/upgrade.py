"""The only module that knows the past. It turns what earlier releases stored into today's format, which is 3.

Formats 1 and 2 stored the options of all algorithms, and not which settings had been named. That is told here from the
defaults of their day, which past_defaults.json holds for each recipe version, as differences from one base.

A later change that adds a setting, or gives one more effect, raises the formats and adds its step here. The samples in
tests/data fail until it has.
"""

import ast
import contextlib
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.config.recipes import defaults_key
from a3c.config.settings import MACHINE_SETTINGS

REMOVED_SETTINGS = {
    "recipe_version": "--recipe-version is gone: for an earlier release's defaults, pass one of its runs' config.toml",
    "algorithm_kwargs": "--algorithm-kwargs is gone: each field of a trainer's `Options` is a flag; see CHANGELOG.md",
}
# What the settings that were added since must be, for a run to go on as it did.
_ADDED_IN_3 = {
    "anneal_over_time": False,
    "inputs_by_name": False,
    "cut_rare_rewards": True,
    "layer_norm": False,
    "head_scale": 1.0,
    "opponent": "none",
}
_ACTOR_CRITIC = {"action_floor": 0.0, "entropy_reference": "none"}
_ASYNC_Q = {"update_per": "lane", "whiten_gradients": False}
_OPTIONS_ADDED_IN_3: dict[str, dict[str, Any]] = {
    "a3c": _ACTOR_CRITIC | {"whiten_gradients": False},
    "impala": _ACTOR_CRITIC,
    "one-step-q": _ASYNC_Q,
    "sarsa": _ASYNC_Q,
    "n-step-q": _ASYNC_Q | {"q_lambda": 1.0},
}
_FOLLOWERS = {"entropy_weight": "final_entropy_weight", "actor_learners": "least_lanes"}  # see `yields_to`
_BUILT_IN_MODELS = ("paper", "nature", "small", "mlp")
_RECORD_SHARE = 0.5  # of format 2's settings; format 1 had 70%, and users may have deleted a few lines


def checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    if content["version"] >= 3:
        return content
    settings, named, _ = _record(content["settings"])
    progress = content["progress"]
    share = min(1.0, progress["steps"] / settings["steps"])
    return content | {
        "settings": settings,
        "named": sorted(named),
        "model": {name.removeprefix("_orig_mod."): weight for name, weight in content["model"].items()},  # if compiled
        "progress": progress | {"has_learnt": progress["steps"] > 0, "share": share, "largest_share": share},
    }


def recorded(table: Mapping[str, Any]) -> tuple[dict[str, Any], set[str], str] | None:
    """As `config_file.recorded`, for settings that state no format."""
    base = _past()["base"]
    is_record = len(base.keys() & table.keys()) > _RECORD_SHARE * len(base) and not _ADDED_IN_3.keys() & table.keys()
    return _record(table) if is_record else None


def sweep(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored only what was named, and format 2 added the defaults of that day, which are known here anyway."""
    if content["format"] >= 3:
        return content
    stored = _plain(content["settings"])
    settings = _flattened(stored)
    if record := recorded(stored):  # the sweep was given a run's config.toml
        settings = {name: value for name, value in record[0].items() if name in record[1]}
    defaults: list[dict[str, Any]] = []
    trials = []
    for trial in content["trials"]:
        named = stored | _plain(trial["varied"])
        algorithm = named.get("algorithm", "a3c")
        tables = {}
        for table in _tables(named.get("recipe_version", 1)).values():
            if table["algorithm"] == (algorithm if ":" not in algorithm else "a3c"):
                # The stored table also tells whose defaults a user's trainer had.
                if resolved := content.get("resolved", {}).get(defaults_key(table["recipe"], algorithm)):
                    table = table | _before_2() | _plain(resolved)
                values = _as_it_ran(table | named)
                tables[defaults_key(table["recipe"], algorithm)] = {
                    name: values[name]
                    for name in values
                    if name not in (*settings, *trial["varied"], *MACHINE_SETTINGS)
                }
        defaults += [tables] * (tables not in defaults)
        varied = _flattened(_plain(trial["varied"]))
        trials.append(
            {"name": trial["name"], "seed": trial["seed"], "varied": varied, "defaults": defaults.index(tables)}
        )
    return {"format": 3, "settings": settings, "drawn": content["drawn"], "trials": trials, "defaults": defaults}


def _record(stored: Mapping[str, Any]) -> tuple[dict[str, Any], set[str], str]:
    stored = _plain(stored)
    usual = _defaults_behind(stored)
    values = _as_it_ran(usual | _before_2() | stored)
    named = {name for name in values if name in stored and values[name] == stored[name] != usual.get(name)}
    named |= {"recipe", "algorithm", *_flattened({"algorithm_kwargs": stored.get("algorithm_kwargs", "{}")})}
    named |= {follower for leader, follower in _FOLLOWERS.items() if leader in named and follower in values}
    algorithm = values["algorithm"] if ":" in values["algorithm"] else usual["algorithm"]
    return values, named, defaults_key(usual["recipe"], algorithm)


def _defaults_behind(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the stated recipe and algorithm, unless the values show that one of the two has been edited."""

    def differences(table: Mapping[str, Any]) -> set[str]:
        return {name for name in table.keys() - {"recipe", "algorithm"} if stored.get(name, table[name]) != table[name]}

    def rank(table: Mapping[str, Any]) -> tuple[bool, bool, int]:
        return (
            table["recipe"] != stored.get("recipe"),
            table["algorithm"] != stored.get("algorithm"),
            len(differences(table)),
        )

    tables = _tables(stored.get("recipe_version", 1)).values()
    stated, nearest = min(tables, key=rank), min(tables, key=lambda table: len(differences(table)))
    for_nearest, for_stated = differences(stated) - differences(nearest), differences(nearest) - differences(stated)
    return nearest if len(for_nearest) > 4 * len(for_stated) + 2 else stated


def _as_it_ran(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return today's settings for the same behaviour. Some values had no effect then, and would have one now."""
    options = _past()["options"]
    ours = options.get(stored["algorithm"])  # a user's trainer takes those that it declares
    others = {name for names in options.values() for name in names if ours is not None and name not in ours}
    values = _flattened({name: value for name, value in stored.items() if name not in others}) | _ADDED_IN_3
    for algorithm, added in _OPTIONS_ADDED_IN_3.items():
        if ours is None or algorithm == stored["algorithm"]:
            values = added | values
    if values["model"] not in _BUILT_IN_MODELS:
        values |= {"pixel_scale": 1.0, "subtract_background": False, "freeze_conv_biases": False}
    if values["atari_pipeline"] == "off" or "'obs_type': 'ram'" in str(values["env_kwargs"]):
        values["noop_max"] = 0
    return values


def _flattened(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a user's trainer have become settings like any other."""
    values = {name: value for name, value in stored.items() if name not in REMOVED_SETTINGS}
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        values |= _plain(ast.literal_eval(stored.get("algorithm_kwargs", "{}")))
    return values


def _plain(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Checkpoints and sweeps spell None, tuples and dicts otherwise than TOML files do."""

    def plain(name: str, value: Any) -> Any:
        if value is None:
            return _past()["none"].get(name, "none")
        return repr(value) if isinstance(value, dict) else list(value) if isinstance(value, tuple) else value

    return {name: plain(name, value) for name, value in stored.items()}


def _before_2() -> dict[str, Any]:
    """What lacks a setting that version 2 added is older than that setting."""
    return {name: _past()["base"][name] for name in _past()["added_in_2"]}


def _tables(version: object) -> dict[str, dict[str, Any]]:
    return {key: _past()["base"] | table for key, table in _past()["2" if version == 2 else "1"].items()}


@functools.cache
def _past() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("past_defaults.json").read_text())
