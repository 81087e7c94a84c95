"""Draw the scores of runs. Those that differ only in their seed become a mean with a band."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from a3c.arguments import Arguments
from a3c.cli.command import check_output, run_command, writing
from a3c.config.values import PathName, parser
from a3c.errors import BadInput, require_extra
from a3c.store.files import replace_file
from a3c.tables import csv_bytes
from a3c.wording import canonical, flag, nearest

if TYPE_CHECKING:
    from a3c.curves.bands import Band
    from a3c.curves.reading import Run

_SMOOTHED = {"training": "mean of the last 100 training episodes", "evaluation": "mean of each evaluation"}


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _plot(_parse(words)))


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("plot", __doc__)
    arguments.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder, or a folder of them")
    arguments.add_value(
        "--out", parser(PathName), "a .png, .svg, .pdf or .csv [curves.png]", "curves.png", metavar="FILE"
    )
    arguments.add_value("--x", parser(Literal["steps", "hours", "core-hours"]), "[steps], hours or core-hours", "steps")
    arguments.add_value("--score", parser(Literal["training", "evaluation"]), "[training] or evaluation", "training")
    arguments.add_value("--group-by", parser(tuple[str, ...]), "settings [those that differ, but the seed]")
    arguments.add_value("--smooth", parser(int, "[1, 1e4]"), "average each point with the N-1 before it [1]", 1)
    arguments.add_argument("--no-published", action="store_true", help="leave out the published curves")
    return arguments.parse(words)


def _plot(options: argparse.Namespace) -> None:
    from a3c.curves.bands import combine, differing_settings

    file = check_output(options.out, (".png", ".svg", ".pdf", ".csv"))
    runs = _read_runs(options)
    group_by = differing_settings(runs, options.x) if options.group_by is None else _settings(options.group_by, runs)
    bands = combine(runs, group_by, options.smooth, _warn)
    method = _SMOOTHED[options.score] + f", averaged over {options.smooth} points" * (options.smooth > 1)
    method += "; the band spans the seeds" * any(band.runs > 1 for band in bands)
    if file.suffix.lower() == ".csv":
        content = _table(bands, options.x)
    else:
        require_extra("plot", "matplotlib")
        from a3c.curves.drawing import draw

        comparable = options.x == "steps" and not options.no_published
        content = draw(bands, axis=options.x, method=method, with_published=comparable, file_format=file.suffix[1:])
    with writing(file):
        replace_file(file, content)
    print(f"{file}: {'; '.join(f'{band.label} ({band.named_members})' for band in bands)}; {method}")


def _read_runs(options: argparse.Namespace) -> list["Run"]:
    from a3c.curves.reading import find_runs, read_run

    runs = []
    problems = []
    for folder in find_runs(options.runs):
        try:
            runs.append(read_run(folder, options.x, options.score, _warn))
        except BadInput as error:
            problems.append(str(error))
    if not runs:
        raise BadInput(*problems)
    for problem in problems:
        _warn(f"left out a run: {problem}")
    return runs


def _settings(asked: Sequence[str], runs: Sequence["Run"]) -> list[str]:
    known = {name for run in runs for name in run.settings}
    for name in map(canonical, asked):
        if name not in known:
            raise BadInput(f"there is no setting {name!r}; the nearest is {flag(nearest(name, known))}")
    return list(map(canonical, asked))


def _table(bands: Sequence["Band"], axis: str) -> bytes:
    rows = []
    for band in bands:
        for point in zip(band.x, band.mean, band.low, band.high, strict=True):
            numbers = dict(zip((axis, "mean", "min", "max"), (f"{number:.12g}" for number in point), strict=True))
            rows.append({"group": band.label, "seeds": band.runs, **numbers})
    return csv_bytes(rows)


def _warn(line: str) -> None:
    print(f"warning: {line}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
