"""TensorBoard's event file, from tensorboardX's records.

`SummaryWriter` is not used: it writes from a thread that dies on a full disk, and its `flush` leaves its queue.
"""

import os
import re
import struct
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from a3c.store.files import Journal, replace_file

_CHECKSUM_BYTES = 4
_HEAD_BYTES = 8 + _CHECKSUM_BYTES  # a record's length, and that number's checksum


class Events:
    def __init__(self, folder: Path) -> None:
        # TensorBoard reads files in the order of their names, even if this launch's clock is behind the last one's.
        stamps = (re.match(r"events\.out\.tfevents\.(\d+)", file.name) for file in folder.iterdir())
        stamp = max([int(time.time()), *(int(match[1]) + 1 for match in stamps if match)])
        self.journal = Journal(folder / f"events.out.tfevents.{stamp}.{os.getpid()}")
        self._add(file_version="brain.Event:2")

    def begin(self, steps: int, config_toml: str) -> None:
        """Have TensorBoard forget what lies past `steps`. It ignores the first such marker, so every launch has one."""
        self._add(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._add(step=steps, summary=summary.text("config", re.sub("(?m)^", "    ", config_toml)))

    def scalars(self, steps: int, values: Mapping[str, float]) -> None:
        if values:
            entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
            self._add(step=steps, summary=Summary(value=entries))

    def _add(self, **content: Any) -> None:
        event = Event(wall_time=time.time(), **content).SerializeToString()
        for part in (struct.pack("<Q", len(event)), event):
            self.journal.add(part + struct.pack("<I", masked_crc32c(part)))


def event_files(folder: Path) -> list[Path]:
    """Return the run's own. Another program's, such as the task's, have a host's name where ours have a number."""
    return sorted(file for file in folder.iterdir() if re.fullmatch(r"events\.out\.tfevents\.\d+\.\d+", file.name))


def drop_events_after(file: Path, steps: int) -> None:
    """TensorBoard's default reader ignores the marker that `begin` writes, so take abandoned points out of the file."""
    kept = b"".join(record for event, record in _records(file) if event.step <= steps or event.HasField("session_log"))
    if len(kept) < file.stat().st_size:
        replace_file(file, kept)


def copy_events_after(file: Path, steps: int, folder: Path) -> None:
    """Write the points that `drop_events_after` would drop to a file of the same name in `folder`, if there are any."""
    records = list(_records(file))
    if any(event.step > steps and event.HasField("summary") for event, _ in records):
        later = (record for event, record in records if event.step > steps or event.HasField("file_version"))
        replace_file(folder / file.name, b"".join(later))


def _records(file: Path) -> Iterator[tuple[Event, bytes]]:
    """Yield each event with its bytes, as far as a kill has left them whole."""
    content = file.read_bytes()
    start = 0
    while start + _HEAD_BYTES <= len(content):
        end = start + _HEAD_BYTES + struct.unpack_from("<Q", content, start)[0] + _CHECKSUM_BYTES
        if end > len(content):
            return
        try:
            event = Event.FromString(content[start + _HEAD_BYTES : end - _CHECKSUM_BYTES])
        except DecodeError:
            return
        yield event, content[start:end]
        start = end
