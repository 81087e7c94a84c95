"""Keep children at work: name each fault, start a successor, and give up on a fault that keeps coming back."""

import time
from collections.abc import Callable, Sequence

from a3c.config import Settings
from a3c.errors import RunFailed
from a3c.processes.child import Child, Cluster, Fault, InlineChild, ProcessChild
from a3c.processes.counters import Counters
from a3c.processes.role import Job, Message

FORGIVEN_AFTER = 60.0  # seconds of work after which a child's earlier faults are forgiven


class RestartingChild:
    """A child and its successors, such as worker 3. `job_for` makes the job for each attempt, counted from 0."""

    def __init__(
        self,
        name: str,
        row: int,
        job_for: Callable[[int], Job],
        config: Settings,
        counters: Counters,
        cluster: Cluster | None = None,
        *,
        in_process: bool,
    ) -> None:
        self._spawn = cluster.spawn if cluster else ProcessChild
        self._in_process = in_process
        self.name = name
        self.row = row  # of the counters
        self.restarts = 0
        self._job_for = job_for
        self._config = config
        self._counters = counters
        self._faults_in_a_row = 0
        self._last_messages: list[Message] = []
        self._working_since: float | None = None
        self.child: Child | None = None

    def start(self) -> None:
        job = self._job_for(self.restarts)
        self._working_since = None
        if self._in_process:
            self.child = InlineChild(job, self._counters, self.row)
            return
        try:
            self.child = self._spawn(job, self._counters, self.row, self._config.hang_timeout)
        except (OSError, EOFError) as error:
            raise RunFailed(f"{self.name} could not be started ({error}): try fewer --workers") from None

    @property
    def ready(self) -> bool:
        return self.child is not None and self.child.ready

    def poll(self) -> list[Message]:
        messages, self._last_messages = self._last_messages, []
        return messages + (self.child.poll() if self.child else [])

    def check(self) -> Fault | None:
        """If the child has failed, remove it and say why. The caller decides whether to `restart`."""
        if self.ready and self._working_since is None:
            self._working_since = time.monotonic()
        if not self.child or not (fault := self.child.fault()):
            return None
        self.finish(deadline=0)
        forgiven = self._working_since is not None and time.monotonic() - self._working_since > FORGIVEN_AFTER
        self._faults_in_a_row = 1 if forgiven else self._faults_in_a_row + 1
        return fault

    def restart(self, fault: Fault) -> None:
        """Start a successor, or raise RunFailed if there have been too many."""
        if (faults := self._faults_in_a_row) > self._config.max_restarts:
            recurring = f"failed {faults} times in a row; the last time it " if faults > 1 else ""
            raise RunFailed(f"{self.name} {recurring}{fault.cause}\n{fault.trace}".strip())
        self.restarts += 1
        self.start()

    def finish(self, deadline: float) -> None:
        if self.child:
            self._last_messages += self.child.finish(deadline)
            self.child = None


def stop_children(children: Sequence[RestartingChild], seconds: float) -> None:
    """End the children, all within `seconds`. Their last messages can still be polled."""
    deadline = time.monotonic() + seconds
    for each in children:
        if each.child:
            each.child.ask_to_stop()
    for each in children:
        each.finish(deadline if each.ready else 0)  # one that is still starting has nothing to lose
