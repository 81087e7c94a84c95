"""A sweep's scores as a picture, with a row of panels for each task. Needs the `plot` extra."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
