"""The config's settings as command-line flags."""

import argparse
import contextlib
from dataclasses import MISSING
from typing import Any

from a3c.cli import REPEATABLE, Arguments
from a3c.config import ATARI_RECIPE, SETTINGS, Config, flag, parse_settings, recipe_settings
from a3c.config_file import read_settings
from a3c.errors import BadInput
from a3c.values import path
from envs.atari.names import is_unknown, unknown_id_message
from envs.task import TaskError


def add_settings(arguments: Arguments) -> None:
    arguments.add_value("--config", path, "a TOML file of settings; flags override it", metavar="FILE")
    defaults = recipe_settings(ATARI_RECIPE) | {"recipe": "auto"}
    for name, setting in SETTINGS.items():
        default = (
            setting.metadata["none"]
            if defaults[name] is None
            else str(defaults[name] if defaults[name] not in ((), {}) else "none")
        )
        options: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS}
        about = f"{setting.metadata['help']} [{default}]"
        if setting.type in (bool, bool | None):
            arguments.add_argument(flag(name), nargs="?", const=True, metavar="BOOL", help=about, **options)
            arguments.add_argument(flag(f"no_{name}"), action="store_false", help=argparse.SUPPRESS, **options)
        else:
            options |= {"action": "append"} if name in REPEATABLE else {}
            arguments.add_argument(flag(name), metavar="X", help=about, **options)


def given_settings(known: argparse.Namespace, problems: list[str], *, combine: bool = True) -> dict[str, Any]:
    """Return the file's settings under the flags', parsed. Raise one BadInput for everything that is wrong."""
    flags = {name: value for name, value in vars(known).items() if name in SETTINGS}
    try:
        from_file = read_settings(known.config) if known.config else {}
    except BadInput as error:
        raise BadInput(*problems, *error.problems, *parse_settings(flags)[1]) from None
    from_recipe = {name for name, setting in SETTINGS.items() if setting.default is MISSING}
    if from_recipe <= from_file.keys() and flags.get("recipe", from_file["recipe"]).lower() != from_file["recipe"]:
        problems.append(f"--recipe would be ignored: {known.config} overrides all that a recipe sets")
    given, unparsed = parse_settings(from_file | flags)
    if not combine or given.get("resume") or given.get("resume_if_exists"):  # the rest depends on other settings
        problems += unparsed
    else:
        try:
            config = Config(**from_file | flags)
            problems += filter(None, map(config.why_unused, flags))
        except BadInput as error:
            problems += error.problems
    with contextlib.suppress(TaskError):  # which the config has reported
        if problems and is_unknown(env := given.get("env", Config.env)):  # on its own, the launch reports it
            problems.append(unknown_id_message(env))
    if problems:
        raise BadInput(*problems)
    return given
