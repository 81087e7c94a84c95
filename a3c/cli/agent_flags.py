"""The arguments of the commands that take a saved agent."""

import argparse
import sys
import warnings
from typing import TYPE_CHECKING

from a3c.arguments import Arguments
from a3c.config.options import Repeated
from a3c.store.shipped import shipped_agents
from a3c.wording import flag

if TYPE_CHECKING:
    from a3c.evaluation.agent import Agent

_CHANGES = {
    "env": "play this task instead of the saved one; a task from your own module must be named again",
    "env_kwargs": "keywords for the environment's constructor, instead of the saved ones",
    "reset_options": "the options of the environment's reset, instead of the saved ones",
    "wrappers": "the run's wrappers, which must be named again because a checkpoint never runs code",
    "model": "the run's module:factory, which must be named again because a checkpoint never runs code",
    "algorithm": "the run's module:Trainer, which must be named again because a checkpoint never runs code",
    "opponent": "in a game of several agents, play against this run or checkpoint as well as against random play",
    "max_frames": "cut a game short after this many frames, instead of at the saved limit",
    "eval_emulator": "score an Atari game on ale (ale-py, the default) or on builtin, which is faster",
}


def add_agent(arguments: Arguments) -> None:
    """Add the AGENT argument, and the flags that change how it plays."""
    shipped = ", ".join(shipped_agents())
    about = f"a run's folder (its best.pt, unless that is outdated), a checkpoint file, or a shipped agent: {shipped}"
    arguments.add_argument("agent", help=about)
    group = arguments.add_argument_group("changes to the saved run")
    for name, about in _CHANGES.items():
        group.add_argument(flag(name), metavar="X", help=about, action="append")
    about = "take the likeliest action instead of sampling one [as the run was evaluated]"
    arguments.add_argument("--greedy", action=argparse.BooleanOptionalAction, help=about)


def load_agent(options: argparse.Namespace, source: str | None = None) -> "Agent":
    """Open the agent that the arguments of `add_agent` name, or another with the same changes."""
    from a3c.evaluation.agent import Agent

    changes = {name: Repeated(getattr(options, name)) for name in _CHANGES if getattr(options, name)}
    with warnings.catch_warnings(record=True) as caught:
        agent = Agent(source or options.agent, **changes)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    return agent
