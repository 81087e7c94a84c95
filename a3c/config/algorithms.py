"""The name of each algorithm, and where its trainer is. All else about it is declared by that trainer."""

import functools
from typing import TYPE_CHECKING

from a3c.config.values import choice_or_code
from a3c.user_code import import_named

if TYPE_CHECKING:
    from a3c.trainers import Trainer

DEFAULT = "a3c"
TRAINERS = {
    "a3c": "a3c.trainers.a3c:A3C",
    "n-step-q": "a3c.trainers.async_q:NStepQ",
    "one-step-q": "a3c.trainers.async_q:OneStepQ",
    "sarsa": "a3c.trainers.async_q:Sarsa",
    "double-dqn": "a3c.trainers.double_dqn:DoubleDQN",
    "impala": "a3c.trainers.impala:ImpalaActor",
    "sac": "a3c.trainers.sac:SAC",
    "lac": "a3c.trainers.lac:LAC",
}
parse_name = choice_or_code(*TRAINERS, code="module:Trainer")


@functools.cache
def trainer_for(algorithm: str) -> "type[Trainer]":
    """Import a trainer only now, since it loads torch."""
    return import_named(TRAINERS[algorithm])


def readers_of(setting: str) -> list[str]:
    """Return the algorithms that declare this setting."""
    return [name for name in TRAINERS if setting in trainer_for(name).settings]


def family_of(trainer: "type[Trainer]") -> str:
    """Return the built-in algorithm whose defaults a user's trainer gets: that of its nearest ancestor."""
    names = {location: name for name, location in TRAINERS.items()}
    locations = (f"{ancestor.__module__}:{ancestor.__name__}" for ancestor in trainer.__mro__)
    return next((names[location] for location in locations if location in names), DEFAULT)
