"""Write a run's logs, checkpoints and TensorBoard events."""

import math
import platform
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from importlib import metadata

from a3c.errors import RunFailed
from a3c.evaluation.results import Results
from a3c.processes.counters import Command, Counters
from a3c.store.checkpoint import Checkpoint, Progress
from a3c.store.config_file import to_toml
from a3c.store.files import Row, replace_file
from a3c.store.folder import VERSION, FolderLost
from a3c.store.rewind import rewind_logs, set_aside_future
from a3c.supervisor.display import Display
from a3c.supervisor.episodes import EpisodeLog
from a3c.supervisor.header import header
from a3c.supervisor.launch import Launch
from a3c.supervisor.machine import cpu_name
from a3c.supervisor.stopwatch import Stopwatch
from a3c.supervisor.updates import Updates
from a3c.supervisor.usage import Usage
from a3c.trainers.metrics import scalars_of
from a3c.trainers.schedules import Position, seconds_to_anneal
from a3c.wording import score_text

_PACKAGES = ("hogwild-a3c", "torch", "numpy", "gymnasium", "ale-py")


class Recorder:
    """Keeps `launch.progress` up to date."""

    def __init__(self, launch: Launch, counters: Counters, display: Display, stopwatch: Stopwatch) -> None:
        self._launch = launch
        self._counters = counters
        self._display = display
        self._config = launch.config
        self._folder = launch.folder
        self._progress = launch.progress
        self._before = replace(launch.progress)
        self._stopwatch = stopwatch
        self._usage = Usage()
        self.updates = Updates(launch, counters)
        self._episodes = EpisodeLog(launch.folder, launch.progress, launch.config.log_every_episode)
        self._ticked: float | None = None
        self._reported = replace(launch.progress)
        self._reported_totals = counters.totals()
        self._unreported: list[Row] = []  # the evaluations since the last row of progress
        self._saved_steps = launch.progress.steps
        self._failed_saves = 0
        self._unsaved_best: Checkpoint | None = None
        self.best = launch.resumed.best if launch.resumed else None  # the evaluation of best.pt
        self._lost: RunFailed | None = None
        self._seconds_to_anneal = seconds_to_anneal(launch.config, launch.progress.seconds)
        counters.commands[Command.LARGEST_SHARE] = launch.progress.largest_share
        self.tick()

    def begin(self) -> None:
        launch, config, folder = self._launch, self._config, self._folder
        settings = to_toml(config)
        folder.events.begin(self._progress.steps, settings)
        folder.log("launches", _launch_row(launch))
        notes = []
        try:
            with folder.writing():
                if launch.resumed and launch.resumed.goes_back:
                    aside = set_aside_future(folder.files, self._progress, with_best=launch.resumed.abandons_best)
                    notes.append(f"note: going back; all that came later is kept in {folder.path / aside}")
                if not launch.resumed or launch.resumed.goes_back:  # first, so that any run's folder can be resumed
                    launch.capture().write(folder.files / "latest.pt")
                rewind_logs(folder.files, self._progress)
                replace_file(folder.files / "config.toml", settings.encode())
            folder.flush()
        except OSError as error:
            raise RunFailed(_cannot_write(error)) from None
        for line in (*header(launch), *notes):
            self._display.say(line)
        for warning in launch.warnings:
            self._display.warn(warning)

    def start_clock(self) -> None:
        self._reported.cpu_seconds = self._before.cpu_seconds + self._usage.cpu_seconds()
        self._ticked = self._stopwatch.read()
        self._display.update(self._progress)

    def stop_clock(self) -> None:
        self.tick()
        self._ticked = None

    def tick(self) -> None:
        self._progress.steps = self._before.steps + self._counters.total("steps")
        if self._ticked is not None:
            now = self._stopwatch.read()
            self._progress.seconds += now - self._ticked
            self._ticked = now
            self._display.update(self._progress)
        progress = self._progress
        time_share = self._counters.commands[Command.TIME_SHARE] = progress.seconds / self._seconds_to_anneal
        progress.share = Position(progress.steps, time_share).share(self._config)
        progress.largest_share = max(progress.largest_share, progress.share)

    def episode(self, row: Row, info: Mapping[str, float]) -> None:
        self._episodes.add(row, info)

    def evaluation(self, snapshot: Checkpoint, results: Results, device: str, seed: int) -> None:
        steps, scores = snapshot.progress.steps, results.scores
        mean = sum(scores) / len(scores)
        row: Row = {"steps": steps, "mean": mean, "scores": scores, "device": device, "seed": seed} | results.details()
        if self._config.protocol:
            row["emulator"] = self._config.eval_emulator
        if self._launch.goes_by_cost or (self._config.trainer.minimises_cost and results.cost is not None):
            row |= {"cost": results.cost or 0.0, "ranked_by": "cost"}
        self._folder.log("evals", row)
        self._folder.events.scalars(steps, _evaluation_scalars(row))
        self._unreported.append(row)
        gain = _gain(row, over=self.best)
        line = f"evaluation at {steps:,} steps: {score_text(mean)} over {len(scores)} episodes{results.remarks()}"
        self._display.say(f"{line}, the best" if gain > 0 and not results.cut_short else line)
        if gain >= 0 and self.best and "ranked_by" in row and "cost" not in self.best:
            self._attempt(partial(self._folder.copy, "best.pt", f"step-{self.best['steps']}.pt"))
        if gain >= 0:
            self.best, self._unsaved_best = row, replace(snapshot, evaluation=row)
        if gain >= 0 or steps > self._saved_steps:  # latest.pt is never behind a score, so a resume keeps them all
            self.save()

    def report(self, *, restarts: int, stopped: str | None = None, unscored: bool = False) -> Row:
        """Log a row of progress, and return it. `unscored` says that the last evaluation did not finish."""
        progress, totals = self._measured(), self._counters.totals()
        seconds = progress.seconds - self._reported.seconds
        sums = self._counters.growth(totals, self._reported_totals)
        scalars = scalars_of(self._launch.metrics, sums) | self._episodes.take_scalars()
        if seconds > 0 and sums["steps"]:
            scalars["speed/steps_per_second"] = sums["steps"] / seconds
        scalars["system/restarts"] = restarts
        if progress.score is not None:
            scalars["episode_score/training"] = progress.score
        if seconds > 0 and not stopped:
            scalars["system/cpu_cores_busy"] = (progress.cpu_seconds - self._reported.cpu_seconds) / seconds
            scalars["system/memory_mib"] = self._usage.memory_mib()
        self._reported, self._reported_totals = replace(progress), totals
        evaluations, self._unreported = self._unreported, []
        shown = scalars | (_evaluation_scalars(evaluations[-1]) if evaluations else {})

        row: Row = {
            "steps": progress.steps,
            "frames": progress.steps * self._launch.sample.spec.frame_skip,
            "seconds": round(progress.seconds, 3),
            "cpu_seconds": round(progress.cpu_seconds, 2),
            "episodes": progress.episodes,
            "score": progress.score,
            "evaluations": evaluations,
            "scalars": {tag: float(f"{value:.5g}") for tag, value in shown.items() if math.isfinite(value)},
        }
        if stopped:
            row["stopped"] = stopped
        if unscored:
            row["unscored"] = True
        self._folder.log("progress", row)
        self._folder.events.scalars(progress.steps, scalars)
        if not stopped:
            self._display.update(progress, scalars)
            self._attempt(self._folder.flush)  # a failure is reported by the next `save`
        return row

    def save(self, *, keep: bool = False, last: bool = False) -> None:
        """Write the logs and the checkpoints. A full disk may clear, so it ends the run only if it lasts."""
        self._measured()
        self._episodes.end_row()
        self.updates.note()
        folder, checkpoint = self._folder, self._launch.capture()
        errors = [self._attempt(folder.flush), self._attempt(lambda: folder.save(checkpoint, "latest.pt"))]
        if not errors[-1]:
            self._saved_steps = checkpoint.progress.steps
        if best := self._unsaved_best:
            errors.append(self._attempt(lambda: folder.save(best, "best.pt")))
            self._unsaved_best = best if errors[-1] else None
        if keep:
            errors.append(self._attempt(lambda: folder.save(checkpoint, f"step-{checkpoint.progress.steps}.pt")))

        error = next(filter(None, errors), None)
        self._failed_saves = self._failed_saves + 1 if error else 0
        if error:
            problem = f"{error}; latest.pt is intact, at step {self._saved_steps:,}"
            if last or self._failed_saves > self._config.max_restarts:
                raise RunFailed(problem)
            self._display.warn(f"{problem}, and the next checkpoint will try again")

    def _measured(self) -> Progress:
        self.tick()
        self._progress.cpu_seconds = self._before.cpu_seconds + self._usage.cpu_seconds()
        return self._progress

    def _attempt(self, write: Callable[[], None]) -> str | None:
        try:
            write()
        except FolderLost as error:
            raise self._rescue(error) from None
        except OSError as error:
            return _cannot_write(error)
        return None

    def _rescue(self, lost: FolderLost) -> RunFailed:
        """Save the run in a new folder, the first time that its own is found to be gone."""
        if not self._lost:
            try:
                refuge = self._folder.rescue(self._launch.capture())
                self._lost = RunFailed(f"{_cannot_write(lost)}; to go on, use --resume {refuge}")
            except OSError as error:
                self._lost = RunFailed(f"{_cannot_write(lost)}, and {_cannot_write(error)}")
        return self._lost


