"""The run's progress, as a child reads it from the shared counters."""

from dataclasses import dataclass

from a3c.processes.counters import Counters


@dataclass
class SharedClock:
    counters: Counters
    first_step: int  # the run's count when this launch began

    def steps(self) -> int:
        return self.first_step + self.counters.total("steps")

    def updates(self) -> int:
        return self.counters.total("updates")
