"""A sweep's results as text, two tables and a picture."""

import csv
import importlib.util
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from a3c.cli.tables import table
from a3c.trials.design import Design
from a3c.trials.running import final_score, why_no_score
from a3c.trials.statistics import best_tenth, bootstrap_interval, interquartile_mean

Row = dict[str, Any]


def write_report(folder: Path, design: Design) -> tuple[str, bool]:
    """Write the report's files. Return its text, and whether every trial has a score."""
    trials: list[Row] = []
    groups: dict[str, list[float]] = defaultdict(list)
    for trial in design.trials:
        score = final_score(folder / trial.name)
        note = why_no_score(folder / trial.name) if score is None else ""
        trials.append({"trial": trial.name, "seed": trial.seed, **trial.varied, "score": score, "note": note})
        label = ", ".join(f"{name} {value}" for name, value in trial.varied.items() if name not in design.drawn)
        groups[label or "all"] += [] if score is None else [score]
    trials.sort(key=lambda row: np.inf if row["score"] is None else -row["score"])
    summaries = [_summary(label, scores, len(design.trials) // len(groups)) for label, scores in groups.items()]
    summaries.sort(key=lambda row: np.inf if row["iqm"] is None else -row["iqm"])

    scores = [score for group in groups.values() for score in group]
    lines = [
        "Each score is the evaluation of a trial's final weights.",
        "",
        _table(trials),
        "",
        _table(summaries),
        "",
    ]
    lines.append(
        "iqm is the interquartile mean; low and high bound its 95% bootstrap interval, too narrowly below 10 trials."
    )
    if scores:
        best = best_tenth(scores)
        lines.append(
            f"The best {len(best)} of {len(scores)} average {np.mean(best):,.1f}. That is the A3C paper's measure "
            '("best 5 of 50"), and it is optimistic: the scores that chose them are the scores reported.'
        )
    if scores and importlib.util.find_spec("matplotlib"):
        _draw(folder / "report.png", design, trials, groups, summaries)
    elif scores:
        lines.append("There is no report.png, since the extra `plot` is not installed.")
    for name, rows in {"trials.csv": trials, "summary.csv": summaries}.items():
        with (folder / name).open("w", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    text = "\n".join(lines)
    (folder / "report.txt").write_text(text + "\n")
    return text, len(scores) == len(trials)


def _summary(label: str, scores: Sequence[float], planned: int) -> Row:
    row: Row = {"group": label, "trials": len(scores), "missing": planned - len(scores)}
    row |= dict.fromkeys(("median", "iqm", "low", "high"))
    if scores:
        row |= {"median": float(np.median(scores)), "iqm": float(interquartile_mean(np.array(scores)))}
    if len(scores) > 1:
        row["low"], row["high"] = bootstrap_interval(scores)
    return row


def _table(rows: Sequence[Row]) -> str:
    return table([{name: _shown(value) for name, value in row.items()} for row in rows])


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _draw(
    file: Path, design: Design, trials: Sequence[Row], groups: Mapping[str, list[float]], summaries: Sequence[Row]
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 + 4 * len(design.drawn), max(3, 1.5 + 0.35 * len(groups))), layout="constrained")
    by_group, *by_draw = figure.subplots(1, 1 + len(design.drawn), squeeze=False)[0]
    for place, row in enumerate(summaries):
        by_group.plot(groups[row["group"]], [place] * row["trials"], "o", color="C0", alpha=0.4)
        if row["low"] is not None:
            by_group.plot([row["low"], row["high"]], [place + 0.2] * 2, color="black")
            by_group.plot(row["iqm"], place + 0.2, "D", color="black", markersize=4)
    by_group.set_yticks(range(len(summaries)), [row["group"] for row in summaries])
    by_group.set(ylim=(len(summaries) - 0.4, -0.6), xlabel="final score")
    by_group.set_title("trials, and their interquartile mean with its 95% interval", fontsize="small")
    scored = [row for row in trials if row["score"] is not None]
    for axes, name in zip(by_draw, design.drawn, strict=True):
        axes.semilogx([row[name] for row in scored], [row["score"] for row in scored], "o")
        axes.set(xlabel=name, ylabel="final score")
    figure.savefig(file)
