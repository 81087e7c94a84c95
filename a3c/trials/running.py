"""Keep every place busy with a trial, until all have a result or have failed."""

import re
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from a3c.processes.signals import StopRequest
from a3c.store.files import Row, read_rows
from a3c.trials.design import Design, Trial
from a3c.trials.process import LOG
from a3c.wording import score_text

_TRIES = 3  # for a trial that is killed or loses its node; one that fails by itself would fail again


class Running(Protocol):
    def ask_to_stop(self) -> None: ...

    def poll(self) -> int | None: ...


Place = Callable[[Path, list[str]], Running]  # starts a trial on its own cores


def last_progress(folder: Path) -> Row:
    return next(reversed(list(read_rows(folder / "progress.jsonl"))), {})


def final_evaluation(folder: Path) -> Row | None:
    """The evaluation of a finished run's last weights, on whole games. Its best one would reward luck."""
    last = last_progress(folder)
    if last.get("stopped") not in ("steps", "time_limit", "target_score"):
        return None
    whole = (row for row in read_rows(folder / "evals.jsonl") if "mean" in row and not row.get("cut_short"))
    return next((row for row in whole if row.get("steps") == last.get("steps")), None)


def why_no_score(folder: Path) -> str:
    log = (folder / LOG).read_text(errors="replace") if (folder / LOG).exists() else ""
    errors = re.findall(r"(?m)^(?:error: |warning: (?=training goes on without|the last evaluation))(.*)", log)
    return f"failed: {errors[-1]}" if errors else "not finished"


def run_trials(folder: Path, design: Design, places: Sequence[Place], stop: StopRequest) -> None:
    waiting = deque(trial for trial in design.trials if not final_evaluation(folder / trial.name))
    _say(f"{folder}: {len(waiting)} of {len(design.trials)} trials to run, {len(places)} at a time")
    running: dict[int, tuple[Trial, Running]] = {}
    tries: Counter[str] = Counter()
    while running or (waiting and not stop.signal):
        for number, place in enumerate(places):
            if number not in running and waiting and not stop.signal:
                trial = waiting.popleft()
                running[number] = trial, place(folder / trial.name, design.flags(trial))
                tries[trial.name] += 1
        time.sleep(0.1)
        for number, (trial, process) in list(running.items()):
            if stop.signal:
                process.ask_to_stop()
            if (status := process.poll()) is None:
                continue
            del running[number]
            if evaluation := final_evaluation(folder / trial.name):
                cost = f", at a cost of {score_text(evaluation['cost'])}" if "cost" in evaluation else ""
                _say(f"{trial.name} scored {score_text(evaluation['mean'])}{cost}")
            elif status not in (0, 1, 2) and tries[trial.name] < _TRIES and not stop.signal:
                _say(f"warning: {trial.name} was killed or lost; it will go on from its last checkpoint")
                waiting.append(trial)
            elif not stop.signal:
                _say(f"warning: {trial.name} {why_no_score(folder / trial.name)} (see {folder / trial.name / LOG})")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
