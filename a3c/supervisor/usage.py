"""What psutil sees of a run."""

import contextlib
import time

import psutil

from a3c.process_setup import INHERITED_CPU_SECONDS

_MEMORY_EVERY = 30.0  # seconds; reading the PSS walks every page table


class Usage:
    """The CPU time and the memory of this process and all of its descendants."""

    def __init__(self) -> None:
        self._cpu_seconds = 0.0
        self._memory, self._memory_due = 0.0, 0.0

    def cpu_seconds(self) -> float:
        total = -INHERITED_CPU_SECONDS
        for process in self._family():
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])  # with its children that have ended
        self._cpu_seconds = max(self._cpu_seconds, total)  # one that ends during the walk can be missed
        return self._cpu_seconds

    def memory_mib(self) -> float:
        """The sum of the proportional set sizes, in which a shared page counts once."""
        if time.monotonic() >= self._memory_due:
            self._memory, self._memory_due = 0.0, time.monotonic() + _MEMORY_EVERY
            for process in self._family():
                with contextlib.suppress(psutil.Error):
                    self._memory += process.memory_full_info().pss / 2**20
        return self._memory

    @staticmethod
    def _family() -> list[psutil.Process]:
        return [psutil.Process(), *psutil.Process().children(recursive=True)]
