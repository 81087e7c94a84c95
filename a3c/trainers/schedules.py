"""What changes as a run goes on. Each schedule follows the run's steps or its time, whichever is further along."""

from typing import NamedTuple

from a3c.config import Settings


class Position(NamedTuple):
    """How far a run has come."""

    steps: int
    time_share: float = 0.0  # of the time that its schedules follow; 0 if they follow none
    largest_share: float = 0.0  # that earlier launches reached, perhaps of a smaller budget

    def share(self, config: Settings) -> float:
        """Return the share of the run that is over."""
        return min(1.0, max(self.steps / config.steps, self.time_share))


def seconds_to_anneal(config: Settings, first_second: float) -> float:
    """Return the run's count of seconds at which schedules end, for a launch that starts at `first_second`."""
    goes_on = bool(config.named & {"steps", "resume_if_exists"})
    follows_limit = not goes_on if config.anneal_over_time is None else config.anneal_over_time
    ends = [
        config.time_budget if config.anneal_over_time is not False else None,
        first_second + config.time_limit if config.time_limit and follows_limit else None,
    ]
    return min(filter(None, ends), default=float("inf"))


def lr_share(config: Settings, at: Position) -> float:
    """Return the share of its full value that a learning rate has after its warm-up and annealing.

    RMSProp's statistics start at 0, which makes its first steps up to ten times too long. Every worker takes one from
    the same first weights, so without a warm-up they add up and switch most ReLUs off.
    """
    warmup_steps = min(config.warmup_steps, config.steps / 10)
    warmed = min(1.0, max(at.steps / warmup_steps, 10 * at.time_share)) if warmup_steps else 1.0
    return warmed * (1 - at.share(config) if config.anneal_lr else 1.0)


def linear(config: Settings, at: Position, *, first: float, last: float, steps: int | None = None) -> float:
    """Go from `first` to `last` in `steps`, or by the run's end if sooner. A raised budget never takes it back."""
    done = min(1.0, max(at.steps / steps if steps else 0.0, at.share(config), at.largest_share))
    return (1 - done) * first + done * last
