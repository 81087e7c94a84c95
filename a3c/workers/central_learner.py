"""The process of a trainer's central learner, which runs on the GPU if there is one."""

from dataclasses import dataclass

import torch

from a3c.guard import force_single_thread
from a3c.processes.counters import Command
from a3c.processes.role import Link
from a3c.trainers.context import LearnerContext, SharedState
from a3c.trainers.trainer import CentralLearnerOptions
from a3c.workers.clock import SharedClock
from a3c.workers.devices import choose_device
from envs import TaskSpec


@dataclass(frozen=True, kw_only=True)
class LearnerJob:
    config: CentralLearnerOptions
    spec: TaskSpec
    shared: SharedState
    engine: str  # on the CPU
    first_step: int

    def start(self, link: Link) -> "LearnerRole":
        return LearnerRole(self, link)


class LearnerRole:
    def __init__(self, job: LearnerJob, link: Link) -> None:
        self._link = link
        force_single_thread()
        torch.set_flush_denormal(True)
        device, warning = choose_device(job.config.learner_device, "learn")
        link.send({"kind": "device", "device": device, "warning": warning, "batch_size": job.config.batch_size})
        context = LearnerContext(
            config=job.config,
            spec=job.spec,
            shared=job.shared,
            clock=SharedClock(link.counters, job.first_step),
            engine_kind=job.engine,
            device=device,
        )
        make_learner = job.config.trainer.central_learner
        assert make_learner
        self._learner = make_learner(context)

    def advance(self) -> bool:
        counters = self._link.counters
        counts = self._learner.step() if counters.commands[Command.TRAIN] else None
        if counts is None:
            return False
        counters.add(self._link.row, counts)
        return True

    def close(self) -> None:
        """It holds nothing but memory."""
