"""A sweep's scores as pictures: a row of panels for each task, and all Atari games in one. Needs the `plot` extra."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from a3c.trials.atari import Entrant
from a3c.trials.results import Outcome, grouped, results_of, summary_rows
from a3c.wording import as_label

_MOST_PIXELS = 30_000  # of the picture's height


def draw(tasks: Mapping[str, Sequence[Outcome]], drawn: Sequence[str]) -> bytes:
    labels = {as_label(outcome.method) for outcomes in tasks.values() for outcome in outcomes}
    lines = sum(label.count("\n") + 1 for label in labels)
    height = len(tasks) * max(2.5, 1.5 + 0.35 * lines)
    figure = Figure(figsize=(8 + 4 * len(drawn), height), dpi=min(100, _MOST_PIXELS / height), layout="constrained")
    panels = figure.subplots(len(tasks), 1 + len(drawn), squeeze=False)
    for (task, outcomes), (by_group, *by_draw) in zip(tasks.items(), panels, strict=True):
        _draw_groups(by_group, outcomes)
        by_group.set_title(as_label(task))
        scored = [outcome for outcome in outcomes if outcome.score is not None]
        for axes, name in zip(by_draw, drawn, strict=True):
            axes.semilogx([outcome.trial.varied[name] for outcome in scored], results_of(scored), "o")
            axes.set(xlabel=name, ylabel=f"final {outcomes[0].measure}")
    figure.suptitle("trials, and their interquartile mean with its 95% interval", fontsize="small")
    return _png(figure)


def draw_games(ours: Sequence[Entrant], theirs: Sequence[Entrant]) -> bytes:
    """A line for each game, with the sweep's methods as large dots and the published agents as small marks."""
    first = ours[0].normalised()
    games = sorted(first, key=lambda game: np.mean(first[game] or 0))
    figure = Figure(figsize=(9, 2.2 + 0.2 * len(games)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("symlog", linthresh=100)
    styles: list[dict[str, Any]]
    styles = [{"marker": "o", "zorder": 3, "color": "black" if len(ours) == 1 else None}] * len(ours)
    styles += [{"marker": marker, "markersize": 4, "alpha": 0.7} for marker, _ in zip(cycle("^v<>sDPX"), theirs)]
    for entrant, style in zip([*ours, *theirs], styles, strict=True):
        scores = entrant.normalised()
        means = [np.mean(scores[game] or np.nan) for game in games]
        axes.plot(means, games, linestyle="none", label=as_label(entrant.name), **style)
    axes.axvline(100, color="grey", linewidth=1)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="human-normalised score: linear up to a human's 100, then logarithmic", ylim=(-1, len(games)))
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def _draw_groups(axes: Axes, outcomes: Sequence[Outcome]) -> None:
    groups = grouped(outcomes, lambda outcome: outcome.group)
    summaries = summary_rows(outcomes)
    for place, row in enumerate(summaries):
        axes.plot(results_of(groups[row["group"]]), [place] * row["trials"], "o", color="C0", alpha=0.4)
        if row["low"] is not None:
            axes.plot([row["low"], row["high"]], [place + 0.2] * 2, color="black")
            axes.plot(row["iqm"], place + 0.2, "D", color="black", markersize=4)
    axes.set_yticks(range(len(summaries)), [as_label(groups[row["group"]][0].method) for row in summaries])
    axes.set(ylim=(len(summaries) - 0.4, -0.6), xlabel=f"final {outcomes[0].measure}")
