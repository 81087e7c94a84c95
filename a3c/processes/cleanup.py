"""Whatever a task starts belongs to its worker, and goes when that does: its processes, and their files in /dev/shm.

The supervisor and its children adopt their orphaned descendants. So even a daemon stays below its worker while that
lives, and comes to the supervisor when it dies. All stay in one process group, which Ctrl-Z and schedulers rely on.
"""

import contextlib
import ctypes
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import psutil

_SHARED_MEMORY = Path("/dev/shm")
_PR_SET_CHILD_SUBREAPER = 36
_TERMINATE_SECONDS = 0.5


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def shared_files() -> set[Path]:
    with contextlib.suppress(OSError):
        return set(_SHARED_MEMORY.iterdir())
    return set()


def files_held_by(processes: Iterable[psutil.Process]) -> set[Path]:
    """Return the files in /dev/shm that these processes have open or mapped."""
    held = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            held |= {Path(mapped.path) for mapped in process.memory_maps()}
            held |= {Path(opened.path) for opened in process.open_files()}
    return {file for file in held if file.parent == _SHARED_MEMORY}


def clean_up(processes: Collection[psutil.Process], files: Collection[Path], older_files: Collection[Path]) -> None:
    """End these processes and their descendants. Then remove `files` and theirs, but none that is older or in use."""
    family = list(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            family += process.children(recursive=True)
    left_over = {*files, *files_held_by(family)}.difference(older_files)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with contextlib.suppress(psutil.Error):
                end(process)
        _, family = psutil.wait_procs(family, _TERMINATE_SECONDS)
    left_over &= shared_files()
    if left_over:
        for file in left_over - files_held_by(p for p in psutil.process_iter() if p.pid != os.getpid()):
            with contextlib.suppress(OSError):
                file.unlink()


class Orphans:
    """The supervisor's view: any child of its that it did not start itself was left by one of its children."""

    def __init__(self) -> None:
        self._helpers: set[int] = set()
        self._workers: set[int] = set()  # they become its children if their forkserver dies

    @contextlib.contextmanager
    def starting_helpers(self) -> Iterator[None]:
        """Spare the processes that start within, and all that are there while no worker is."""
        adopt_orphans()
        before = _children() if self._workers else set()
        yield
        self._helpers |= _children() - before

    def add_worker(self, pid: int) -> None:
        self._workers.add(pid)

    def clear_after(self, pid: int, files: Collection[Path], older_files: Collection[Path]) -> None:
        """Call it once this worker has ended."""
        self._workers.discard(pid)
        spared = self._helpers | self._workers
        clean_up([child for child in psutil.Process().children() if child.pid not in spared], files, older_files)


def _children() -> set[int]:
    return {child.pid for child in psutil.Process().children()}
