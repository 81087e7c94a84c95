"""Turn the workers' running sums, and what psutil sees, into the numbers that a run reports."""

import contextlib
import time
from collections.abc import Mapping

import psutil

from a3c.processes.counters import FAULT_SOURCES, PHASES

_MEMORY_EVERY = 30.0  # seconds; reading the PSS walks every page table


def summarise(sums: Mapping[str, float], seconds: float) -> dict[str, float]:
    """Return TensorBoard's scalars for an interval, given how much each counter grew in it."""
    values = {f"updates_dropped/{source}": sums[f"dropped_{source}"] for source in FAULT_SOURCES}
    if seconds > 0 and (steps := sums["steps"]):
        values["speed/steps_per_second"] = steps / seconds
        values |= {f"microseconds_per_step/{phase}": 1e6 * sums[f"{phase}_seconds"] / steps for phase in PHASES}
    if updates := sums["updates"]:
        values["update/gradient_norm"] = sums["grad_norm"] / updates
        values["update/share_clipped"] = sums["clipped"] / updates
        values["update/policy_lag"] = sums["lag"] / updates
    if sums["received"]:
        values["update/share_too_old"] = sums["too_old"] / sums["received"]
    if steps := sums["loss_steps"]:
        values["loss/policy"] = sums["policy_loss"] / steps
        values["loss/value"] = sums["value_loss"] / steps
        values["loss/entropy"] = sums["entropy"] / steps
        return_variance = sums["return_squared"] / steps - (sums["return"] / steps) ** 2
        error_variance = sums["value_loss"] / steps - (sums["value_error"] / steps) ** 2
        if return_variance > 1e-12:
            values["loss/explained_variance"] = 1 - error_variance / return_variance
    if steps := sums["q_steps"]:
        values |= {f"q/{name.removeprefix('q_')}": sums[name] / steps for name in ("q_loss", "q_value", "td_error")}
        values["q/epsilon"] = sums["epsilon"] / max(sums["steps"], 1)
    return values


class Usage:
    """The CPU time and the memory of this process and all of its descendants."""

    def __init__(self) -> None:
        self._cpu_seconds = 0.0
        self._memory, self._memory_due = 0.0, 0.0

    def cpu_seconds(self) -> float:
        total = 0.0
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
