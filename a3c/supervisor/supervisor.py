"""One launch of a run, from the first checkpoint to the last."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from a3c.models.normalisers import Moments
from a3c.processes.counters import Command, Counters
from a3c.processes.restarts import RestartingChild, stop_children
from a3c.processes.signals import Overdue, StopRequest
from a3c.store.checkpoint import WINDOW
from a3c.store.files import Row, read_rows
from a3c.store.replays import partial_replay_files
from a3c.supervisor.display import Display
from a3c.supervisor.health import Health
from a3c.supervisor.launch import Launch
from a3c.supervisor.recorder import Recorder
from a3c.supervisor.result import Result
from a3c.supervisor.scoring import Scoring
from a3c.supervisor.stopwatch import Stopwatch
from a3c.trainers.metrics import counter_names, gauge_names
from a3c.trainers.trainer import CentralLearnerOptions
from a3c.workers.central_learner import LearnerJob
from a3c.workers.worker import WorkerJob

POLL_SECONDS = 0.05
CLOSE_SECONDS = 20.0
SLOW_DISK = 2e7  # bytes a second
RELAY_SECONDS = 0.01  # a cluster's rollouts pass through this process


class Listener(Protocol):
    """Somebody who follows a run's rows of progress, and may end it."""

    def tell(self, row: Row) -> None: ...

    def has_had_enough(self) -> bool: ...


