"""Atari scores on the scale that papers use, and the published ones. scores/sources.csv credits each column."""

import csv
import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# Aitchison et al. 2022 (arXiv 2210.02019) fitted these to predict the median over all 57 games.
ATARI_5 = {"battle_zone": 0.3820, "name_this_game": 0.3108, "phoenix": 0.1241, "qbert": 0.0805, "double_dunk": 0.0679}
HUMAN_STARTS = "human starts"  # the protocol in which each game takes over from a recorded human's play


class Published(NamedTuple):
    agent: str
    protocol: str
    scores: dict[str, float]  # by game


def suites() -> dict[str, list[str]]:
    """The ids of each well-known set of games. Atari-5's come first, since they estimate the median of all."""
    ids = [game.title().replace("_", "") for game in {**ATARI_5, **_column("human")}]
    return {"atari-5": ids[: len(ATARI_5)], "atari-57": ids}


def has_baselines(game: str) -> bool:
    return game in _column("human")


def human_normalised(game: str, score: float, *, human_starts: bool = False) -> float:
    """Random play is 0, and a human tester 100, both from the same kind of start as the score."""
    starts = f", {HUMAN_STARTS}" if human_starts else ""
    random, human = _column(f"random{starts}")[game], _column(f"human{starts}")[game]
    # From human starts, random play beats the tester at Video Pinball. More must still be better.
    return 100 * (score - random) / abs(human - random)


def atari_5(normalised: Mapping[str, float]) -> float | None:
    """Take each game's human-normalised score. Return None unless all five games are there."""
    if not ATARI_5.keys() <= normalised.keys():
        return None
    return 10 ** sum(weight * math.log10(1 + max(normalised[game], 0)) for game, weight in ATARI_5.items()) - 1


def published() -> list[Published]:
    agents = (row for row in _table("sources") if not row["column"].startswith(("random", "human")))
    return [Published(row["column"], row["protocol"], _column(row["column"])) for row in agents]


def _column(name: str) -> dict[str, float]:
    return {row["game"]: float(row[name]) for row in _table("games") if row[name]}


@functools.cache
def _table(name: str) -> list[dict[str, str]]:
    with (Path(__file__).parent / "scores" / f"{name}.csv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))
