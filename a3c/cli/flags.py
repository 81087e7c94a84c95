"""The config's settings as command-line flags."""

import argparse
import contextlib
from collections.abc import Mapping
from typing import Any

from a3c.cli.arguments import Arguments
from a3c.cli.help import defaults_for, shown
from a3c.config import SETTINGS, Config, flag, parse_settings
from a3c.config.defaults import overrides_any_recipe
from a3c.config.files import read_settings
from a3c.config.values import path
from a3c.errors import BadInput
from envs.atari.names import is_unknown, unknown_id_message
from envs.task import TaskError


def add_settings(arguments: Arguments, own_defaults: Mapping[str, Any] | None = None) -> None:
    """Add `--config` and a flag for each setting. `--help` shows `own_defaults` where the command has its own."""
    arguments.add_value("--config", path, "a TOML file of settings, which the flags override", metavar="FILE")
    actions = {name: _add_setting(arguments, name) for name in SETTINGS}

    def show_defaults(known: argparse.Namespace) -> None:
        from_file = read_settings(known.config) if known.config else {}
        defaults, source = defaults_for({**(own_defaults or {}), **from_file}, _flags_in(known))
        for name, action in actions.items():
            action.help = f"{action.help} [{shown(name, defaults[name])}]".replace("%", "%%")
        arguments.description = f"{arguments.description} {source} --no-NAME turns a switch off."

    arguments.before_help = show_defaults


def _add_setting(arguments: Arguments, name: str) -> argparse.Action:
    setting = SETTINGS[name]
    options = {"dest": name, "default": argparse.SUPPRESS, "group": setting.metadata["group"]}
    about = setting.metadata["help"]
    if setting.type in (bool, bool | None):
        arguments.add_argument(flag(f"no_{name}"), action="store_false", help=argparse.SUPPRESS, **options)
        return arguments.add_argument(flag(name), nargs="?", const=True, metavar="BOOL", help=about, **options)
    action = "append" if setting.metadata["repeatable"] else "store"
    return arguments.add_argument(flag(name), action=action, metavar="X", help=about, **options)


def given_settings(known: argparse.Namespace, problems: list[str], *, combine: bool = True) -> dict[str, Any]:
    """Return the file's settings under the flags', parsed. Raise one BadInput for everything that is wrong.

    `problems` are those found so far. Without `combine`, each value is checked alone, since more settings will follow.
    """
    flags = _flags_in(known)
    try:
        from_file = read_settings(known.config) if known.config else {}
    except BadInput as error:
        raise BadInput(*problems, *error.problems, *parse_settings(flags)[1]) from None
    given, unparsed = parse_settings(from_file | flags)
    if overrides_any_recipe(from_file) and given.get("recipe") != parse_settings(from_file)[0].get("recipe"):
        problems.append(f"--recipe would be ignored: {known.config} overrides all that a recipe sets")
    if not combine or given.get("resume") or given.get("resume_if_exists"):  # the rest depends on other settings
        problems += unparsed
    else:
        try:
            config = Config(**from_file | flags)
            problems += filter(None, map(config.why_unused, flags))
        except BadInput as error:
            problems += error.problems
    if not problems:
        return given
    # The launch would report an unknown task, but it will not get that far.
    env = given.get("env", SETTINGS["env"].default)
    with contextlib.suppress(TaskError):  # which the config has reported
        if is_unknown(env):
            problems.append(unknown_id_message(env))
    raise BadInput(*problems)


def _flags_in(known: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(known).items() if name in SETTINGS}
