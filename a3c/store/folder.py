"""A run's folder, which one process at a time may write to."""

import contextlib
import errno
import itertools
import os
import re
import tempfile
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint
from a3c.store.events import Events
from a3c.store.files import Journal, Row, encode_rows, hold_lock, read_rows, replace_file

VERSION = 2  # of the folder's logs; each row of launches.jsonl has it
LOGS = ("launches", "progress", "episodes", "evals")
_RUN_FILES = ("latest.pt", "best.pt", "config.toml", "trace.npz", *(f"{name}.jsonl" for name in LOGS))


def run_files(path: Path) -> list[str]:
    """Return the names of the files in `path` that a run would write."""
    try:
        return [name for name in _RUN_FILES if (path / name).exists()]
    except OSError as error:
        raise BadInput(f"cannot use the folder {path}: {error.strerror}") from None


def has_launch(path: Path) -> bool:
    """Whether a run was ever launched in this folder, which makes the files with a run's names its own."""
    return any({"format", "steps", "versions"} <= row.keys() for row in read_rows(path / "launches.jsonl"))


def refuse_existing_run(path: Path) -> None:
    if found := run_files(path):
        remedy = "continue it with --resume, or choose" if "latest.pt" in found else "choose"
        raise BadInput(f"{path} already holds a run ({found[0]}): {remedy} another --run-dir")


class FolderLost(OSError):
    """The folder that a run locked has been deleted or emptied, and another run may be at its path."""


class RunFolder:
    """`path` is the folder as the user named it, for messages. `files` is where to read and write.

    That goes through an open descriptor, so it stays this very folder if it is moved or replaced, or if the process
    changes its directory.
    """

    def __init__(self, path: Path) -> None:
        """Take an existing folder's lock. The kernel drops it when this process ends, however it ends."""
        self.path = path
        self.absolute = path.absolute()
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            weakref.finalize(self, os.close, descriptor)
            self.files = Path(f"/proc/self/fd/{descriptor}")
            self.files_for_children = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
            self._lock = (self.files / ".lock").open("a")
        except OSError as error:
            raise BadInput(f"cannot write to {path}: {error.strerror}") from None
        self.locked = hold_lock(
            self._lock, f"another process is training in {path}: stop it, or choose another --run-dir"
        )
        self._logs = {name: Journal(self.files / f"{name}.jsonl") for name in LOGS}
        self.events = Events(self.files)

    @classmethod
    def create(cls, run_dir: str | None, env: str) -> "RunFolder":
        try:
            if run_dir:
                path = Path(run_dir)
                path.mkdir(parents=True, exist_ok=True)
            else:
                path = _new_folder(env)
        except OSError as error:
            raise BadInput(
                f"cannot make the folder {error.filename}: {error.strerror}; choose another --run-dir"
            ) from None
        folder = cls(path)
        refuse_existing_run(path)
        return folder

    def log(self, name: str, *rows: Row) -> None:
        self._logs[name].add(encode_rows(rows))

    def flush(self) -> None:
        with self.writing():
            for journal in (*self._logs.values(), self.events.journal):
                journal.flush()

    def save(self, checkpoint: Checkpoint, name: str) -> None:
        with self.writing():
            checkpoint.write(self.files / name)

    def copy(self, name: str, new_name: str) -> None:
        with self.writing():
            replace_file(self.files / new_name, (self.files / name).read_bytes())

    def rescue(self, checkpoint: Checkpoint) -> Path:
        """Save the run beside a folder that was lost. Return the new folder."""
        self.absolute.parent.mkdir(parents=True, exist_ok=True)
        refuge = Path(tempfile.mkdtemp(prefix=f"{self.absolute.name}-rescued-", dir=self.absolute.parent))
        checkpoint.write(refuge / "latest.pt")
        return refuge

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Raise FolderLost unless the lock is still the folder's, and name files in errors as the user knows them."""
        try:
            is_ours = os.path.samestat(os.fstat(self._lock.fileno()), (self.files / ".lock").stat())
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            raise FolderLost(errno.ENOENT, "it was deleted or emptied while the run went on", str(self.path))
        try:
            yield
        except OSError as error:
            file = str(error.filename or self.files).replace(str(self.files), str(self.path))
            raise OSError(error.errno, error.strerror, file) from None


def _new_folder(env: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", env.rpartition(":")[2]).strip("-")[:100] + time.strftime("-%Y%m%d-%H%M%S")
    Path("runs").mkdir(exist_ok=True)
    for copy in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            path = Path("runs", name if copy == 1 else f"{name}-{copy}")
            path.mkdir()
            break
    return path
