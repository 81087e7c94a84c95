"""A run's folder, which one process at a time may write to."""

import contextlib
import itertools
import re
import time
from pathlib import Path

from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint, Progress
from a3c.store.events import Events
from a3c.store.files import Journal, Row, encode_rows, hold_lock, read_rows, replace_file

VERSION = 1  # of the folder's logs; each row of launches.jsonl has it
LOGS = ("launches", "progress", "episodes", "evals")
_RUN_FILES = ("latest.pt", "best.pt", "config.toml", *(f"{name}.jsonl" for name in LOGS))


def run_files(path: Path) -> list[str]:
    """Return the names of the files in `path` that a run would write."""
    try:
        return [name for name in _RUN_FILES if (path / name).exists()]
    except OSError as error:
        raise BadInput(f"cannot use the folder {path}: {error.strerror}") from None


def refuse_existing_run(path: Path) -> None:
    if found := run_files(path):
        remedy = "continue it with --resume, or choose" if "latest.pt" in found else "choose"
        raise BadInput(f"{path} already holds a run ({found[0]}): {remedy} another --run-dir")


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Take an existing folder's lock. The kernel drops it when this process ends, however it ends."""
        self.path = path
        self.latest, self.best = path / "latest.pt", path / "best.pt"
        try:
            self._lock = (path / ".lock").open("a")
        except OSError as error:
            raise BadInput(f"cannot write to {path}: {error.strerror}") from None
        self.locked = hold_lock(
            self._lock, f"another process is training in {path}: stop it, or choose another --run-dir"
        )
        self._logs = {name: Journal(path / f"{name}.jsonl") for name in LOGS}
        self.events = Events(path)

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

    def rewind(self, progress: Progress) -> None:
        """Drop torn lines, and what was logged after the checkpoint, so that the logs show one curve."""
        for name in LOGS:
            file = self.path / f"{name}.jsonl"
            rows = read_rows(file)
            if name == "episodes":
                rows = itertools.islice(rows, progress.episodes)
            elif name != "launches":
                rows = (row for row in rows if row.get("steps", 0) <= progress.steps)
            replace_file(file, encode_rows(rows))

    def best_mean(self) -> float | None:
        evaluation = Checkpoint.read(self.best).evaluation if self.best.exists() else None
        return evaluation["mean"] if evaluation else None

    def log(self, name: str, *rows: Row) -> None:
        self._logs[name].add(encode_rows(rows))

    def flush(self) -> None:
        for journal in (*self._logs.values(), self.events.journal):
            journal.flush()


def _new_folder(env: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", env.rpartition(":")[2]).strip("-") + time.strftime("-%Y%m%d-%H%M%S")
    Path("runs").mkdir(exist_ok=True)
    for copy in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            path = Path("runs", name if copy == 1 else f"{name}-{copy}")
            path.mkdir()
            break
    return path
