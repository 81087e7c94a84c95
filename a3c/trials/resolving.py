"""Give a new sweep the values of all the settings that nobody named, so that no later default can change a trial."""

import functools
import json
from dataclasses import replace

from a3c.config import Config
from a3c.config.defaults import recipe_for
from a3c.errors import BadInput
from a3c.processes.isolated import call_isolated
from a3c.tasks.making import close_kept_task
from a3c.tasks.sample import seeded_sample
from a3c.trials.design import Design, Trial, unnamed_settings

_TASK_SETTINGS = ("env", "env_kwargs", "wrappers", "observation_keys", "atari_pipeline")  # these decide the recipe


def resolved(design: Design) -> Design:
    recipe_of_task = functools.cache(_recipe_of_task)
    tables, trials = {}, list[Trial]()
    for trial in design.trials:
        named = design.named(trial)
        recipe = Config(**named).recipe
        if recipe == "auto":
            recipe = recipe_of_task(json.dumps({name: named[name] for name in _TASK_SETTINGS if name in named}))
        if recipe:
            trial = replace(trial, resolved=f"{recipe} for {named.get('algorithm', Config.algorithm)}")
            tables[trial.resolved] = unnamed_settings(named, recipe)
        trials.append(trial)
    return replace(design, trials=trials, resolved=tables)


def _recipe_of_task(settings: str) -> str:
    """Return nothing for a task that cannot be made here. Its trial will say why, or can make it where it runs."""
    config = Config(**json.loads(settings))
    try:
        return call_isolated(config.env, functools.partial(_recipe, config), close_kept_task, config.hang_timeout)
    except BadInput:
        return ""


def _recipe(config: Config) -> str:
    return recipe_for(seeded_sample(config, try_second=lambda _: "it was not tried").spec)
