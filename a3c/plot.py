"""Draw the scores of runs. Those that differ only in their seed become a mean with a band."""

import argparse
import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from a3c.cli import Arguments, check_output, run_command
from a3c.config import values
from a3c.errors import BadInput, require_extra

if TYPE_CHECKING:
    from a3c.curves.reading import Band, Run

_SMOOTHED = {"training": "mean of the last 100 training episodes", "evaluation": "mean of each evaluation"}


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _plot(_parse(words)))


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("plot", __doc__)
    arguments.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder, or a folder of them")
    arguments.add_value("--out", values.path, "a .png, .svg, .pdf or .csv [curves.png]", "curves.png", metavar="FILE")
    arguments.add_value("--x", values.choice("steps", "hours", "core-hours"), "[steps], hours or core-hours", "steps")
    arguments.add_value("--score", values.choice(*_SMOOTHED), "[training] or evaluation", "training")
    arguments.add_value("--group-by", values.several(values.text), "settings [those that differ, but the seed]")
    arguments.add_value("--smooth", values.count(1, 10**4), "average each point with the N-1 before it [1]", 1)
    arguments.add_argument("--no-published", action="store_true", help="leave out the published curves")
    return arguments.parse_strictly(words)


def _plot(options: argparse.Namespace) -> None:
    from a3c.curves.reading import combine, find_runs, published, read_run

    file = check_output(options.out, (".png", ".svg", ".pdf", ".csv"))
    found = {folder: read_run(folder, options.x, options.score) for folder in find_runs(options.runs)}
    runs, empty = [run for run in found.values() if run], ", ".join(str(f) for f, run in found.items() if not run)
    if not runs:
        raise BadInput(f"there is no {options.score} score yet in {empty}")
    if empty:
        print(f"warning: left out, with no {options.score} score yet: {empty}", file=sys.stderr)
    bands = combine(runs, _group_by(options.group_by, runs), options.smooth)
    method = _SMOOTHED[options.score] + f", averaged over {options.smooth} points" * (options.smooth > 1)
    method += "; the band spans the seeds" * any(band.runs > 1 for band in bands)
    if file.suffix.lower() == ".csv":
        _write_table(file, bands, options.x)
    else:
        require_extra("plot", "matplotlib")
        from a3c.curves.drawing import draw

        tasks = sorted({run.task for run in runs})
        comparable = len(tasks) == 1 and options.x == "steps" and not options.no_published
        draw(
            file,
            bands,
            published(tasks[0]) if comparable else {},
            title=", ".join(tasks),
            axis=options.x,
            method=method,
        )
    print(f"{file}: {'; '.join(f'{band.label}, {band.runs} seed(s)' for band in bands)}; {method}")


def _group_by(asked: Sequence[str] | None, runs: Sequence["Run"]) -> list[str]:
    from a3c.config import SETTINGS, canonical, flag, recipe_settings

    if asked is not None:
        for name in map(canonical, asked):
            if name not in SETTINGS:
                raise BadInput(f"there is no setting {name!r}; the nearest is {flag(values.nearest(name, SETTINGS))}")
        return list(map(canonical, asked))

    def differs(name: str) -> bool:
        return len({repr(run.settings.get(name)) for run in runs}) > 1

    def is_recipes(name: str, run: "Run") -> bool:
        usual = recipe_settings(run.settings["recipe"], run.settings["algorithm"])
        return name not in ("env", "recipe", "algorithm") and run.settings.get(name, usual[name]) == usual[name]

    learning = [name for name, setting in SETTINGS.items() if setting.metadata["fixed"] or name == "steps"]
    return [
        name for name in learning if name != "seed" and differs(name) and not all(is_recipes(name, r) for r in runs)
    ]


def _write_table(file: Path, bands: Sequence["Band"], axis: str) -> None:
    with file.open("w", newline="") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(["group", "seeds", axis, "mean", "min", "max"])
        for band in bands:
            for point in zip(band.x, band.mean, band.low, band.high, strict=True):
                table.writerow([band.label, band.runs, *(f"{round(number, 4):.12g}" for number in point)])


if __name__ == "__main__":
    sys.exit(main())
