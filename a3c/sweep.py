"""Run many trials: seeds, grids and log-uniform draws over any setting. It takes train's settings too."""

import argparse
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.arguments import Arguments
from a3c.cli.command import run_command, writing
from a3c.config.settings import FOLDER_SETTINGS
from a3c.config.values import PathName, parser
from a3c.errors import BadInput
from a3c.processes.signals import StopRequest
from a3c.store.files import hold_lock

if TYPE_CHECKING:
    from a3c.trials.design import Design
    from a3c.trials.running import Place

_USAGE = "%(prog)s [--seeds N] [--grid NAME=A,B] [--log-uniform NAME=LOW:HIGH --draws N] [--SETTING X ...]"
_EPILOG = "--workers is each trial's."


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _sweep(*_parse(words)))


def _parse(words: Sequence[str] | None) -> tuple[argparse.Namespace, dict[str, Any]]:
    from a3c.cli.flags import parse_with_settings
    from a3c.trials.design import DEFAULTS, varied_name

    arguments = Arguments("sweep", __doc__, usage=_USAGE, epilog=_EPILOG)
    arguments.add_value("--seeds", parser(int, "[1, 10000]"), "trials of each point [1]", metavar="N")
    several: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    arguments.add_argument("--grid", metavar="NAME=A,B", help="try each of these values", **several)
    arguments.add_argument("--log-uniform", metavar="NAME=LOW:HIGH", help="draw from this range", **several)
    arguments.add_value("--draws", parser(int, "[1, 10000]"), "how many to draw [10]", metavar="N")
    arguments.add_value("--run-dir", parser(PathName), "the sweep's folder [a new one under runs/]", metavar="DIR")
    arguments.add_value("--resume", parser(PathName), "go on with the sweep in this folder", metavar="DIR")
    arguments.add_value("--ray", parser(str), "run the trials on this Ray cluster", metavar="ADDRESS")
    arguments.add_argument("--print-commands", action="store_true", help="print a resumable command per trial")
    arguments.add_argument("--report", action="store_true", help="with --resume: only report on what is there")
    options, from_file, flags, problems = parse_with_settings(arguments, words, DEFAULTS)
    for name in ("run_dir", "resume", "ray"):
        setattr(options, name, getattr(options, name) or from_file.get(name))
    problems += ["--draws needs --log-uniform"] if options.draws and not options.log_uniform else []
    problems += ["--report needs --resume DIR"] if options.report and not options.resume else []
    if problems:
        raise BadInput(*problems)
    # What is varied overrides the file, as a flag does. So does the need for a last evaluation.
    overridden = [*map(varied_name, options.grid + options.log_uniform), *(n for n in DEFAULTS if not from_file.get(n))]
    given = {name: value for name, value in from_file.items() if name not in overridden} | flags
    return options, {name: value for name, value in given.items() if name not in FOLDER_SETTINGS}


def _sweep(options: argparse.Namespace, given: dict[str, Any]) -> int:
    from a3c.supervisor.machine import inspect_machine
    from a3c.trials.process import train_command
    from a3c.trials.report import Report
    from a3c.trials.running import run_trials

    address, runs_here = options.ray, not (options.print_commands or options.report)
    folder, design, is_new = _design(options, given)
    nodes = [inspect_machine().usable_cores]
    if address and runs_here:
        from a3c.cluster.connection import connect

        nodes = connect(address)
    if design.settings.get("workers", "auto") == "auto":  # once, so that all trials agree, on any machine
        workers = min(max(sum(nodes) // len(design.trials), 1), max(nodes), 16)
        design = replace(design, settings=design.settings | {"workers": workers})
    places = _places(max(design.settings["workers"], 1), nodes, bool(address)) if runs_here else []

    stop = StopRequest()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("a")
        if is_new:
            design.write(folder)
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    if options.print_commands:
        for trial in design.trials:
            print(shlex.join(train_command(folder.absolute() / trial.name, design.flags(trial))))
        return 0
    with lock, writing(folder):
        if runs_here:
            hold_lock(lock, f"another process is running the sweep in {folder}; --report shows how far it is")
            run_trials(folder, design, places, stop)
        report = Report(folder, design)
        print(report.text, flush=True)  # first, in case the disk is full
        report.write()
    if not report.is_complete:
        again = [sys.executable, "-m", "a3c.sweep", "--resume", str(folder), *(["--ray", address] if address else [])]
        print(f"to go on: {shlex.join(again)}", file=sys.stderr)
    return 128 + stop.signal if stop.signal else int(not report.is_complete and runs_here)


def _design(options: argparse.Namespace, given: dict[str, Any]) -> tuple[Path, "Design", bool]:
    """Return the sweep's folder and design, and whether that is new. The same command again is no new sweep."""
    from a3c.trials.design import FILE, Design, make_design
    from a3c.trials.report import FILES

    resume, run_dir = options.resume, options.run_dir
    if resume and not (given or options.grid or options.log_uniform or options.seeds):
        return Path(resume), Design.read(Path(resume)), False
    draws = options.draws or (10 if options.log_uniform else 1)
    design = make_design(given, grids=options.grid, ranges=options.log_uniform, draws=draws, seeds=options.seeds or 1)
    _check_tasks(design)
    folder = Path(resume or run_dir or time.strftime("runs/sweep-%Y%m%d-%H%M%S"))
    if not resume and not (folder / FILE).exists():
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise BadInput(f"the sweep's report would overwrite {folder / taken[0]}: choose another --run-dir")
        return folder, design, True
    saved = Design.read(folder)
    if not saved.plans_the_same(replace(design, settings={"workers": saved.settings["workers"]} | design.settings)):
        raise BadInput(f"{folder} holds another sweep: go on with just --resume {folder}, or choose another --run-dir")
    return folder, saved, False


def _check_tasks(design: "Design") -> None:
    from envs.atari.names import is_unknown, unknown_id_message

    tasks = {(design.settings | trial.varied).get("env", "Breakout") for trial in design.trials}
    if problems := [unknown_id_message(task) for task in sorted(tasks) if is_unknown(task)]:
        raise BadInput(*problems)


def _places(cores_each: int, nodes: list[int], on_ray: bool) -> list["Place"]:
    from a3c.supervisor.machine import inspect_machine
    from a3c.trials.process import TrialProcess

    if not (count := sum(cores // cores_each for cores in nodes)):
        raise BadInput(
            f"a trial needs {cores_each} cores on one machine, and the most is {max(nodes)}: lower --workers"
        )
    if on_ray:
        from a3c.cluster.trials import RayTrial

        return [partial(RayTrial, cpus=cores_each)] * count
    cores = inspect_machine().cores
    if len(cores) > nodes[0]:  # under a quota the cores are not ours, and others' sweeps would take the same ones
        return [partial(TrialProcess, cpus=None)] * count
    shares = (cores[place * cores_each : (place + 1) * cores_each] for place in range(count))
    return [partial(TrialProcess, cpus=[cpu for core in share for cpu in core]) for share in shares]


if __name__ == "__main__":
    sys.exit(main())
