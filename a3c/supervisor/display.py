"""What a run shows on standard error: a live bar in a terminal, plain lines elsewhere."""

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from a3c.config import Settings
from a3c.store.checkpoint import Progress
from a3c.wording import score_text

_REFRESH_SECONDS = 0.5
_SHOWN = {"loss/entropy": "entropy", "loss/explained_variance": "explained variance"}


class Display:
    def __init__(self, config: Settings) -> None:
        self._config = config
        self._samples: deque[tuple[float, int]] = deque(maxlen=40)  # (seconds, steps), for the recent speed
        self._first_second: float | None = None
        self._learning = ""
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

    def update(self, progress: Progress, report: Mapping[str, float] | None = None) -> None:
        """Call it often, and with the scalars of each report. Without a terminal, only those calls print."""
        if report:
            shown = (f"  {name} {report[tag]:.2f}" for tag, name in _SHOWN.items() if tag in report)
            self._learning = "".join(shown)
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
        limits = [(config.time_limit, progress.seconds - self._first_second), (config.time_budget, progress.seconds)]
        for limit, used in limits:
            if limit:
                done = max(done, used / limit)
                left = min(limit - used, limit if left is None else left)
        score = "-" if progress.score is None else score_text(progress.score)
        clock = "-" if left is None else timedelta(seconds=round(min(max(left, 0), 1e10)))
        return min(
            done, 1
        ), f"{progress.steps:,} steps  score {score}  {speed:,.0f} steps/s  {clock} left{self._learning}"


@contextlib.contextmanager
def _despite_closed_stream() -> Iterator[None]:
    """A reader that has gone, or a log on a full disk, is no reason to lose a run."""
    try:
        yield
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
