"""Bands as a picture, with a panel for each task. Needs the `plot` extra."""

import io
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from a3c.curves.bands import Band
from a3c.curves.reading import published
from a3c.wording import as_label

_MOST_COLUMNS = 3
_PANEL_INCHES = (6.0, 3.4)
_LEGEND_LINE_INCHES = 0.2


def draw(bands: Sequence[Band], *, axis: str, method: str, with_published: bool, file_format: str) -> bytes:
    tasks = sorted({band.task for band in bands})
    columns = min(len(tasks), _MOST_COLUMNS)
    rows = math.ceil(len(tasks) / columns)
    figure = Figure(dpi=120, layout="constrained")
    looks = itertools.cycle(itertools.product(["-", "-.", ":"], range(10)))
    styles = {
        name: {"linestyle": line, "color": f"C{colour}"}
        for name, (line, colour) in zip(dict.fromkeys(band.method for band in bands), looks, strict=False)
    }
    legend: dict[str, Artist] = {}
    markers: dict[str, str] = {}
    for place, task in enumerate(tasks, start=1):
        axes = figure.add_subplot(rows, columns, place)
        in_panel = [band for band in bands if band.task == task]
        legend |= _draw_bands(axes, in_panel, styles, is_only_panel=len(tasks) == 1)
        if with_published:
            legend |= _draw_published(axes, task, max(band.x[-1] for band in in_panel), markers)
        _dress(axes, task, axis)

    labels = list(map(as_label, legend))
    legend_columns = 2 if columns == 1 else columns + 1
    lines = math.ceil(len(labels) / legend_columns) * max(label.count("\n") + 1 for label in labels)
    width, height = _PANEL_INCHES
    figure.set_size_inches(1.5 + columns * width, 0.6 + rows * height + lines * _LEGEND_LINE_INCHES)
    figure.legend(
        legend.values(), labels, loc="outside lower center", ncols=legend_columns, fontsize="small", frameon=False
    )
    figure.suptitle(method, fontsize="small", color="dimgrey")
    figure.savefig(picture := io.BytesIO(), format=file_format)
    return picture.getvalue()


def _draw_bands(
    axes: Axes, bands: Sequence[Band], styles: Mapping[str, dict[str, Any]], *, is_only_panel: bool
) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    for band in bands:
        (line,) = axes.plot(band.x, band.mean, marker="." if len(band.x) < 30 else None, **styles[band.method])
        if band.runs > 1:
            axes.fill_between(band.x, band.low, band.high, color=line.get_color(), alpha=0.2, linewidth=0)
        members = band.named_members if is_only_panel else band.members  # panels share a method's entry
        legend[f"{band.method} ({members})" if band.method else band.named_members] = line
    return legend


def _draw_published(axes: Axes, task: str, last_step: float, markers: dict[str, str]) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    for source, points in published(task).items():
        shown = points[points[:, 0] <= 2.6 * last_step]  # published runs are long, and would squeeze a short one flat
        if len(shown):
            marker = markers.setdefault(source, "os^v"[len(markers) % 4])
            (legend[source],) = axes.plot(*shown.T, "--", color="grey", marker=marker, markersize=4, linewidth=1)
    return legend


def _dress(axes: Axes, task: str, axis: str) -> None:
    axes.set(title=as_label(task), xlabel="agent steps" if axis == "steps" else axis, ylabel="score", xlim=(0, None))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
