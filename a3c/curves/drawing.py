"""Bands as a picture. Needs the `plot` extra."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from a3c.curves.reading import Band


def draw(
    file: Path, bands: Sequence[Band], references: Mapping[str, np.ndarray], *, title: str, axis: str, method: str
) -> None:
    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for band in bands:
        label = f"{band.label} ({band.runs} seed{'s' * (band.runs > 1)})"
        (line,) = axes.plot(band.x, band.mean, label=label, marker="." if len(band.x) < 30 else None)
        axes.fill_between(band.x, band.low, band.high, color=line.get_color(), alpha=0.2, linewidth=0)
    reach = 2.6 * max(band.x[-1] for band in bands)  # published runs are long, and would squeeze a short one flat
    for (source, points), marker in zip(references.items(), "os^v", strict=False):
        if len(shown := points[points[:, 0] <= reach]):
            axes.plot(*shown.T, "--", color="grey", marker=marker, markersize=4, linewidth=1, label=source)

    axes.set(xlabel="agent steps" if axis == "steps" else axis, ylabel="score", xlim=(0, None))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, fontsize="small", frameon=False)
    axes.set_title(method, fontsize="small", color="dimgrey")
    figure.suptitle(title)
    figure.savefig(file)
