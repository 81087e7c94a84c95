"""A real `python -m a3c.train`, for a test to watch and to disturb."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from a3c.store.files import read_rows

ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
QUICK = "--report-every 0.2 --checkpoint-every 0.5 --eval-every 0 --eval-device cpu --workers 2 --steps 1G"


def wait_for(condition, what, seconds=90):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never saw {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def command(name, *words, cwd=None, **options):
    line = [sys.executable, "-m", f"a3c.{name}", *map(str, words)]
    return subprocess.run(line, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=300, **options)


class Live:
    def __init__(self, home, flags, *more):
        self.home, self.folder = home, home / "run"
        self._log = home / f"stderr-{len(list(home.glob('stderr-*')))}"
        line = [sys.executable, "-m", "a3c.train", "--run-dir", "run", *QUICK.split(), *flags.split(), *more]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                line, cwd=home, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    @property
    def said(self):
        return self._log.read_text()

    def wait_to_say(self, text, times=1):
        wait_for(lambda: self.said.count(text) >= times, lambda: f"{text!r} in:\n{self.said}")

    def rows(self, log):
        return list(read_rows(self.folder / f"{log}.jsonl"))

    def wait_to_train(self):
        """Return once this launch has reported more steps twice from now."""
        self.wait_to_say("steps/s")
        for _ in range(2):
            wait_for(lambda now=self.steps(): self.steps() > now, lambda: f"progress in:\n{self.said}")  # noqa: B008

    def steps(self):
        return max([0, *(row["steps"] for row in self.rows("progress"))])

    def parent(self):
        return psutil.Process(self.process.pid)

    def family(self):
        return self.parent().children(recursive=True)

    def forkserver(self):
        (server,) = (helper for helper in self.parent().children() if helper.children())
        return server

    def children(self):
        """The forkserver's children, oldest first: the workers in order, the evaluator, then any successors."""
        helpers = self.parent().children()
        children = [child for helper in helpers for child in helper.children() if not gone(child)]
        return sorted(children, key=lambda child: (child.create_time(), child.pid))

    def order(self, victim, fault):
        (self.home / str(getattr(victim, "pid", victim))).write_text(fault)

    def wait(self, seconds=90):
        return self.process.wait(seconds)

    def stop(self):
        self.process.terminate()
        assert self.wait() == 128 + signal.SIGTERM, self.said
