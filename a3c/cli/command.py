"""What every command does first and last."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from a3c.errors import BadInput, RunFailed
from a3c.process_setup import dedicated_process, leave_despite_threads


def run_command(body: Callable[[], int | None], final_status: Callable[[int], int] = int) -> int:
    """Run a command's body, and turn the way it ends into a message and an exit status."""
    first_threads = threading.enumerate()
    return leave_despite_threads(final_status(_status_of(body)), first_threads)


def _status_of(body: Callable[[], int | None]) -> int:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with dedicated_process():
            return body() or 0
    except (BadInput, RunFailed) as error:
        with contextlib.suppress(OSError):
            print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def check_output(file: str, suffixes: Collection[str]) -> Path:
    """Refuse a file that could not be written, before the work that would fill it."""
    path = Path(file)
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"cannot tell the format of {file}: end its name with {' or '.join(suffixes)}")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {file}: it is a folder, or its folder is missing or read-only")
    return path


@contextlib.contextmanager
def writing(what: object) -> Iterator[None]:
    """Turn a full disk, or any other failure to write, into one message."""
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write {error.filename or what}: {error.strerror}") from None
