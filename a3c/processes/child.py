"""A job in a process of its own, which may be killed at any moment, or in this one. serving.py is the child's side."""

import contextlib
import fcntl
import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch.multiprocessing

from a3c.processes.cleanup import Orphans, shared_files
from a3c.processes.counters import Counters
from a3c.processes.forkserver import ensure_forkserver
from a3c.processes.role import Job, Link, Message
from a3c.processes.serving import RECORD, WHERE_ARE_YOU, serve

_LEAST_START_SECONDS = 60.0  # loading a task or CUDA may take long, however short the hang timeout
_orphans = Orphans()


@dataclass(frozen=True)
class Fault:
    cause: str  # follows the child's name in a sentence
    trace: str = ""


class Child(Protocol):
    @property
    def ready(self) -> bool: ...

    @property
    def pid(self) -> int: ...

    def poll(self) -> list[Message]:
        """Return the messages that have come, without waiting."""

    def fault(self) -> Fault | None:
        """Say why the child can no longer work, if so."""

    def ask_to_stop(self) -> None: ...

    def finish(self, deadline: float) -> list[Message]:
        """Let the child end, by force at the deadline. Return its last messages."""


class Cluster(Protocol):
    """Other machines, on which the workers of a central learner can run."""

    cpus: int

    def spawn(self, job: Job, counters: Counters, row: int, hang_timeout: float) -> Child: ...


class ProcessChild:
    def __init__(self, job: Job, counters: Counters, row: int, hang_timeout: float) -> None:
        with _orphans.starting_helpers():
            ensure_forkserver()
        counters.tell_to_stop(row, False)
        self._older_files = shared_files()
        self._files: list[Path] = []  # that it held in /dev/shm when it was ready
        context = torch.multiprocessing.get_context("forkserver")
        self._inbox, outbox = context.Pipe(duplex=False)
        lifeline, self._lifeline = context.Pipe(duplex=False)
        with contextlib.suppress(OSError):  # a full pipe would hold the child up until the next poll
            fcntl.fcntl(outbox.fileno(), fcntl.F_SETPIPE_SZ, 2**18)
        with outbox, lifeline:
            self._process = context.Process(target=serve, args=(job, counters, row, outbox, lifeline))
            self._process.start()
        os.set_blocking(self._inbox.fileno(), False)
        self.pid: int = self._process.pid or 0
        _orphans.add_worker(self.pid)
        self.ready = False
        self._counters = counters
        self._row = row
        self._hang_timeout = hang_timeout
        self._messages: list[Message] = []
        self._unread, self._trace = b"", b""
        self._heartbeat = counters.heartbeat(row)
        self._silence = 0.0
        self._checked = time.monotonic()

    def poll(self) -> list[Message]:
        self._read()
        messages, self._messages = self._messages, []
        return messages

    def fault(self) -> Fault | None:
        if (status := self._process.exitcode) is not None:
            self._read()
            return _explain_exit(status, self._trace.decode(errors="replace").strip())
        patience = self._hang_timeout if self.ready else max(self._hang_timeout, _LEAST_START_SECONDS)
        if self._measure_silence() < patience:
            return None
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, WHERE_ARE_YOU)
        time.sleep(0.2)
        self._read()
        cause = f"hung, with no progress for {self._silence:.0f} s (see --hang-timeout)"
        return Fault(cause, self._trace.decode(errors="replace").strip())

    def ask_to_stop(self) -> None:
        self._counters.tell_to_stop(self._row, True)  # not by a signal, whose handler the task may have replaced

    def finish(self, deadline: float) -> list[Message]:
        while self._process.exitcode is None and time.monotonic() < deadline:
            self._read()  # or a child with a full pipe could not end
            self._process.join(0.01)
        self._process.kill()
        self._lifeline.close()
        self._process.join(1)
        _orphans.clear_after(self.pid, self._files, self._older_files)
        messages = self.poll()
        self._inbox.close()
        return messages

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self._inbox.fileno(), 2**20):
                self._unread += chunk
                if len(chunk) < 2**16:
                    break
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            if not line.startswith(RECORD):
                self._trace += line + b"\n"
                continue
            with contextlib.suppress(ValueError):  # a crash can cut a line short
                message = json.loads(line[1:])
                if message["kind"] == "ready":
                    self.ready = True
                    self._files = list(map(Path, message["files"]))
                else:
                    self._messages.append(message)

    def _measure_silence(self) -> float:
        now, heartbeat = time.monotonic(), self._counters.heartbeat(self._row)
        # A long gap between two checks means that the whole job was suspended, which is no fault of the child.
        self._silence = self._silence + min(now - self._checked, 0.5) if heartbeat == self._heartbeat else 0.0
        self._checked, self._heartbeat = now, heartbeat
        return self._silence


class InlineChild:
    """Works when it is polled. Its exceptions reach the caller, and so a debugger."""

    ready = True

    def __init__(self, job: Job, counters: Counters, row: int) -> None:
        self.pid = os.getpid()
        self._messages: list[Message] = []
        self._role = job.start(Link(counters, row, self._messages.append))

    def poll(self) -> list[Message]:
        self._role.advance()
        messages, self._messages[:] = self._messages.copy(), []
        return messages

    def fault(self) -> None:
        return None

    def ask_to_stop(self) -> None:
        self._role.close()

    def finish(self, deadline: float) -> list[Message]:
        return self._messages


def _explain_exit(status: int, trace: str) -> Fault:
    if status < 0:
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        hint = " (often the kernel's answer to a lack of memory)" if name == "SIGKILL" else ""
        return Fault(f"{'crashed with' if trace else 'was killed by'} {name}{hint}", trace)
    if not trace:
        return Fault(f"ended with exit status {status}")
    # The exception is the first line that is not indented, after the last frame.
    last_lines = trace.rpartition('\n  File "')[2].splitlines()[1:]
    return Fault(f"raised {next((line for line in last_lines if not line.startswith(' ')), 'an exception')}", trace)
