"""IMPALA's actors as Ray actors. To the supervisor each is a child like any other, and to the learner a channel."""

import os
import pickle
import sys
import time
from collections import deque
from dataclasses import replace
from typing import Any

import ray

from a3c.cluster.host import Host, Played, flat_weights
from a3c.processes.child import Fault
from a3c.processes.counters import Command, Counters
from a3c.processes.role import Message
from a3c.trainers.trainer import CentralLearnerOptions
from a3c.workers.worker import WorkerJob

_IN_FLIGHT = 2  # so that an actor plays on while its last rollout travels
_LEAST_START_SECONDS = 120.0


class RayCluster:
    def __init__(self, cpus_by_node: list[int]) -> None:
        self.cpus = sum(cpus_by_node)
        self._weights: tuple[int, Any] = (-1, None)

    def spawn(self, job: Any, counters: Counters, row: int, hang_timeout: float) -> "RayChild":
        return RayChild(self, job, counters, row, hang_timeout)

    def weights(self, job: WorkerJob, version: int) -> Any:
        """One object for all actors that ask between two updates, so a node fetches it once."""
        if self._weights[0] != version:
            self._weights = version, ray.put(flat_weights(job.shared.model, job.normalisers))
        return self._weights[1]


class RayChild:
    def __init__(self, cluster: RayCluster, job: WorkerJob, counters: Counters, row: int, hang_timeout: float) -> None:
        assert job.shared.channels and isinstance(job.config, CentralLearnerOptions)
        self._refresh_every = job.config.refresh_every
        self._cluster = cluster
        self._job = job
        self._counters = counters
        self._row = row
        self._hang_timeout = hang_timeout
        self._channel = job.shared.channels[job.rank]
        # After the loss of a node there may be no CPU to reserve. Sharing one is better than waiting for ever.
        cpus = 0 if job.attempt and ray.available_resources().get("CPU", 0) < 1 else 1
        host: Any = ray.remote(Host)
        self._actor = host.options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()
        pickled = pickle.dumps(replace(job, shared=replace(job.shared, optimizers={}, channels=None)))
        self._calls = deque([self._actor.start.remote(pickled, self._channel.record, counters.names, sys.path)])
        self.pid = os.getpid()
        self.ready = False
        self._asked = 0
        self._answered_at = time.monotonic()
        self._fault: Fault | None = None

    def poll(self) -> list[Message]:
        messages = []
        while self._calls and self._channel.free_slot() is not None and ray.wait([self._calls[0]], timeout=0)[0]:
            try:
                messages += self._take(ray.get(self._calls.popleft()))
            except ray.exceptions.RayError as error:
                self._fault = _explain(error)
                return messages
        if not self._calls or self._channel.free_slot() is None:  # it is we who keep the actor waiting
            self._answered_at = time.monotonic()
        while self.ready and len(self._calls) < _IN_FLIGHT and self._counters.commands[Command.TRAIN]:
            version = self._counters.total("updates")
            refresh_due = self._asked % self._refresh_every == 0
            weights = self._cluster.weights(self._job, version) if refresh_due else None
            self._calls.append(self._actor.play.remote(weights, version))
            self._asked += 1
        return messages

    def fault(self) -> Fault | None:
        silence = time.monotonic() - self._answered_at
        patience = self._hang_timeout if self.ready else max(self._hang_timeout, _LEAST_START_SECONDS)
        if not self._fault and silence > patience:
            return Fault(f"hung or got no CPU from Ray, with no progress for {silence:.0f} s (see --hang-timeout)")
        return self._fault

    def ask_to_stop(self) -> None:
        """Its rollouts in flight would reach no learner."""

    def finish(self, deadline: float) -> list[Message]:
        ray.kill(self._actor)
        return []

    def _take(self, played: Played | None) -> list[Message]:
        self.ready, self._answered_at = True, time.monotonic()
        if played is None or (slot := self._channel.free_slot()) is None:
            return []
        slot.reshape(1).view("B")[:] = played.record
        self._channel.publish()
        self._counters.add(self._row, played.counts)
        return [
            message | {"steps": self._job.first_step + self._counters.total("steps")} for message in played.messages
        ]


def _explain(error: Exception) -> Fault:
    if isinstance(error, ray.exceptions.RayTaskError):
        return Fault(f"raised {type(error.cause).__name__}: {error.cause}".splitlines()[0], error.traceback_str)
    return Fault(f"was lost with its process or its node ({type(error).__name__})")
