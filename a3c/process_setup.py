"""Set up a process that is ours alone: a command's, or the one behind `a3c.run`."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from a3c.envs_clash import import_bundled_envs
from a3c.errors import BadInput
from a3c.guard import force_single_thread

# A process keeps the account of the shell that became it, with all that this had run before, such as an install.
INHERITED_CPU_SECONDS = os.times().children_user + os.times().children_system
_home: Path | None = None


@contextlib.contextmanager
def dedicated_process() -> Iterator[None]:
    """Apply the guard, make `envs` ours, and turn that package's refusals into BadInput."""
    force_single_thread()
    remember_home()
    if str(Path.cwd()) not in sys.path:  # for the user's modules, which `python -m` finds and a script would not
        sys.path.append(str(Path.cwd()))
    try:
        import_bundled_envs()
        yield
    except Exception as error:
        # By name, since importing `envs` is one of the things that can fail.
        if type(error).__name__ in ("TaskError", "StaleExtensionError"):
            raise BadInput(str(error)) from None
        raise
    finally:
        go_home()
        _forget_home()


def remember_home() -> None:
    global _home
    _home = Path.cwd()


def _forget_home() -> None:
    global _home
    _home = None


def go_home() -> None:
    """Undo a task's `os.chdir`, so that the next one starts where the first did. A user's process is left alone."""
    if _home and _home.is_dir():
        os.chdir(_home)


class _ForgivingFile(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123 (for its descriptor)
                os.dup2(nowhere.fileno(), self.fileno())
            return len(content)


def forgive_closed_output() -> None:
    """A reader that has gone, as under `| head`, or a log on a full disk, must not make a task's `print` raise."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__"):
            with contextlib.suppress(OSError):
                stream.flush()
            raw = _ForgivingFile(stream.fileno(), "w", closefd=False)
            text = io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def leave_despite_threads(status: int, first_threads: Collection[threading.Thread]) -> int:
    """Return the exit status; or exit with it now, if a task has left a thread that would keep the process alive."""
    if any(not thread.daemon and thread not in first_threads for thread in threading.enumerate()):
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(status)
    return status
