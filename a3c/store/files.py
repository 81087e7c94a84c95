"""Files that stay whole through a kill, a full disk or a second writer."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from a3c.errors import BadInput

Row = dict[str, Any]


def replace_file(file: Path, content: bytes) -> None:
    """Leave either the old content or the new, whatever happens."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        partial.unlink(missing_ok=True)


def hold_lock(file: IO[str], if_taken: str) -> bool:
    """Lock `file` until it is closed, or raise BadInput(if_taken). Return False where that cannot be done."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInput(if_taken) from None
    except OSError:  # some cluster file systems have no locks
        return False
    return True


class Journal:
    """A file that only grows. What a full disk refuses is kept for the next `flush`."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._waiting = bytearray()

    def add(self, content: bytes) -> None:
        self._waiting += content

    def flush(self) -> None:
        try:
            with self._file.open("ab", buffering=0) as stream:
                while self._waiting:
                    del self._waiting[: stream.write(self._waiting)]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._file)) from None


def encode_rows(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows).encode()


def read_rows(file: Path) -> Iterator[Row]:
    """Yield the rows of a JSON Lines file, passing over a line that a kill has torn."""
    if not file.exists():
        return
    with file.open("rb") as stream:
        for line in stream:
            try:
                row = json.loads(line)
            except ValueError:
                continue
            if isinstance(row, dict):
                yield row
