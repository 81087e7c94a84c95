"""Call a function in a child process, so that nothing which it does to its process reaches this one."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from a3c.errors import BadInput
from a3c.processes.child import ProcessChild
from a3c.processes.counters import Command, Counters
from a3c.processes.role import Link

Answer = TypeVar("Answer")
_CLOSE_SECONDS = 30.0


class ChildFailed(BadInput):
    """The child crashed, hung or ended without an answer."""


@dataclass(frozen=True)
class _Call:
    """A job, and its own role."""

    function: Callable[[], Any]
    close: Callable[[], None]
    answers: Connection

    def start(self, link: Link) -> "_Call":
        os.set_inheritable(self.answers.fileno(), False)
        try:
            outcome = self.function()
        except ValueError as refusal:  # BadInput or TaskError; anything else is a fault, with a traceback
            outcome = BadInput(*refusal.args)
        self.answers.send(outcome)
        return self

    def advance(self) -> bool:
        return False


def call_isolated(name: str, function: Callable[[], Answer], close: Callable[[], None], hang_timeout: float) -> Answer:
    """Return what `function` returns, or raise BadInput. The child calls `close` before it ends."""
    counters = Counters(1, [])
    counters.commands[Command.TASK_HAS_PROCESSES] = 1  # which is not known yet
    answers, their_end = Pipe(duplex=False)
    try:
        with their_end:
            child = ProcessChild(_Call(function, close, their_end), counters, 0, hang_timeout)
    except (OSError, EOFError) as error:
        raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None
    patience = 0.0
    try:
        outcome = _answer_of(name, child, answers)
        patience = _CLOSE_SECONDS
    finally:
        answers.close()
        child.ask_to_stop()
        child.finish(time.monotonic() + patience)
    if isinstance(outcome, BadInput):
        raise outcome
    return outcome


def _answer_of(name: str, child: ProcessChild, answers: Connection) -> Any:
    while True:
        time.sleep(0.005)
        fault = child.fault()
        with contextlib.suppress(EOFError, OSError):  # it has died, and its fault says how
            if answers.poll():
                return answers.recv()
        if fault:
            raise ChildFailed(f"{name} {fault.cause}\n{fault.trace}".strip())
