"""The trainer behind each name that `--algorithm` takes. All else about an algorithm is declared by its trainer."""

import functools
from collections.abc import Mapping
from typing import Any

from a3c.config.recipes import RECIPES, lineage
from a3c.errors import BadInput
from a3c.trainers import a3c, async_q, double_dqn, impala, lac, ppo, sac
from a3c.trainers.trainer import CentralLearnerOptions, Trainer
from a3c.user_code import Portable, load_named
from a3c.wording import canonical, nearest

TRAINERS: dict[str, type[Trainer]] = {
    "a3c": a3c.A3C,
    "ppo": ppo.PPO,
    "n-step-q": async_q.NStepQ,
    "one-step-q": async_q.OneStepQ,
    "sarsa": async_q.Sarsa,
    "double-dqn": double_dqn.DoubleDQN,
    "impala": impala.ImpalaActor,
    "sac": sac.SAC,
    "lac": lac.LAC,
}


def algorithm_name(typed: object) -> str:
    """Return the one spelling of a built-in algorithm's name, or the `module:Trainer` of a user's."""
    if ":" in str(typed):
        return str(typed).strip()
    if (name := canonical(str(typed)).replace("_", "-")) not in TRAINERS:
        raise BadInput(
            f"--algorithm must be one of {', '.join(TRAINERS)} or module:Trainer "
            f"(the nearest is {nearest(name, TRAINERS)}), not {typed!r:.80}"
        )
    return name


def trainer_for(algorithm: str, code: Mapping[str, Portable]) -> type[Trainer]:
    trainer = TRAINERS.get(algorithm) or load_named(algorithm, code)
    if not isinstance(trainer, type) or not issubclass(trainer, Trainer):
        raise BadInput(f"--algorithm {algorithm} must name a subclass of a3c.trainers.Trainer")
    least = CentralLearnerOptions if trainer.central_learner else Trainer.Options
    if not issubclass(trainer.Options, least):
        raise BadInput(f"the Options of {algorithm} must be a subclass of its parent's, or of {least.__name__}")
    return trainer


@functools.cache
def defaults_of(trainer: Any, recipe: str) -> Mapping[str, Any]:
    """Return every setting's default: as declared, then the recipe's, then those of the trainer's ancestry in turn."""
    values = {name: option.default for name, option in trainer.Options.declared.items()}
    for name in lineage(recipe):
        values |= RECIPES[name]
    tables = [vars(ancestor).get("defaults", {}) for ancestor in reversed(trainer.__mro__)]
    for table in tables:
        for name in ("all", *lineage(recipe)):
            values |= table.get(name, {})
    parsed, problems = trainer.Options.read(values)
    problems += [f"there is no setting {name}" for name in values if name not in trainer.Options.declared]
    problems += [f"there is no recipe {name}" for table in tables for name in table if name not in (*RECIPES, "all")]
    if problems:
        raise BadInput(*(f"in the defaults of {trainer.__name__}, {problem}" for problem in problems))
    return parsed
