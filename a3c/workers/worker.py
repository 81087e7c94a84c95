"""A worker runs one trainer, a step at a time, and reports what it has played."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from a3c.config import Settings
from a3c.guard import force_single_thread, verify_single_thread
from a3c.models.normalisers import Moments, Normalisers
from a3c.processes.counters import Command
from a3c.processes.role import Link
from a3c.rollouts.collector import Report
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.store.replays import load_replay, save_replay
from a3c.tasks.making import make_lanes
from a3c.trainers import Context, Counts, SharedState
from a3c.workers.clock import SharedClock
from envs import TaskSpec
from envs.lanes import Lanes


@dataclass(frozen=True, kw_only=True)
class WorkerJob:
    config: Settings
    shared: SharedState
    normalisers: Normalisers
    engine: str
    emulator: str
    rank: int
    lanes: tuple[int, ...]  # the environments, rows or games of every worker
    spec: TaskSpec | None = None  # as the first try found it
    cpus: tuple[int, ...] = ()  # to pin it to
    first_step: int  # the run's count when this launch began
    attempt: int = 0
    trace_file: Path | None = None
    folder: Path | None = None  # where its replay is kept between launches

    def start(self, link: Link) -> "Worker":
        return Worker(self, link)


class Worker:
    """The process's side of training: it makes the lanes and the trainer, and passes on counts, episodes and moments.

    What is learnt, and how, is the trainer's business alone.
    """

    def __init__(self, job: WorkerJob, link: Link) -> None:
        self._link = link
        self._job = job
        config = job.config
        if job.cpus:  # first, so that its memory comes from that core's NUMA node
            os.sched_setaffinity(0, job.cpus)
        # A resumed or restarted worker must not replay the games of its predecessor.
        rng = stream(config.seed, Stream.WORKER, job.rank, job.attempt, job.first_step)
        seed_global_streams(rng)
        lanes = make_lanes(config, rng.spawn(job.lanes[job.rank]), job.emulator, link.beat, spec=job.spec)
        try:
            self._start_trainer(job, lanes, rng)
        except BaseException:
            lanes.close()
            raise

    def _start_trainer(self, job: WorkerJob, lanes: Lanes, rng: np.random.Generator) -> None:
        config, link = job.config, self._link
        force_single_thread()  # again, since the task may have loaded libraries or changed their settings
        verify_single_thread()
        torch.set_flush_denormal(True)  # decaying statistics reach the denormals, which are very slow
        np.seterr(invalid="ignore", over="ignore")  # the learner finds these, and says where they came from
        if not all(tensor.is_shared() for tensor in (*job.shared.tensors(), *job.normalisers.buffers())):
            raise RuntimeError("the weights or the optimiser's statistics are not in shared memory")

        traces = config.trace_updates and not job.first_step and not job.attempt
        self._clock = SharedClock(link.counters, job.first_step)
        self._context = Context(
            config=config,
            spec=lanes.spec,
            shared=job.shared,
            clock=self._clock,
            engine_kind=job.engine,
            lanes=lanes,
            normalisers=job.normalisers,
            rng=rng,
            rank=job.rank,
            lane_counts=tuple(count * lanes.spec.seats for count in job.lanes),
            beat=link.beat,
            trace_file=job.trace_file if traces else None,
        )
        self._trainer = config.trainer(self._context)
        if job.first_step or job.attempt:
            self._load_replay()
        if config.workers != 0:  # autograd would start CUDA's driver; a task that uses it has done so by now
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._has_idled = True
        self._reports = 0
        self._unsent: dict[str, Moments] = {}

    def advance(self) -> bool:
        """Take one step of the trainer, if the run wants one. Return whether there was anything to do."""
        counters = self._link.counters
        if not counters.commands[Command.TRAIN] or self._clock.steps() >= self._context.config.steps:
            self._has_idled = True
            return False
        if self._has_idled:  # otherwise the last update has just refreshed the copies
            for engine in self._context.engines:
                engine.pull()
            self._has_idled = False

        updates_before = self._clock.updates()
        self._trainer.follow_schedules()
        counts = self._trainer.step()
        if counts is None:
            return False
        counters.add(self._link.row, _with_lag(counts, missed=self._clock.updates() - updates_before))
        for collector in self._context.collectors:
            self._pass_on(collector.take_report())
        return True

    def close(self) -> None:
        if self._context.tracer:
            self._context.tracer.close()
        try:
            self._save_replay()
        finally:
            self._context.lanes.close()

    def _load_replay(self) -> None:
        context = self._context
        if context.replay and self._job.folder:
            try:
                load_replay(context.replay, self._job.folder, context.rank, context.lane_counts)
            except (OSError, ValueError, EOFError) as error:
                self._link.send({"kind": "warning", "text": f"a worker's saved replay cannot be read: {error}"})

    def _save_replay(self) -> None:
        context = self._context
        if context.replay and self._job.folder:
            try:
                save_replay(context.replay, self._job.folder, context.rank, len(context.lane_counts))
            except OSError as error:
                self._link.send({"kind": "warning", "text": f"a worker's replay was not saved: {error}"})

    def _pass_on(self, report: Report) -> None:
        self._link.counters.add(self._link.row, report.counts)
        if report.episodes:
            episodes = [(score if math.isfinite(score) else None, *rest) for score, *rest in report.episodes]
            self._link.send({"kind": "episodes", "steps": self._clock.steps(), "episodes": episodes})
        for name, more in report.moments:
            self._unsent[name] = self._unsent[name].merge(more) if name in self._unsent else more

        # Moments go often at first, while the statistics move fast; then seldom, and more so for large observations.
        self._reports += 1
        period = max(16, self._context.spec.shape[-1] // 16)
        if self._unsent and (self._reports.bit_count() == 1 or self._reports % period == 0):
            moments = {name: unsent.plain() for name, unsent in self._unsent.items()}
            self._link.send({"kind": "moments", "moments": moments})
            self._unsent = {}


def _with_lag(counts: Counts, missed: int) -> Counts:
    """An update's lag is the updates between its copy of the weights and itself: other workers', and earlier lanes'."""
    updates = counts.get("updates", 0)
    return {"lag": updates * (missed + (updates - 1) / 2), **counts}
