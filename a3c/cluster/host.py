"""What runs in a Ray actor: the same worker as ever, with counters, a model and a channel of its own.

It imports little until it is called, so that the guard goes first, and `envs` is ours.
"""

import pickle
import sys
from dataclasses import replace
from typing import Any, NamedTuple

from a3c.process_setup import dedicated_process


class Played(NamedTuple):
    record: Any
    counts: dict[str, float]
    messages: list[dict[str, Any]]


class Host:
    def start(self, pickled_job: bytes, record_type: Any, counter_names: tuple[str, ...], path: list[str]) -> None:
        sys.path += [entry for entry in path if entry not in sys.path]  # for the user's modules, on a shared disk
        with dedicated_process():
            from a3c.processes.counters import Command, Counters
            from a3c.processes.role import Link
            from a3c.rollouts.channel import Channels

            job = pickle.loads(pickled_job)
            job = replace(job, shared=replace(job.shared, channels=Channels({job.rank: record_type})))
            self._channel = job.shared.channels[job.rank]
            self._weights = flat_weights(job.shared.model.share_memory(), job.normalisers.share_memory())
            self._messages: list[dict[str, Any]] = []
            self._counters = Counters(2, counter_names)  # the worker's row, and one that mirrors the learner's updates
            self._counters.commands[Command.TRAIN] = 1
            self._worker = job.start(Link(self._counters, 0, self._messages.append))

    def play(self, weights: list[Any] | None, version: int) -> Played:
        for ours, theirs in zip(self._weights, weights or (), strict=bool(weights)):
            ours[:] = theirs
        self._counters.add(1, {"updates": version - self._counters.total("updates")})
        self._worker.advance()
        counts = self._counters.totals() | {"updates": 0.0}
        self._counters.add(0, {name: -count for name, count in counts.items()})
        record = self._channel.oldest().reshape(1).view("B").copy()
        self._channel.release()
        messages, self._messages[:] = self._messages.copy(), []
        return Played(record, counts, messages)


def flat_weights(*modules: Any) -> list[Any]:
    """The buffers behind shared modules' tensors, as arrays of bytes. Copies of one module have the same layout."""
    import torch

    storages = (t.untyped_storage() for module in modules for t in (*module.parameters(), *module.buffers()))
    distinct = {storage.data_ptr(): storage for storage in storages}.values()
    return [torch.empty(0, dtype=torch.uint8).set_(storage).numpy() for storage in distinct]
