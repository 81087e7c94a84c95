"""What a child does, apart from the process that it does it in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from a3c.processes.counters import Counters

Message = dict[str, Any]


@dataclass(frozen=True)
class Link:
    """A child's line to the supervisor."""

    counters: Counters
    row: int
    send: Callable[[Message], None]

    def beat(self) -> None:
        self.counters.beat(self.row)


class Role(Protocol):
    def advance(self) -> bool:
        """Do a short piece of work. Return False if there was none to do."""

    def close(self) -> None: ...


class Job(Protocol):
    """Everything that a role needs, ready to be sent to another process."""

    def start(self, link: Link) -> Role: ...
