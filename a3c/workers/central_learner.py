"""IMPALA's learner: the one writer of the shared weights, on the GPU if there is one."""

from dataclasses import dataclass
from time import perf_counter

import torch

from a3c.config import Config
from a3c.engines import make_engine
from a3c.engines.eager import TorchEngine
from a3c.guard import force_single_thread
from a3c.models import Model
from a3c.processes.counters import Command
from a3c.processes.role import Link
from a3c.rollouts.channel import Channel
from a3c.rollouts.receiver import Receiver
from a3c.trainers.learner import Learner
from a3c.trainers.parts import learning_rate, make_algorithm
from a3c.workers.devices import choose_device
from envs import TaskSpec
from shared_optim import SharedOptimizer


@dataclass(frozen=True, kw_only=True)
class LearnerJob:
    config: Config
    spec: TaskSpec
    model: Model
    optimizer: SharedOptimizer
    engine: str  # on the CPU
    channels: tuple[Channel, ...]
    first_step: int

    def start(self, link: Link) -> "CentralLearner":
        return CentralLearner(self, link)


class CentralLearner:
    def __init__(self, job: LearnerJob, link: Link) -> None:
        self._job, self._link, config = job, link, job.config
        force_single_thread()
        torch.set_flush_denormal(True)
        device, warning = choose_device(config.learner_device, "learn")
        link.send({"kind": "device", "device": device, "warning": warning})
        if device == "cpu":
            engine = make_engine(job.engine, job.model, lanes=config.batch_size, steps=config.tape_steps)
        else:
            engine = TorchEngine(job.model, device)
        self._source = Receiver(
            job.channels, job.spec, engine, batch_size=config.batch_size, max_lag=config.max_policy_lag
        )
        algorithm = make_algorithm(config, job.spec)
        self._learner = Learner(engine, algorithm, job.optimizer, config.max_grad_norm, together=True)

    def advance(self) -> bool:
        counters, began = self._link.counters, perf_counter()
        if not counters.commands[Command.TRAIN]:
            return False
        batch, tally = self._source.next(counters.total("updates")), self._source.tally
        if batch:
            tally |= self._learner.take(
                batch, learning_rate(self._job.config, self._job.first_step + counters.total("steps"))
            )
            tally["update_seconds"] = perf_counter() - began  # all of the learner's work
        counters.add(self._link.row, tally)
        return bool(batch or tally["received"])

    def close(self) -> None:
        """It holds nothing but memory."""
