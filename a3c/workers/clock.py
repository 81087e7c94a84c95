"""The run's progress, as a child reads it from the shared counters."""

from dataclasses import dataclass

from a3c.processes.counters import Command, Counters
from a3c.trainers.schedules import Position


@dataclass
class SharedClock:
    counters: Counters
    first_step: int  # the run's count when this launch began

    def steps(self) -> int:
        return self.first_step + self.counters.total("steps")

    def position(self) -> Position:
        commands = self.counters.commands
        return Position(self.steps(), commands.item(Command.TIME_SHARE), commands.item(Command.LARGEST_SHARE))

    def updates(self) -> int:
        return self.counters.total("updates")

    def totals(self) -> dict[str, float]:
        return self.counters.totals()