class Supervisor:
    """Starts a launch's children, records what they report, replaces those that fail, and decides when to stop.

    It neither plays nor learns. Of the shared state it writes only the normalisers and its commands.
    """

    def __init__(self, launch: Launch, stop: StopRequest, listener: Listener | None = None) -> None:
        config = launch.config
        workers = len(launch.plan.lanes)
        self._launch = launch
        self._stop = stop
        self._listener = listener
        self._stopwatch = Stopwatch()
        self._config = config
        self._progress = launch.progress
        self._first_step = launch.progress.steps
        self._first_second = launch.progress.seconds
        # The workers' rows come first, then the evaluator's, and then a central learner's.
        self._counters = Counters(workers + 2, counter_names(launch.metrics), gauge_names(launch.metrics))
        self._counters.commands[Command.TASK_HAS_PROCESSES] = launch.sample.starts_processes
        self._display = Display(config)
        self._recorder = Recorder(launch, self._counters, self._display, self._stopwatch)
        self._health = Health(launch, self._display.warn)

        make_child = partial(RestartingChild, config=config, counters=self._counters, in_process=launch.plan.in_process)
        self._workers = []  # with the central learner, if there is one
        for rank in range(workers):
            job_for = partial(self._worker_job, rank)
            self._workers.append(make_child(f"worker {rank}", rank, job_for, cluster=launch.cluster))
        if config.trainer.central_learner:
            self._workers.append(make_child("the learner", workers + 1, self._learner_job))
        self._scoring = Scoring(launch, self._counters, self._recorder, self._display) if config.eval_every else None
        self._children = [*self._workers, self._scoring.evaluator] if self._scoring else self._workers
        self._target_reached = self._at_target()
        self._unscored = False  # whether the last evaluation began and did not finish
        self._handlers_due = self._timer(POLL_SECONDS)

    def run(self) -> Result:
        """Train until there is a reason to stop. However it ends, a checkpoint is written and no child is left."""
        self._recorder.begin()
        stopped = "failure"
        try:
            try:
                reason = self._train()
            except Overdue:  # with no workers, the task runs in this process and may hang in it
                reason = ""
            finally:
                self._stop.acknowledge()
                self._halt_workers()
            if reason != "on_report" and not self._stop.signal:
                self._recorder.updates.require()
                self._evaluate_last()
            stopped = self._stop.signal.name if self._stop.signal else reason
        finally:
            stop_children(self._children, self._seconds_to_close(usual=0.5))
            self._report(stopped)
            self._recorder.save(last=True)
            if stopped not in ("steps", "target_score") and not self._time_is_spent():
                self._display.say(f"to go on: {self._launch.resume_command()}")
        progress, best = self._progress, self._recorder.best or {}
        return Result(
            run_dir=self._launch.folder.path,
            stopped=stopped,
            steps=progress.steps,
            seconds=progress.seconds,
            cpu_seconds=progress.cpu_seconds,
            episodes=progress.episodes,
            score=progress.score,
            best_evaluation=best.get("mean"),
            best_cost=best.get("cost"),
        )

    def _train(self) -> str:
        config, recorder = self._config, self._recorder
        for child in self._children:
            if not self._reason_to_stop():
                child.start()
        while not self._reason_to_stop() and not all(worker.ready for worker in self._workers):
            self._poll_children()
        self._stop.take_over()
        self._counters.commands[Command.TRAIN] = not self._reason_to_stop()
        recorder.start_clock()

        report_due = self._timer(config.report_every)
        save_due = self._timer(config.checkpoint_every)
        keep_due = self._timer(config.keep_every)
        while not (reason := self._reason_to_stop()):
            if report_due():
                self._report()
            keep = keep_due()
            if save_due() or keep:
                recorder.save(keep=keep)
            if self._scoring:
                self._scoring.order_if_due()
            self._poll_children()
        return reason

    def _poll_children(self) -> None:
        """Take in what the children have sent, and replace those that have failed."""
        if not self._launch.plan.in_process:
            self._stopwatch.sleep(RELAY_SECONDS if self._launch.cluster else POLL_SECONDS)
        self._take_messages()
        if self._launch.plan.in_process and self._handlers_due():
            self._stop.take_over()  # the task, which runs in this process, may have installed handlers of its own
        self._recorder.tick()
        for worker in self._workers:
            fault = worker.check()
            if fault and not self._stop.signal:  # a signal to the whole group ends the children too, which is no fault
                worker.restart(fault)
                anew = " with a new seed" if worker.row < len(self._launch.plan.lanes) else ""
                self._display.warn(f"{worker.name} {fault.cause}; restarting it{anew}\n{fault.trace}".strip())
        if self._scoring and not self._stop.signal:
            self._scoring.poll()

    def _take_messages(self) -> None:
        episodes = []
        for worker in self._workers:
            for message in worker.poll():
                if message["kind"] == "episodes":
                    episodes.append((worker.row, message))
                if message["kind"] == "warning":
                    self._display.warn(message["text"])
                if message["kind"] == "device" and not worker.restarts:
                    self._display.say(
                        f"{'learner':9} {message['batch_size']} rollouts at a time on {message['device']}"
                    )
                    if message["warning"]:
                        self._display.warn(message["warning"])
                for name, (samples, mean, variance) in message.get("moments", {}).items():
                    self._launch.normalisers.absorb(name, Moments(samples, np.array(mean), np.array(variance)))
        for rank, message in sorted(episodes, key=lambda pair: pair[1]["steps"]):
            for score, length, info in message["episodes"]:
                if not self._target_reached:  # the run ends with the episode that reaches it
                    row = {"steps": message["steps"], "worker": rank, "score": score, "length": length}
                    self._recorder.episode(row, info)
                    self._health.stagnation.add_episode(score)
                    self._target_reached = self._at_target()

    def _halt_workers(self) -> None:
        self._counters.commands[Command.TRAIN] = 0
        self._recorder.stop_clock()  # closing a task is no training
        if self._stop.signal and self._scoring and self._scoring.evaluator.child:
            self._scoring.evaluator.child.ask_to_stop()  # now, so that it closes its tasks alongside the workers
        to_save_replay = 0 if self._stop.signal else self._launch.replay_bytes / SLOW_DISK
        stop_children(self._workers, self._seconds_to_close(usual=3) + to_save_replay)
        for file in partial_replay_files(self._launch.folder.files):
            file.unlink(missing_ok=True)
            self._display.warn("a worker's replay was not saved, since it could not be written in time")
        self._take_messages()
        self._recorder.tick()
        self._display.close()

    def _seconds_to_close(self, usual: float) -> float:
        """Give a task's `close` its chance. After a signal, all must be over within ten seconds."""
        if self._launch.config.protocol:
            return usual
        return usual + 2 if self._stop.signal else CLOSE_SECONDS

    def _evaluate_last(self) -> None:
        scoring, limit = self._scoring, self._config.final_eval_limit
        if not scoring or not limit or self._stop.signal:
            return
        evaluations = read_rows(self._launch.folder.files / "evals.jsonl")
        if any(row.get("steps") == self._progress.steps and not row.get("cut_short") for row in evaluations):
            return  # an earlier launch has scored these weights
        self._unscored = True
        self._recorder.save()
        self._display.say(f"evaluating the final weights, for {limit:g} s at most")
        scoring.order_last()
        self._wait_for(scoring, limit)
        if scoring.busy and not self._stop.signal:
            scoring.cut_short()
            self._wait_for(scoring, CLOSE_SECONDS)
        self._unscored = scoring.scored_steps != self._progress.steps
        if self._unscored and not self._stop.signal:
            self._display.warn(
                "the last evaluation did not finish, so the folder opens at the final weights; "
                f"score them on whole games with: {self._launch.evaluate_command()}"
            )

    def _wait_for(self, scoring: Scoring, seconds: float) -> None:
        deadline = self._stopwatch.read() + seconds
        while scoring.busy and not self._stop.signal and self._stopwatch.read() <= deadline:
            self._poll_children()

    def _report(self, stopped: str | None = None) -> None:
        restarts = sum(child.restarts for child in self._children)
        row = self._recorder.report(restarts=restarts, stopped=stopped, unscored=self._unscored)
        if self._listener:
            self._listener.tell(row)
        self._health.check_learning(row["scalars"], self._counters.totals())
        if not self._launch.plan.oversubscribed:  # which the run's first lines have said already
            self._health.check_cores(worker.child.pid for worker in self._workers if worker.child)

    def _reason_to_stop(self) -> str:
        config = self._config
        if self._stop.signal:
            return self._stop.signal.name
        if self._target_reached:
            return "target_score"
        if self._progress.steps >= config.steps:
            return "steps"
        if config.time_limit and self._progress.seconds - self._first_second >= config.time_limit:
            return "time_limit"
        if self._time_is_spent():
            return "time_limit"
        if self._listener and self._listener.has_had_enough():
            return "on_report"
        return ""

    def _time_is_spent(self) -> bool:
        return self._progress.seconds >= (self._config.time_budget or math.inf)

    def _at_target(self) -> bool:
        target, scores = self._config.target_score, self._progress.recent_scores
        if self._launch.sample.spec.versus:  # self-play's scores say nothing, so an evaluation must reach it
            return target is not None and self._recorder.best is not None and self._recorder.best["mean"] >= target
        return target is not None and len(scores) == WINDOW and sum(scores) / WINDOW >= target

    def _timer(self, period: float | None) -> Callable[[], bool]:
        """Return a function that is true once in each `period` of training."""
        last = self._progress.seconds

        def due() -> bool:
            nonlocal last
            if period is None or self._progress.seconds - last < period:
                return False
            last = self._progress.seconds - (self._progress.seconds - last) % period
            return True

        return due

    def _worker_job(self, rank: int, attempt: int) -> WorkerJob:
        launch = self._launch
        return WorkerJob(
            config=launch.config,
            shared=launch.shared,
            normalisers=launch.normalisers,
            engine=launch.engine,
            emulator=launch.emulator.name if launch.emulator else "ale",
            rank=rank,
            lanes=launch.plan.lanes,
            spec=launch.sample.spec,
            cpus=launch.plan.pins[rank] if launch.plan.pins else (),
            first_step=self._first_step,
            attempt=attempt,
            trace_file=launch.folder.absolute / "trace.npz",
            folder=None if launch.cluster else launch.folder.files_for_children,
        )

    def _learner_job(self, attempt: int) -> LearnerJob:
        launch = self._launch
        assert isinstance(launch.config, CentralLearnerOptions)
        return LearnerJob(
            config=launch.config,
            spec=launch.sample.spec,
            shared=launch.shared,
            engine=launch.engine,
            first_step=self._first_step,
        )
