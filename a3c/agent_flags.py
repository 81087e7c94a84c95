"""The arguments of the commands that take a saved agent."""

import argparse
from typing import TYPE_CHECKING

from a3c.cli import REPEATABLE, Arguments

if TYPE_CHECKING:
    from a3c.evaluation.agent import Agent

_CHANGES = {
    "env": "play this task instead; needed again for one from a module",
    "env_kwargs": "for the environment's constructor, instead of the saved ones",
    "wrappers": "needed again if the run had any",
    "model": "needed again if the run's was module:factory",
    "max_frames": "cut games here instead",
}


def add_agent(arguments: Arguments) -> None:
    arguments.add_argument("agent", help="a run folder (its best.pt, else latest.pt), a checkpoint, pong or breakout")
    for name, about in _CHANGES.items():
        arguments.add_argument(
            "--" + name.replace("_", "-"), metavar="X", help=about, action="append" if name in REPEATABLE else "store"
        )
    arguments.add_argument("--greedy", action=argparse.BooleanOptionalAction, help="take the likeliest action")


def load_agent(options: argparse.Namespace) -> "Agent":
    from a3c.evaluation.agent import Agent

    return Agent(options.agent, **{name: value for name in _CHANGES if (value := getattr(options, name)) is not None})
