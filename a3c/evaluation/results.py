"""What an evaluation's games came to."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from a3c.wording import score_text
from envs.infos import Means


class Game(NamedTuple):
    score: float
    cost: float | None  # the sum of info["cost"], if any step had one
    length: int
    finished: bool  # whether it came to its own end, as opposed to being cut
    info: dict[str, float]  # the numbers that the task reported at its last step


@dataclass(frozen=True)
class Results:
    games: list[Game]
    cut_short: bool = False  # whether time ran out, so that some games are unfinished or missing

    @property
    def scores(self) -> list[float]:
        return [game.score for game in self.games]

    @property
    def cost(self) -> float | None:
        """The mean of the games' costs, if the task reports any and all are finite."""
        costs = [game.cost for game in self.games if game.cost is not None]
        return sum(costs) / len(self.games) if costs and math.isfinite(sum(costs)) else None

    @property
    def unfinished(self) -> int:
        return sum(not game.finished for game in self.games)

    @property
    def info(self) -> dict[str, float]:
        """The mean of each number that the task reported at the games' ends."""
        means = Means()
        for game in self.games:
            means.add(game.info)
        return means.take()

    def details(self) -> dict[str, Any]:
        """Return all that there is to record beside the scores."""
        details: dict[str, Any] = {"lengths": [game.length for game in self.games]}
        details |= {} if self.cost is None else {"cost": self.cost}
        details |= {"info": self.info} if self.info else {}
        details |= {"unfinished": self.unfinished, "cut_at": self._longest} if self.unfinished else {}
        return details | ({"cut_short": True} if self.cut_short else {})

    def remarks(self) -> str:
        """Return what must follow the mean score in a sentence, so that it is not misread."""
        cost = "" if self.cost is None else f", cost {score_text(self.cost)}"
        if {"won", "drawn", "lost"} <= (info := self.info).keys():
            cost += f", {info['won']:.1%} won, {info['drawn']:.1%} drawn, {info['lost']:.1%} lost"
        return cost + (f", {self.unfinished} cut unfinished after {self._longest:,} steps" if self.unfinished else "")

    @property
    def _longest(self) -> int:
        return max(game.length for game in self.games)
