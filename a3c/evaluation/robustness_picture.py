"""Cost and failures against the size of a disturbance, as a picture. Needs the `plot` extra."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from a3c.evaluation.robustness import Point
from a3c.wording import as_label


def draw(points: Sequence[Point], *, title: str, axis: str, file_format: str) -> bytes:
    figure = Figure(figsize=(9, 3.6), dpi=120, layout="constrained")
    costs, failures = figure.subplots(1, 2)
    ending, verb = ("terminated", "terminated") if points[0].failures is None else ("failures", "failed")
    agents = list(dict.fromkeys(point.agent for point in points))
    for agent in agents:
        curve = sorted(point for point in points if point.agent == agent)
        sizes = [point.size for point in curve]
        costs.plot(sizes, [point.cost for point in curve], marker="o")
        failures.plot(sizes, [getattr(point, ending) for point in curve], marker="o")
    costs.set(ylabel="mean cost of an episode")
    failures.set(ylabel=f"episodes that {verb}", ylim=(-0.03, 1.03))
    failures.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (costs, failures):
        axes.set(xlabel=as_label(axis))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    figure.legend(costs.lines, map(as_label, agents), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(as_label(title))
    figure.savefig(picture := io.BytesIO(), format=file_format)
    return picture.getvalue()
