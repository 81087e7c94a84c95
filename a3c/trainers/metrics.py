"""A trainer counts, and the supervisor turns the counts of all workers into the scalars of each report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

Counts = dict[str, float]  # how much to add to each counter

PHASES = ("emulator", "preprocess", "forward", "update")
FAULT_SOURCES = ("observation", "reward", "gradient")


class Metric(Protocol):
    @property
    def counters(self) -> tuple[str, ...]:
        """The names of the counters that it reads. A trainer may count only what some metric reads."""

    def value(self, sums: Mapping[str, float]) -> float | None:
        """Return the scalar, given how much each counter grew since the last report, or None to leave it out."""


@dataclass(frozen=True)
class Mean:
    """One counter divided by another, such as `Mean("grad_norm", per="updates")`."""

    total: str
    per: str = "steps"
    scale: float = 1.0

    @property
    def counters(self) -> tuple[str, ...]:
        return self.total, self.per

    def value(self, sums: Mapping[str, float]) -> float | None:
        return self.scale * sums[self.total] / sums[self.per] if sums[self.per] else None


class Latest(Mean):
    """A value that is set and not summed, such as a learning rate: the one that the workers used last."""


@dataclass(frozen=True)
class Total:
    """How much a counter grew."""

    total: str

    @property
    def counters(self) -> tuple[str, ...]:
        return (self.total,)

    def value(self, sums: Mapping[str, float]) -> float:
        return sums[self.total]


class ExplainedVariance:
    """The share of the returns' variance that the value function predicts: 1 at best, and 0 for a constant."""

    counters = ("loss_steps", "return", "return_squared", "value_error", "value_loss")

    def value(self, sums: Mapping[str, float]) -> float | None:
        steps = sums["loss_steps"]
        if not steps:
            return None
        return_variance = sums["return_squared"] / steps - (sums["return"] / steps) ** 2
        error_variance = sums["value_loss"] / steps - (sums["value_error"] / steps) ** 2
        return 1 - error_variance / return_variance if return_variance > 1e-12 else None


# What every run reports, from the counts of its collectors and learners.
COMMON_METRICS: dict[str, Metric] = {
    **{f"updates_dropped/{source}": Total(f"dropped_{source}") for source in FAULT_SOURCES},
    **{f"microseconds_per_step/{phase}": Mean(f"{phase}_seconds", scale=1e6) for phase in PHASES},
    "update/learning_rate": Latest("lr", per="lr_uses"),
    "update/entropy_weight": Latest("entropy_weight", per="entropy_weight_uses"),
    "update/gradient_norm": Mean("grad_norm", per="updates"),
    "update/share_clipped": Mean("clipped", per="updates"),
    "update/policy_lag": Mean("lag", per="updates"),
}


def counter_names(metrics: Mapping[str, Metric]) -> list[str]:
    """Return every counter that a run with these metrics keeps."""
    read = [name for metric in metrics.values() for name in metric.counters]
    return list(dict.fromkeys(["steps", "rewards", "reward_outliers", *read]))


def gauge_names(metrics: Mapping[str, Metric]) -> list[str]:
    """Return those of the counters that each count replaces."""
    return [name for metric in metrics.values() if isinstance(metric, Latest) for name in metric.counters]


def scalars_of(metrics: Mapping[str, Metric], sums: Mapping[str, float]) -> dict[str, float]:
    values = {tag: metric.value(sums) for tag, metric in metrics.items()}
    return {tag: value for tag, value in values.items() if value is not None}
