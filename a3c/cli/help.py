"""`--help`: the usual settings first, then the chosen algorithm's, with the defaults of the task that is named."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from a3c.arguments import Arguments
from a3c.config import Settings
from a3c.errors import BadInput
from a3c.resolving import Config, read_settings
from a3c.wording import flag, typed
from envs import TaskError

_USUAL = ("env", "algorithm", "workers", "steps", "time_limit", "lr", "seed", "run_dir", "resume")
_PICK_THE_DEFAULTS = ("env", "env_kwargs", "wrappers", "atari_pipeline", "observation_keys", "recipe", "algorithm")


def show_help(arguments: Arguments, beneath: Mapping[str, Any], flags: Mapping[str, Any]) -> NoReturn:
    """`beneath` holds what lies between the defaults and the flags: the command's own values, and the file's."""
    from a3c.trainers.registry import TRAINERS

    picks = {name: value for name, value in {**beneath, **flags}.items() if name in _PICK_THE_DEFAULTS}
    record, subject = _record(Config(**read_settings(picks, {})[0], defaults=beneath.get("defaults", "")))
    defaults = record.values() | {name: Settings.declared[name].default for name in ("recipe", "algorithm")}
    defaults |= record.read(beneath)[0]
    arguments.description = (
        f"{arguments.description} In brackets are the defaults for {subject}: the recipe {record.recipe}, with "
        f"{record.algorithm}. Name another --env or --algorithm to see its own. --no-NAME turns a switch off."
    )
    titles = {name: option.group for name, option in record.declared.items()}
    own = {name: f"the options of {record.algorithm}" for name in titles if name not in Settings.declared}
    first = dict.fromkeys(_USUAL, "the usual settings") | own
    titles = first | {name: title for name, title in titles.items() if name not in first}
    groups = {title: arguments.add_argument_group(title) for title in dict.fromkeys(titles.values())}
    for name, title in ((name, title) for name, title in titles.items() if flag(name) not in arguments.flags):
        option = record.declared[name]
        about = f"{', '.join(TRAINERS)}, or module:Trainer" if name == "algorithm" else option.about
        takes: dict[str, Any] = {"action": "store_true"} if option.kind in (bool, bool | None) else {"metavar": "X"}
        about = f"{about} [{_shown(option.plain(defaults[name]))}]"
        groups[title].add_argument(flag(name), help=about.replace("%", "%%"), **takes)
    arguments.print_help()
    arguments.exit()


def _record(config: Config) -> tuple[Settings, str]:
    """Make the task if only its spaces tell which recipe it gets."""
    from a3c.tasks.making import make_task

    guess = config.first_guess()
    if len(config.possible_recipes()) == 1:
        return guess, guess.env
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),
            contextlib.closing(make_task(guess, np.random.default_rng(0))) as task,
        ):
            return config.record_for(task.spec), guess.env
    except (BadInput, TaskError) as error:
        return guess, f"Atari, since {guess.env} could not be made ({error})"


def _shown(plain: Any) -> str:
    if isinstance(plain, bool):
        return "on" if plain else "off"
    if isinstance(plain, int):
        return f"{plain // 10**6}M" if plain and plain % 10**6 == 0 else f"{plain:,}"
    return "none" if plain in ([], "{}") else typed(plain).removesuffix(".0")
