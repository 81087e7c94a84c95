"""A signal is only noted, so that the process stops at a moment of its own choosing."""

import fcntl
import os
import signal
from multiprocessing import connection
from types import FrameType

# Schedulers send the last three as a warning before they kill a job.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
PATIENCE = 8.0


class Overdue(KeyboardInterrupt):
    """A stop was asked for, and the process is stuck where it cannot see that, such as in the user's task."""


class StopRequest:
    """Takes over the stop signals. `signal` is the first that came, if any.

    If `insists`, Overdue is raised `PATIENCE` seconds after it, unless `acknowledge` has been called.
    """

    def __init__(self, *, insists: bool = False) -> None:
        self.signal: signal.Signals | None = None
        self._insists = insists
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._signals = [number for number in STOP_SIGNALS if not (number == signal.SIGHUP and under_nohup)]
        self.take_over()

    def take_over(self) -> None:
        """Install the handlers. Call it again after code that may have installed its own."""
        for number in self._signals:
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def acknowledge(self) -> None:
        if self._insists:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self._insists = False

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._insists and not self.signal:
            signal.signal(signal.SIGALRM, self._insist)
            signal.setitimer(signal.ITIMER_REAL, PATIENCE)
        self.signal = self.signal or signal.Signals(number)

    def _insist(self, number: int, frame: FrameType | None) -> None:
        if self._insists:
            raise Overdue


def signal_on_close(pipe: int, number: signal.Signals) -> None:
    """Have the kernel send this process a signal when the other end of a silent pipe closes, or has closed."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, number)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    if connection.wait([pipe], timeout=0):
        signal.raise_signal(number)
