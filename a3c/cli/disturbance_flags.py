"""The flags of `a3c.evaluate` that disturb the task, and the report that they lead to."""

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from a3c.arguments import Arguments
from a3c.cli.agent_flags import load_agent
from a3c.cli.command import check_output, writing
from a3c.config.literals import refuse_grouped_digits
from a3c.config.values import parser
from a3c.errors import BadInput, Parser, require_extra
from a3c.store.files import replace_file
from a3c.wording import flag, score_text

if TYPE_CHECKING:
    from a3c.evaluation.robustness import Disturbance, Play, Point

_GROUP = "robustness, for Box actions; SIZES are A,B,C or LOW:HIGH:COUNT, in the task's own units"
_KINDS = {
    "impulse": "add plus or minus each size to one action, halfway through the episode",
    "action_noise": "add Gaussian noise of each deviation to every action",
    "observation_noise": "add Gaussian noise of each deviation to every observation",
}
_MOST_SIZES = 200


def add_disturbances(arguments: Arguments) -> None:
    group = arguments.add_argument_group(_GROUP)
    for kind, about in _KINDS.items():
        arguments.add_value(flag(kind), _sizes("[0, 1e30]"), about, metavar="SIZES", group=group)
    about = "give each value to this keyword of the task's constructor, as in length=0.5:2:4"
    arguments.add_value("--vary", _constant, about, metavar="NAME=SIZES", group=group)
    about = "the steps that come before the impulse [half of the task's time limit]"
    arguments.add_value("--impulse-step", parser(int, "[0, 1e9]"), about, metavar="N", group=group)
    about = "measure these agents too, on the same episodes"
    group.add_argument("--beside", action="extend", nargs="+", metavar="AGENT", help=about)
    group.add_argument("--plot", metavar="FILE", help="also draw the table, as PNG, SVG or PDF")


def disturbance_in(options: argparse.Namespace) -> "Disturbance | None":
    from a3c.evaluation.robustness import Disturbance

    named = [kind for kind in (*_KINDS, "vary") if getattr(options, kind) is not None]
    if len(named) > 1:
        raise BadInput(f"{' and '.join(map(flag, named))} each make a table: give one of them at a time")
    if options.impulse_step is not None and named != ["impulse"]:
        raise BadInput("--impulse-step needs --impulse")
    if not named:
        if options.plot or options.beside:
            raise BadInput("--plot and --beside need --impulse, --action-noise, --observation-noise or --vary")
        return None
    if options.vary:
        name, sizes = options.vary
        return Disturbance("constant", sizes, constant=name)
    return Disturbance(named[0], getattr(options, named[0]), impulse_step=options.impulse_step)


def report_robustness(options: argparse.Namespace, disturbance: "Disturbance", play: "Play") -> None:
    from a3c.evaluation.robustness import measure

    if picture := options.plot and check_output(options.plot, (".png", ".svg", ".pdf")):
        require_extra("plot", "matplotlib")
    with contextlib.redirect_stdout(sys.stderr):  # what the task prints is no result
        agents = {name: load_agent(options, name) for name in (options.agent, *(options.beside or ()))}
        points = measure(agents, disturbance, play)

    if points[0].failures is None:
        print('note: the task has neither info["failed"] nor info["is_success"] to count failures by', file=sys.stderr)
    if (least := min(point.disturbed for point in points)) < 1:
        print(f"note: up to {1 - least:.0%} of the episodes ended before the impulse", file=sys.stderr)
    if options.json:
        about = {"disturbance": disturbance.label, "episodes": options.episodes, "seed": options.seed}
        print(json.dumps(about | {"rows": [point._asdict() for point in points]}))
    else:
        print(_table(points, disturbance.label))
    if picture:
        from a3c.evaluation.robustness_picture import draw

        title = f"{agents[options.agent].settings.env.rpartition(':')[2]}, {options.episodes} episodes"
        content = draw(points, title=title, axis=disturbance.label, file_format=picture.suffix[1:])
        with writing(picture):
            replace_file(picture, content)


def _table(points: Sequence["Point"], label: str) -> str:
    from a3c.tables import table

    ending = "terminated" if points[0].failures is None else "failures"
    rows = [
        {
            "agent": point.agent,
            f"{label} ": f"{point.size:g}",  # the space keeps a constant that is called "cost" apart from that column
            "cost": score_text(point.cost),
            ending: _percent(getattr(point, ending)),
            "score": score_text(point.score),
        }
        for point in points
    ]
    return table(rows, numbers_only=True)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.2g}%"


def _sizes(interval: str) -> Parser:
    number = parser(float, interval)

    def parse(value: object) -> tuple[float, ...]:
        words = str(value)
        refuse_grouped_digits(words)
        try:
            if ":" not in words and 0 < len(sizes := parser(tuple[float, ...], interval)(words)) <= _MOST_SIZES:
                return sizes
            low, high, count = words.split(":")
            first, last, gaps = number(low), number(high), parser(int, f"[2, {_MOST_SIZES}]")(count) - 1
        except ValueError:
            raise ValueError(f"numbers in {interval}, as A,B,C or as LOW:HIGH:COUNT") from None
        return tuple(float(f"{first + (last - first) * gap / gaps:.12g}") for gap in range(gaps + 1))

    return parse


def _constant(value: object) -> tuple[str, tuple[float, ...]]:
    name, equals, sizes = (part.strip() for part in str(value).partition("="))
    if not equals or not name.isidentifier():
        raise ValueError("NAME=A,B,C or NAME=LOW:HIGH:COUNT")
    numbers = _sizes("(-inf, inf)")(sizes)
    # A constructor that wants a count would refuse 3.0, and one that wants a real number takes 3.
    return name, tuple(int(number) if number.is_integer() else number for number in numbers)