def _evaluation_scalars(evaluation: Row) -> dict[str, float]:
    if evaluation.get("cut_short"):  # which would put a false drop or leap at the curve's end
        return {}
    scalars = {"episode_score/evaluation": evaluation["mean"]}
    scalars |= {"episode_cost/evaluation": evaluation["cost"]} if "cost" in evaluation else {}
    return scalars | {f"evaluation_info/{key}": mean for key, mean in evaluation.get("info", {}).items()}


def _gain(evaluation: Row, *, over: Row | None) -> float:
    """How much better an evaluation is. One that was cut short compares with none, and stands only for want of any."""
    if over is None or over.get("cut_short"):
        return math.inf
    if evaluation.get("cut_short"):
        return -math.inf
    if evaluation.get("ranked_by") != "cost":
        return evaluation["mean"] - over["mean"]
    if "cost" in over:
        return over["cost"] - evaluation["cost"]
    # An earlier release recorded no cost. Its score stands in only where that is the negated cost.
    score_is_cost = math.isclose(evaluation["mean"], -evaluation["cost"], rel_tol=1e-5)
    return evaluation["mean"] - over["mean"] if score_is_cost else math.inf


def _cannot_write(error: OSError) -> str:
    return f"cannot write {error.filename}: {error.strerror}"


def _launch_row(launch: Launch) -> Row:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        versions[package] = next((found.version for found in metadata.distributions(name=package)), "unknown")
    return {
        "format": VERSION,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "steps": launch.progress.steps,
        "command": shlex.join(sys.orig_argv),
        "versions": versions,
        "cpu": cpu_name(),
        "engine": launch.engine,
        "engine_detail": launch.engine_line,
        "emulator": launch.emulator and launch.emulator.name,
        "emulator_detail": launch.emulator and launch.emulator.reason,
        "lanes": launch.plan.lanes,
        "task": launch.sample.name or launch.config.env,
        "registration": launch.sample.registration,
        "model": type(launch.shared.model.saved()).__name__,
        "pipeline": launch.sample.spec.pipeline,
        "protocol": asdict(launch.config.protocol) if launch.config.protocol else None,
    }
