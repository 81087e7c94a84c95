"""One trial as a `python -m a3c.train` of its own."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

LOG = "output.log"
_PR_SET_PDEATHSIG = 1


def train_command(folder: Path, flags: list[str]) -> list[str]:
    return [sys.executable, "-m", "a3c.train", "--run-dir", str(folder), "--resume-if-exists", *flags]


class TrialProcess:
    """It may use only `cpus`, if they are given, and stops with a checkpoint if this process dies."""

    def __init__(self, folder: Path, flags: list[str], cpus: Collection[int] | None) -> None:
        prctl = ctypes.CDLL(None).prctl

        def confine() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
            if cpus:
                os.sched_setaffinity(0, cpus)

        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LOG).open("a") as log:
            self._process = subprocess.Popen(
                train_command(folder, flags), stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=confine
            )

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def poll(self) -> int | None:
        """Return the exit status, once there is one."""
        return self._process.poll()
