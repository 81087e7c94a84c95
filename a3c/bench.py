"""Measure real training runs with 1 to N workers, beside the emulators alone. It takes train's settings too."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from a3c.arguments import Arguments
from a3c.cli.command import run_command
from a3c.config import Settings
from a3c.config.values import Seconds, parser
from a3c.errors import BadInput
from a3c.resolving import Config
from a3c.tables import table
from a3c.wording import flag

_DEFAULTS = {"env": "Pong", "eval_every": 0}
_SET_HERE = ("run_dir", "resume", "resume_if_exists", "time_limit", "target_score", "report_every")
_REPORTS = 6  # the first one ends the warm-up


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _bench(words))


def _bench(words: Sequence[str] | None) -> None:
    from a3c.cli.flags import parse_with_settings
    from a3c.supervisor.machine import cpu_name, inspect_machine

    arguments = Arguments("bench", __doc__, usage="%(prog)s [--env ID] [--workers N] [--seconds T] [--json] ...")
    arguments.add_value("--seconds", parser(Seconds), "the length of each measurement [10]", 10.0)
    arguments.add_argument("--json", action="store_true", help="print the rows as JSON")
    asked = parse_with_settings(arguments, words, _DEFAULTS)
    options = asked.options
    asked.problems.extend(f"bench sets {flag(name)} itself" for name in _SET_HERE if name in asked.flags)
    asked.problems.extend(["--seconds must be 1 or more"] if options.seconds < 1 else [])
    config = asked.config(**_DEFAULTS)
    guess = config.first_guess()
    most = min(inspect_machine().usable_cores, guess.actor_learners) if guess.workers is None else guess.workers
    if not most:
        raise BadInput("bench measures worker processes: --workers must be 1 or more")

    print(f"{config.env}, recipe {config.recipe}, on {cpu_name()}", file=sys.stderr)
    rows: list[dict[str, Any]] = []
    for workers in sorted({most, *(2**power for power in range(most.bit_length()))}):
        rows.append(_measure(Config(**vars(config), workers=workers), options))
        emulator = f"; emulator: {rows[-1]['emulator']}" if rows[-1]["emulator"] else ""
        print(f"measured with --workers {workers}; engine: {rows[-1]['engine']}{emulator}", file=sys.stderr)
    print(json.dumps(rows) if options.json else table([_cells(row, rows[0]) for row in rows], numbers_only=True))


def _measure(config: Config, options: argparse.Namespace) -> dict[str, Any]:
    from a3c.api import run
    from a3c.store.files import read_rows
    from a3c.supervisor.speed import speed_of_run

    period = options.seconds / (_REPORTS - 1)
    with tempfile.TemporaryDirectory() as folder:
        timing = {"time_limit": (_REPORTS + 0.5) * period, "report_every": period, "final_eval_limit": 0}
        config = Config(**vars(config), **timing, run_dir=folder, steps=10**12)
        # Half before and half after, since a shared machine's speed drifts.
        before = _emulators_alone(config.first_guess(), options.seconds / 2)
        run_dir = run(config, quiet=True).run_dir
        after = _emulators_alone(config.first_guess(), options.seconds / 2)
        speed = speed_of_run(run_dir)
        launch = next(read_rows(run_dir / "launches.jsonl"))
    alone = {name: (before[name] + after[name]) / 2 for name in before}
    ceiling = alone.get(launch["emulator"])
    return {
        "workers": config.workers,
        "lanes": sum(launch["lanes"]),
        "engine": launch["engine_detail"],
        "emulator": launch["emulator"],
        "steps_per_second": speed.steps_per_second,
        "emulators_alone": alone,
        "ceiling": ceiling,
        "share_of_ceiling": ceiling and speed.steps_per_second / ceiling,
        "microseconds_per_step": speed.microseconds,
    }


def _emulators_alone(config: Settings, seconds: float) -> dict[str, float]:
    """Return the steps per second of each emulator that can play the game."""
    from a3c.supervisor.speed import emulator_ceiling
    from envs.atari.emulators import choose_emulator

    if not config.protocol:
        return {}
    names = dict.fromkeys([choose_emulator(config.protocol, "auto").name, "ale"])
    return {name: emulator_ceiling(config.protocol, config.workers or 1, seconds / len(names), name) for name in names}


def _cells(row: dict[str, Any], first: dict[str, Any]) -> dict[str, str]:
    speed, alone = row["steps_per_second"], row["emulators_alone"]
    cells = {
        "workers": str(row["workers"]),
        "lanes": str(row["lanes"]),
        "steps/s": f"{speed:,.0f}",
        "speed-up": f"{speed / first['steps_per_second']:.1f}x",
    }
    cells |= {f"{name} alone": f"{steps:,.0f}" for name, steps in alone.items()}
    if alone:
        cells["over ale alone"] = f"{speed / alone['ale']:.2f}x"
    return cells | {phase: f"{time:.0f} us" for phase, time in row["microseconds_per_step"].items()}


if __name__ == "__main__":
    sys.exit(main())
