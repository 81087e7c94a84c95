"""A worker plays, learns and counts, one rollout at a time."""

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from a3c.algorithms import QLearning
from a3c.config import Config
from a3c.engines import make_engine
from a3c.guard import force_single_thread, verify_single_thread
from a3c.models import Model, Moments, Normalisers
from a3c.processes.counters import Command
from a3c.processes.role import Link
from a3c.rollouts.channel import Channel
from a3c.rollouts.collector import Actor
from a3c.rollouts.replay import Remembered, Replay
from a3c.rollouts.replayer import Replayer
from a3c.rollouts.sender import Sender
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.tasks.making import make_task
from a3c.trainers.learner import Learner
from a3c.trainers.parts import learning_rate, make_algorithm
from a3c.trainers.q_parts import Exploration, SharedTarget
from a3c.trainers.tracing import Tracer
from shared_optim import SharedOptimizer


@dataclass(frozen=True, kw_only=True)
class WorkerJob:
    config: Config
    model: Model
    normalisers: Normalisers
    optimizer: SharedOptimizer | None  # None on another machine
    target: SharedTarget | None
    engine: str
    rank: int
    lanes: tuple[int, ...]  # of every worker
    cpus: tuple[int, ...] = ()  # to pin it to
    first_step: int  # the run's count when this launch began
    attempt: int = 0
    trace_file: Path | None = None
    channel: Channel | None = None  # for IMPALA's actors, which send instead of learning

    def start(self, link: Link) -> "Worker":
        return Worker(self, link)


class Worker:
    def __init__(self, job: WorkerJob, link: Link) -> None:
        self._job, self._link = job, link
        config, lanes = job.config, job.lanes[job.rank]
        if job.cpus:  # first, so that its memory comes from that core's NUMA node
            os.sched_setaffinity(0, job.cpus)
        # A resumed or restarted worker must not replay the games of its predecessor.
        rng = stream(config.seed, Stream.WORKER, job.rank, job.attempt, job.first_step)
        seed_global_streams(rng)
        self._tasks = []
        for lane_rng in rng.spawn(lanes):
            self._tasks.append(make_task(config, lane_rng))
            link.beat()

        force_single_thread()  # again, since the task may have loaded libraries or changed their settings
        verify_single_thread()
        torch.set_flush_denormal(True)  # decaying statistics reach the denormals, which are very slow
        np.seterr(invalid="ignore", over="ignore")  # the learner finds these, and says where they came from
        state = [
            tensor for tensors in (job.optimizer.state if job.optimizer else {}).values() for tensor in tensors.values()
        ]
        if not all(tensor.is_shared() for tensor in (*job.model.parameters(), *job.normalisers.buffers(), *state)):
            raise RuntimeError("the weights or the optimiser's statistics are not in shared memory")

        self._build(rng)
        if config.workers != 0:  # autograd would start CUDA's driver; a task that uses it has done so by now
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._has_idled = True
        self._rollouts = 0
        self._unsent: dict[str, Moments] = {}

    def _build(self, rng: np.random.Generator) -> None:
        job, config, tasks = self._job, self._job.config, self._tasks
        lanes, all_lanes, first_lane = len(tasks), sum(job.lanes), sum(job.lanes[: job.rank])
        engine_of = partial(make_engine, job.engine, lanes=lanes, steps=config.tape_steps)
        self._engine = engine = engine_of(job.model, first_tile=job.rank / len(job.lanes))
        self._target_engine = target = engine_of(job.target.model) if job.target else None
        self._exploration = Exploration(config, range(first_lane, first_lane + lanes), all_lanes)
        algorithm = make_algorithm(config, tasks[0].spec)
        self._tracer = self._sender = None
        if job.channel:
            self._sender = Sender(engine, job.channel, stack=tasks[0].spec.stack, refresh_every=config.refresh_every)
            self._actor = Actor(config, tasks, self._sender, algorithm, job.normalisers, rng, beat=self._link.beat)
            return
        assert job.optimizer
        if config.trace_updates and job.trace_file and not job.first_step and not job.attempt:
            self._engine = self._tracer = engine = Tracer(engine, algorithm, job.trace_file, config.trace_updates)
        self._learner = Learner(engine, algorithm, job.optimizer, config.max_grad_norm)

        self._source: Actor | Replayer
        if config.algorithm != "double-dqn":
            self._source = self._actor = Actor(
                config, tasks, engine, algorithm, job.normalisers, rng, target, self._link.beat
            )
            return
        assert target
        replay = Replay(tasks[0].spec, lanes, config.replay_size // all_lanes, config.life_loss_ends_return)
        remembered = [Remembered(task, replay, lane) for lane, task in enumerate(tasks)]
        self._actor = Actor(config, remembered, engine, algorithm, job.normalisers, rng, beat=self._link.beat)
        self._source = Replayer(
            config,
            self._actor,
            replay,
            least_steps=config.replay_start * lanes / all_lanes,
            engine=engine,
            target=target,
            algorithm=algorithm,
            normalisers=job.normalisers,
            rng=rng,
        )

    def advance(self) -> bool:
        counters, config = self._link.counters, self._job.config
        steps = self._job.first_step + counters.total("steps")
        if not counters.commands[Command.TRAIN] or steps >= config.steps:
            self._has_idled = True
            return False
        if self._sender and not self._sender.begin(counters.total("updates")):
            return False
        tally = self._sender.take(self._actor.next()) if self._sender else self._play_and_learn(steps)
        counters.add(self._link.row, self._actor.tally | tally)

        if episodes := [(score if math.isfinite(score) else None, length) for score, length in self._actor.episodes]:
            steps = self._job.first_step + counters.total("steps")
            self._link.send({"kind": "episodes", "steps": steps, "episodes": episodes})
        self._send_moments()
        return True

    def _play_and_learn(self, steps: int) -> dict[str, float]:
        if self._has_idled:  # otherwise the last update has just refreshed the copy
            self._engine.pull()
            self._has_idled = False
        counters, tally = self._link.counters, self._prepare_q_method(steps)
        updates_at_copy = counters.total("updates")
        if batch := self._source.next():
            if self._tracer:
                self._tracer.rollout = batch
            missed = counters.total("updates") - updates_at_copy
            tally |= self._learner.take(batch, learning_rate(self._job.config, steps))
            # A lane's lag is the updates between its copy and its own: other workers', and earlier lanes'.
            tally["lag"] = tally["updates"] * (missed + (tally["updates"] - 1) / 2)
        return tally

    def _prepare_q_method(self, steps: int) -> dict[str, float]:
        if not isinstance(algorithm := self._actor.algorithm, QLearning):
            return {}
        assert self._job.target and self._target_engine
        self._job.target.follow(steps, self._target_engine)
        epsilons = self._exploration.epsilons(steps)
        self._actor.algorithm = replace(algorithm, epsilon=epsilons)
        return {"epsilon": epsilons.sum() * self._job.config.t_max}

    def _send_moments(self) -> None:
        """Often at first, while the statistics move fast; then seldom, and more so for large observations."""
        for name, more in self._actor.moments.items():
            self._unsent[name] = self._unsent[name].merge(more) if name in self._unsent else more
        self._rollouts += 1
        period = max(16, self._tasks[0].spec.shape[-1] // 16)
        if self._unsent and (self._rollouts.bit_count() == 1 or self._rollouts % period == 0):
            self._link.send({"kind": "moments", "moments": {name: m.plain() for name, m in self._unsent.items()}})
            self._unsent = {}

    def close(self) -> None:
        if self._tracer:
            self._tracer.close()
        for task in self._tasks:
            task.close()
