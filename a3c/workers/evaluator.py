"""The evaluator scores the snapshots that the supervisor asks it to, within its share of the CPU."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from a3c.config import Settings
from a3c.evaluation.games import play_games
from a3c.evaluation.matches import Contestant
from a3c.evaluation.results import Results
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.processes.counters import Command
from a3c.processes.fence import fence
from a3c.processes.role import Link
from a3c.tasks.making import close_kept_task, keep_task
from a3c.workers.devices import choose_device
from envs import TaskSpec


@dataclass(frozen=True, kw_only=True)
class EvaluatorJob:
    config: Settings
    snapshot: Model
    normalisers: Normalisers  # also a snapshot
    spec: TaskSpec
    opponent: Contestant | None
    device: str
    alone: bool  # whether the task allows only one instance in a process
    cpu_allowance: float  # in cores, when it has no GPU

    def start(self, link: Link) -> "Evaluator":
        return Evaluator(self, link)


class Evaluator:
    def __init__(self, job: EvaluatorJob, link: Link) -> None:
        self._job = job
        self._link = link
        self._device, warning = choose_device(job.device)
        link.send({"kind": "device", "device": self._device, "warning": warning})
        if job.alone:
            keep_task(job.config)
        self._number = 0
        self._games: Generator[None, None, Results] | None = None
        self._born, self._cpu_seconds = time.monotonic(), 0.0

    def advance(self) -> bool:
        commands, config = self._link.counters.commands, self._job.config
        if (number := int(commands[Command.EVALUATE])) not in (0, self._number):
            fence()
            self._abandon_games()
            self._number = number
            self._games = play_games(
                config,
                self._job.snapshot,
                self._job.normalisers,
                episodes=config.eval_episodes,
                seed=int(commands[Command.EVALUATION_SEED]),
                greedy=config.eval_greedy,
                device=self._device,
                spec=self._job.spec,
                opponent=self._job.opponent,
                beat=self._link.beat,
                time_is_up=lambda: bool(commands[Command.TIME_IS_UP]),
            )
        overdrawn = self._cpu_seconds > self._job.cpu_allowance * (time.monotonic() - self._born)
        if self._games is None or (overdrawn and self._device == "cpu" and not commands[Command.HURRY]):
            return False

        began = time.thread_time()
        try:
            next(self._games)
        except StopIteration as finished:
            self._games = None
            self._link.send({"kind": "scores", "number": self._number, **vars(finished.value)})
        self._cpu_seconds += time.thread_time() - began
        return True

    def close(self) -> None:
        self._abandon_games()
        close_kept_task()

    def _abandon_games(self) -> None:
        if self._games is not None:
            self._games.close()
