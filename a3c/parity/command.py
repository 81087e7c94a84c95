"""Name the first step and tensor at which two traces differ by more than rounding, and say why."""

import argparse
import contextlib
import json
import sys
from collections.abc import Sequence

from a3c.arguments import Arguments
from a3c.errors import BadInput

_EPILOG = "Exit status: 0 they agree, 1 they diverge, 2 bad input."


def main(words: Sequence[str] | None = None) -> int:
    # Not through `run_command`, which loads the environments: this must run where there is nothing but NumPy.
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return _compare(_parse(words))
    except (BadInput, MemoryError) as error:  # a traceback's status, 1, would read as a verdict
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("parity", __doc__, epilog=_EPILOG)
    arguments.add_argument("action", choices=["compare"])
    arguments.add_argument("a", metavar="A", help="a trace: a .npz whose keys are STEP/KIND/NAME")
    arguments.add_argument("b", metavar="B", help="the other side's")
    arguments.add_value("--steps", _step, "compare only up to this step", metavar="N")
    about = "the relative error that rounding explains [3e-5 for float32, 1e-9 for float64]"
    arguments.add_value("--tolerance", _tolerance, about, metavar="X")
    about = "leave out the names or keys that fit, as 'running_*' or '*/output/*'; may be repeated"
    arguments.add_value("--ignore", str, about, [], action="append", metavar="PATTERN")
    about = "pair a name in A with a name in B; may be repeated"
    arguments.add_value("--match", _two_names, about, [], action="append", metavar="NAME=NAME")
    arguments.add_argument("--json", action="store_true", help="print the result as JSON")
    return arguments.parse(words)


def _step(word: str) -> int:
    if not word.isdecimal():
        raise ValueError("a whole number")
    return int(word)


def _tolerance(word: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(word) <= 0.1:
            return float(word)
    raise ValueError("a number in (0, 0.1]")


def _two_names(word: object) -> tuple[str, str]:
    a, _, b = str(word).partition("=")
    if not a or not b:
        raise ValueError("a name in A, then =, then a name in B")
    return a, b


def _compare(options: argparse.Namespace) -> int:
    from a3c.parity.comparison import compare

    report = compare(
        options.a,
        options.b,
        steps=options.steps,
        tolerance=options.tolerance,
        ignore=options.ignore,
        match=dict(options.match),
    )
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(report.plain(), allow_nan=False) if options.json else report, flush=True)
    return int(report.diverged)
