"""The name of each algorithm, and where its trainer is. All else about it is declared by that trainer."""

import functools
from typing import TYPE_CHECKING

from a3c.config.values import choice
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
}
parse_name = choice(*TRAINERS)


@functools.cache
def trainer_for(algorithm: str) -> "type[Trainer]":
    """Import a trainer only now, since it loads torch."""
    return import_named(TRAINERS[algorithm])


def readers_of(setting: str) -> list[str]:
    """Return the algorithms that declare this setting."""
    return [name for name in TRAINERS if setting in trainer_for(name).settings]
