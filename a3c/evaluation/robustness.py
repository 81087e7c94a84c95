"""How an agent's cost and its share of failures grow with a disturbance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from a3c.config import Config
from a3c.errors import BadInput
from a3c.evaluation.agent import Agent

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

    def applied(self, config: Config, size: float) -> Config:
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
    cost: float
    failures: float
    score: float
    disturbed: float  # the share of episodes that lasted until the impulse; 1 for the other kinds
    reports_failures: bool  # if the task does not, an episode that terminates counts as one


def measure(name: str, agent: Agent, disturbance: Disturbance, episodes: int, **options: Any) -> Iterator[Point]:
    """Play the same episodes at every size. `options` are those of `Agent.play`."""
    if not agent.spec.controls:
        raise BadInput(f"disturbances are for agents with Box actions, and {name} has {agent.spec}")
    for size in disturbance.sizes:
        scores, info = agent.play_on(disturbance.applied(agent.config, size), episodes, **options)
        reports = info["tally/reports_failures"] > 0
        yield Point(
            agent=name,
            size=size,
            cost=info["tally/cost"],
            failures=info["tally/failed" if reports else "tally/terminated"],
            score=sum(scores) / len(scores),
            disturbed=info["disturbed"] if disturbance.kind == "impulse" else 1.0,
            reports_failures=reports,
        )
