"""How an agent's cost and its share of failures grow with a disturbance."""

import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from a3c.config import Settings
from a3c.config.settings import TASK_VARIANTS
from a3c.errors import BadInput
from a3c.evaluation.agent import Agent
from a3c.evaluation.results import Results
from a3c.wording import flag

Play = Callable[[Agent, Settings], Results]
_WRAPPERS = {"impulse": "Impulse", "action_noise": "ActionNoise", "observation_noise": "ObservationNoise"}


@dataclass(frozen=True)
class Disturbance:
    kind: str  # "impulse", "action_noise", "observation_noise" or "constant"
    sizes: Sequence[float]
    constant: str = ""  # the keyword of the task's constructor that takes each size
    impulse_step: int | None = None

    @property
    def label(self) -> str:
        return self.constant or self.kind.replace("_", " ")

    def applied(self, config: Settings, size: float) -> Settings:
        keywords, wrappers = dict(config.env_kwargs), list(config.wrappers)
        if self.constant:
            keywords[self.constant] = size
        else:
            step = f", step={self.impulse_step}" if self.kind == "impulse" else ""
            wrappers.append(f"envs.disturbances:{_WRAPPERS[self.kind]}({size}{step})")
        return replace(config, env_kwargs=keywords, wrappers=(*wrappers, "envs.disturbances:Tally"))


class Point(NamedTuple):
    """Means over the episodes at one size."""

    agent: str
    size: float
    cost: float  # info["cost"] if the task has it, and otherwise the negated score
    failures: float | None  # None if the task says neither when it has failed nor when it has succeeded
    terminated: float  # the share of episodes that came to a final state, good or bad
    score: float
    disturbed: float  # the share of episodes that lasted until the impulse; 1 for the other kinds


def measure(agents: Mapping[str, Agent], disturbance: Disturbance, play: Play) -> list[Point]:
    """Play the same episodes with every agent at every size."""
    for name, agent in agents.items():
        if agent.spec.game or agent.spec.vector:
            raise BadInput("disturbances go around a single environment, and not a vector environment or a game")
        if agent.spec.choices or agent.spec.outputs:
            raise BadInput(f"disturbances are for agents with Box actions, and {name} has {agent.spec}")
    _refuse_other_tasks(agents, disturbance)
    played = [
        (name, size, play(agent, disturbance.applied(agent.settings, size)))
        for name, agent in agents.items()
        for size in disturbance.sizes
    ]
    # A task may give a key only when it is true, so the whole table decides what each column goes by.
    keys = {key for _, _, results in played for key in results.info}
    has_cost = any(results.cost is not None for _, _, results in played)
    return [
        Point(
            agent=name,
            size=size,
            cost=(results.cost or 0.0) if has_cost else -statistics.fmean(results.scores),
            failures=_failures(results, keys),
            terminated=_share(results, "tally/terminated"),
            score=statistics.fmean(results.scores),
            disturbed=_share(results, "disturbed") if disturbance.kind == "impulse" else 1.0,
        )
        for name, size, results in played
    ]


def _failures(results: Results, keys: Collection[str]) -> float | None:
    """An episode that terminates may have reached its goal, so only the task can tell."""
    if "tally/failed" in keys:
        return _share(results, "tally/failed")
    return 1 - _share(results, "tally/succeeded") if "tally/succeeded" in keys else None


def _share(results: Results, key: str) -> float:
    return statistics.fmean(game.info.get(key, 0) for game in results.games)


def _refuse_other_tasks(agents: Mapping[str, Agent], disturbance: Disturbance) -> None:
    def task_of(agent: Agent) -> dict[str, Any]:
        config = disturbance.applied(agent.settings, 0) if disturbance.constant else agent.settings
        return {name: getattr(config, name) for name in ("env", *TASK_VARIANTS)}

    (first, task), *others = ((name, task_of(agent)) for name, agent in agents.items())
    for name, other in others:
        if setting := next((setting for setting in task if task[setting] != other[setting]), None):
            raise BadInput(
                f"--beside compares agents on one task, but {flag(setting)} is {task[setting]} for {first} and "
                f"{other[setting]} for {name}: name the {flag(setting)} that all should play"
            )
