"""Time that leaves out suspensions: Ctrl-Z, a scheduler's suspend, or a frozen container."""

import contextlib
import signal
import time

_LONGEST_GAP = 0.5  # a longer one between two readings may have been a suspension


class Stopwatch:
    """Read it often: a suspension takes the whole gap between two readings with it."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._read_at = time.monotonic()
        self._was_suspended = False
        with contextlib.suppress(ValueError):  # only the main thread can have handlers
            signal.signal(signal.SIGCONT, lambda *_: setattr(self, "_was_suspended", True))

    def read(self) -> float:
        now = time.monotonic()
        gap = now - self._read_at
        if gap < _LONGEST_GAP or not self._was_suspended:
            self._seconds += gap
        self._read_at = now
        self._was_suspended = False
        return self._seconds

    def sleep(self, seconds: float) -> None:
        """A frozen process gets no signal when it thaws, but it finds that it has overslept."""
        began = time.monotonic()
        time.sleep(seconds)
        if time.monotonic() - began > seconds + 2 * _LONGEST_GAP:
            self._was_suspended = True
