"""A sweep's Atari games on the human scale, beside what has been published for the same games."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from a3c.store.files import Row
from a3c.trials.atari_scores import HUMAN_STARTS, atari_5, human_normalised, published
from a3c.trials.results import Outcome, best_first, grouped, scores_of
from a3c.trials.statistics import interquartile_mean, intervals_over_tasks, stratified_intervals

LEAST_GAMES_TO_RESAMPLE = 10
MOST_UNPUBLISHED = 0.1  # of the games; papers often leave out Defender and Surround


class Entrant(NamedTuple):
    """One of the sweep's methods, or a published agent."""

    name: str
    protocol: str
    scores: dict[str, list[float]]  # by game, one for each run
    core_hours: float | None  # of those runs; only the sweep's own have it

    def normalised(self) -> dict[str, list[float]]:
        human_starts = self.protocol == HUMAN_STARTS
        return {
            game: [human_normalised(game, score, human_starts=human_starts) for score in scores]
            for game, scores in self.scores.items()
        }


def entrants(outcomes: Iterable[Outcome]) -> tuple[list[Entrant], list[Entrant]]:
    """Return the sweep's own and the published ones, on the games that have a score so far."""
    scored = [outcome for outcome in outcomes if outcome.game and outcome.score is not None]
    games = sorted({str(outcome.game) for outcome in scored})
    ours = [
        Entrant(
            name=method,
            protocol="final weights; no-op starts" + "; sticky actions" * sticky,
            scores={game: scores_of(member for member in members if member.game == game) for game in games},
            core_hours=sum(member.progress.get("cpu_seconds", 0) for member in members) / 3600,
        )
        for (method, sticky), members in grouped(scored, lambda outcome: (outcome.method, outcome.sticky)).items()
    ]
    theirs = [
        Entrant(agent, protocol, {game: [scores[game]] if game in scores else [] for game in games}, None)
        for agent, protocol, scores in published()
    ]
    return ours, theirs if ours else []


def atari_rows(ours: Sequence[Entrant], theirs: Sequence[Entrant]) -> list[Row]:
    """A row for each entrant: the sweep's own come first."""
    # A method of the sweep's may lack a game because it failed there, and would gain by leaving it out.
    our_rows = [_across_games(entrant, may_lack=0) for entrant in ours]
    their_rows = [_across_games(entrant, may_lack=MOST_UNPUBLISHED) for entrant in theirs]
    return [*best_first(our_rows, "iqm"), *best_first(their_rows, "iqm")]


def _across_games(entrant: Entrant, may_lack: float) -> Row:
    """A row that lacks more than that share of the games has no summary: it could not be compared with the others."""
    lacking = [game for game, scores in entrant.scores.items() if not scores]
    row: Row = {"agent": entrant.name}
    row |= dict.fromkeys(
        ("median", "median_low", "median_high", "iqm", "iqm_low", "iqm_high", "atari_5", "above_human")
    )
    if len(lacking) <= may_lack * len(entrant.scores):
        runs = {game: each for game, each in entrant.normalised().items() if each}
        means = {game: float(np.mean(each)) for game, each in runs.items()}
        row["median"] = float(np.median(list(means.values())))
        row["iqm"] = float(interquartile_mean(np.concatenate(list(runs.values()))))
        row["atari_5"] = atari_5(means)
        row["above_human"] = sum(mean > 100 for mean in means.values())
        if intervals := _intervals(list(runs.values())):
            (row["median_low"], row["median_high"]), (row["iqm_low"], row["iqm_high"]) = intervals
    row["core_hours"] = entrant.core_hours
    row |= {game: float(np.mean(raw)) if raw else None for game, raw in entrant.scores.items()}
    return row | {"protocol": entrant.protocol + (f"; without {', '.join(lacking)}" if lacking else "")}


def _intervals(games: Sequence[Sequence[float]]) -> tuple[tuple[float, float], tuple[float, float]] | None:
    if all(len(runs) > 1 for runs in games):
        return stratified_intervals(games)
    if all(len(runs) == 1 for runs in games) and len(games) >= LEAST_GAMES_TO_RESAMPLE:
        return intervals_over_tasks([score for (score,) in games])
    return None
