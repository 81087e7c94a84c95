"""A child's whole life, from its own side. child.py is the supervisor's side.

It shares no lock with anybody. It writes to a pipe of its own, and ends when its lifeline closes.
"""

import contextlib
import faulthandler
import gc
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection

import psutil

from a3c.process_setup import forgive_closed_output, remember_home
from a3c.processes.cleanup import adopt_orphans, clean_up, files_held_by, shared_files
from a3c.processes.counters import Command, Counters
from a3c.processes.role import Job, Link, Message
from a3c.processes.signals import StopRequest, signal_on_close

RECORD = b"\x1e"  # begins a line of JSON, as in RFC 7464; any other line is part of a traceback
WHERE_ARE_YOU = signal.SIGRTMIN + 5  # makes a child write its traceback
_IDLE_MILLISECONDS = 20
_ORPHAN_SECONDS = 5.0  # that a child has to close its task once the supervisor has died


def serve(job: Job, counters: Counters, row: int, outbox: Connection, lifeline: Connection) -> None:
    gc.freeze()  # a collection would touch, and so copy, every page that is shared with the forkserver
    adopt_orphans()
    remember_home()
    forgive_closed_output()
    for end in (outbox, lifeline):
        os.set_inheritable(end.fileno(), False)
    life = _Life(counters, row, outbox, lifeline)
    try:
        life.live(job)
    except BaseException:
        life.write(traceback.format_exc().encode(errors="replace"))
        life.end(status=1)
    life.end(status=0)


class _Life:
    def __init__(self, counters: Counters, row: int, outbox: Connection, lifeline: Connection) -> None:
        self._link = Link(counters, row, self._send)
        self._lifeline = lifeline
        self._pipe = os.fdopen(outbox.fileno(), "wb", closefd=False)
        faulthandler.enable(self._pipe)
        faulthandler.register(WHERE_ARE_YOU, self._pipe)
        self._stop = StopRequest()
        self._older_files = shared_files()
        if counters.commands[Command.TASK_HAS_PROCESSES]:
            threading.Thread(target=self._end_when_orphaned, daemon=True).start()
        else:  # with nothing to clear away, let the kernel end it, even if it is stuck in C or stopped
            signal_on_close(lifeline.fileno(), signal.SIGKILL)

    def live(self, job: Job) -> None:
        counters, row = self._link.counters, self._link.row
        orphaned = select.poll()
        orphaned.register(self._lifeline, select.POLLIN)
        role = job.start(self._link)
        try:
            self._stop.take_over()  # again, since a task may install handlers of its own
            self._send({"kind": "ready", "files": list(map(str, files_held_by([psutil.Process()])))})
            pause = 0
            while not self._stop.signal and not counters.is_told_to_stop(row) and not orphaned.poll(pause):
                pause = 0 if role.advance() else min(pause + 1, _IDLE_MILLISECONDS)
                self._link.beat()
        except BaseException:
            with contextlib.suppress(Exception):  # the first failure is the one to report
                role.close()
            raise
        role.close()

    def write(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # the supervisor has died, which the lifeline shows too
            self._pipe.write(content)
            self._pipe.flush()

    def end(self, status: int) -> None:
        """Leave at once: a thread of the task's must not keep the process alive."""
        ourselves = psutil.Process()
        if processes := ourselves.children():
            clean_up(processes, files_held_by([ourselves]), self._older_files)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if self._stop.signal and not status:
            signal.signal(self._stop.signal, signal.SIG_DFL)
            signal.raise_signal(self._stop.signal)
        os._exit(status)

    def _send(self, message: Message) -> None:
        self.write(RECORD + json.dumps(message).encode() + b"\n")

    def _end_when_orphaned(self) -> None:
        self._lifeline.poll(None)
        time.sleep(_ORPHAN_SECONDS)
        self.end(status=1)
