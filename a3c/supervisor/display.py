"""What a run shows on standard error: a live bar in a terminal, plain lines elsewhere."""

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from a3c.config import Config
from a3c.store.checkpoint import Progress

_REFRESH_SECONDS = 0.5


class Display:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._samples: deque[tuple[float, int]] = deque(maxlen=40)  # (seconds, steps), for the recent speed
        self._first_second: float | None = None
        self._status = ""
        self._refresh_due = 0.0
        self._bar: Bar | None = None
        if sys.stderr and sys.stderr.isatty() and (console := Console(stderr=True)).is_interactive:
            columns = BarColumn(bar_width=12), TaskProgressColumn(), TextColumn("{task.description}")
            self._bar = Bar(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("starting", total=1)

    def say(self, line: str) -> None:
        with _despite_closed_stream():
            if self._bar:
                self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
            else:
                print(line, file=sys.stderr, flush=True)

    def warn(self, line: str) -> None:
        self.say(f"warning: {line}")

    def update(self, progress: Progress, *, report: bool = False) -> None:
        """Call it often. Without a terminal, only a `report` is printed."""
        if not report and time.monotonic() < self._refresh_due:
            return
        self._refresh_due = time.monotonic() + _REFRESH_SECONDS
        done, status = self._describe(progress)
        if self._bar:
            with _despite_closed_stream():
                self._bar.start()
                self._bar.update(self._task, completed=done, description=status, refresh=True)
        elif report:
            self.say(status)

    def close(self) -> None:
        if self._bar:
            with _despite_closed_stream():
                self._bar.stop()
            self._bar = None

    def _describe(self, progress: Progress) -> tuple[float, str]:
        config = self._config
        self._samples.append((progress.seconds, progress.steps))
        then, steps_then = self._samples[0]
        if self._first_second is None:
            self._first_second = then
        speed = (progress.steps - steps_then) / (progress.seconds - then) if progress.seconds > then else 0.0

        done, left = progress.steps / config.steps, (config.steps - progress.steps) / speed if speed else None
        if config.time_limit:
            used = progress.seconds - self._first_second
            done = max(done, used / config.time_limit)
            left = min(config.time_limit - used, config.time_limit if left is None else left)
        score = "-" if progress.score is None else f"{progress.score:,.1f}"
        clock = "-" if left is None else timedelta(seconds=round(min(max(left, 0), 1e10)))
        return min(done, 1), f"{progress.steps:,} steps  score {score}  {speed:,.0f} steps/s  {clock} left"


@contextlib.contextmanager
def _despite_closed_stream() -> Iterator[None]:
    """A reader that has gone, or a log on a full disk, is no reason to lose a run."""
    try:
        yield
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
