"""Call a function in a child process, so that nothing which it does to its process reaches this one."""

import base64
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from a3c.errors import BadInput
from a3c.processes.child import ProcessChild
from a3c.processes.counters import Command, Counters
from a3c.processes.role import Link, Message

Answer = TypeVar("Answer")
_CLOSE_SECONDS = 30.0


class ChildFailed(BadInput):
    """The child crashed, hung or ended without an answer."""


@dataclass(frozen=True)
class _Call:
    """A job, and its own role."""

    function: Callable[[], Any]
    close: Callable[[], None]

    def start(self, link: Link) -> "_Call":
        try:
            outcome = self.function()
        except ValueError as refusal:  # BadInput or TaskError; anything else is a fault, with a traceback
            outcome = BadInput(*refusal.args)
        link.send({"kind": "answer", "outcome": base64.b64encode(pickle.dumps(outcome)).decode()})
        return self

    def advance(self) -> bool:
        return False


def call_isolated(name: str, function: Callable[[], Answer], close: Callable[[], None], hang_timeout: float) -> Answer:
    """Return what `function` returns, or raise BadInput. The child calls `close` before it ends."""
    counters = Counters(1, [])
    counters.commands[Command.TASK_HAS_PROCESSES] = 1  # which is not known yet
    try:
        child = ProcessChild(_Call(function, close), counters, 0, hang_timeout)
    except (OSError, EOFError) as error:
        raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None
    messages: list[Message] = []
    try:
        while not messages:
            time.sleep(0.005)
            fault = child.fault()
            messages = child.poll()
            if fault and not messages:
                raise ChildFailed(f"{name} {fault.cause}\n{fault.trace}".strip())
    finally:
        child.ask_to_stop()
        child.finish(time.monotonic() + _CLOSE_SECONDS if messages else 0)
    outcome = pickle.loads(base64.b64decode(messages[0]["outcome"]))
    if isinstance(outcome, BadInput):
        raise outcome
    return outcome
