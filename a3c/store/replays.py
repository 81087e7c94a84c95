"""The workers' replays in a run's folder: a file for each worker, written when it stops and read when it starts."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from a3c.rollouts.replay import Replay

_SPARE_BYTES = 2**28  # the last checkpoint is written afterwards, and matters more


def replay_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if re.fullmatch(r"replay-\d+-of-\d+\.npy", file.name))


def partial_replay_files(folder: Path) -> list[Path]:
    """Return what the workers that were stopped in the middle of writing have left."""
    return list(folder.glob(".replay-*-of-*.npy.partial"))


def save_replay(replay: Replay, folder: Path, rank: int, workers: int) -> None:
    """Write its lanes end to end, one at a time. The files of another number of workers are then out of date."""
    file = folder / _name(rank, workers)
    slots = sum(map(replay.filled, range(replay.lanes)))
    if not slots:
        return
    if shutil.disk_usage(folder).free < workers * slots * replay.slot_type.itemsize + _SPARE_BYTES:
        raise OSError("the disk has too little room")
    partial = file.with_name(f".{file.name}.partial")
    try:
        with partial.open("wb") as stream:
            header = {"descr": replay.slot_type.descr, "fortran_order": False, "shape": (slots,)}
            np.lib.format.write_array_header_1_0(stream, header)
            for lane in range(replay.lanes):
                stream.write(replay.slots_of(lane).data)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    for other in replay_files(folder):
        if not other.name.endswith(f"-of-{workers}.npy"):
            other.unlink(missing_ok=True)


def load_replay(replay: Replay, folder: Path, rank: int, lane_counts: Sequence[int]) -> None:
    """Take this worker's own file; or, if another number of workers wrote them, its lanes' share of all the files."""
    own = folder / _name(rank, len(lane_counts))
    files = replay_files(folder)
    first, lanes = sum(lane_counts[:rank]), sum(lane_counts)
    if any(file.name.endswith(f"-of-{len(lane_counts)}.npy") for file in files):
        files, first, lanes = [own] if own in files else [], 0, replay.lanes
    saved = [np.load(file, mmap_mode="r") for file in files]
    if any(slots.dtype != replay.slot_type or slots.ndim != 1 for slots in saved):
        raise ValueError("it is of another task")
    starts = np.cumsum([0, *map(len, saved)])
    for lane in range(replay.lanes if saved else 0):
        begin, end = (starts[-1] * (first + lane + edge) // lanes for edge in (0, 1))
        pieces = [slots[max(0, begin - at) : max(0, end - at)] for slots, at in zip(saved, starts, strict=False)]
        replay.fill(lane, np.concatenate(pieces))


def _name(rank: int, workers: int) -> str:
    return f"replay-{rank + 1}-of-{workers}.npy"
