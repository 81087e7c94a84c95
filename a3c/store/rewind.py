"""Make a run's folder agree with the checkpoint that it goes on from, so that its logs show one curve."""

import itertools
import os
import re
import shutil
from pathlib import Path

from a3c.store.checkpoint import Progress
from a3c.store.events import copy_events_after, drop_events_after, event_files
from a3c.store.files import encode_rows, read_rows, replace_file
from a3c.store.replays import replay_files

_CHUNK_BYTES = 2**20


def rewind_logs(folder: Path, progress: Progress) -> None:
    """Drop torn lines, and what was logged after the checkpoint."""
    _keep_first_lines(folder / "episodes.jsonl", progress.episodes - progress.episodes_unlogged)
    replace_file(folder / "launches.jsonl", encode_rows(read_rows(folder / "launches.jsonl")))
    for name in ("progress.jsonl", "evals.jsonl"):
        kept = (row for row in read_rows(folder / name) if _steps_of(row) <= progress.steps)
        replace_file(folder / name, encode_rows(kept))
    for file in event_files(folder):
        drop_events_after(file, progress.steps)


def set_aside_future(folder: Path, progress: Progress, *, with_best: bool) -> str:
    """Before going back, put all that came after the checkpoint into a new subfolder. Return that one's name.

    The logs get other names there, so that `a3c.plot` does not take it for a run. TensorBoard shows it as a branch.
    """
    name = next(name for name in (f"abandoned-{n}" for n in itertools.count(1)) if not (folder / name).exists())
    aside = folder / name
    aside.mkdir()
    if (folder / "latest.pt").exists():
        shutil.copyfile(folder / "latest.pt", aside / "latest.pt")
    for log in ("progress", "evals"):
        later = (row for row in read_rows(folder / f"{log}.jsonl") if _steps_of(row) > progress.steps)
        replace_file(aside / f"later-{log}.jsonl", encode_rows(later))
    episodes = folder / "episodes.jsonl"
    if episodes.exists():
        with episodes.open("rb") as source, (aside / "later-episodes.jsonl").open("wb") as target:
            source.seek(_end_of_lines(episodes, progress.episodes - progress.episodes_unlogged))
            shutil.copyfileobj(source, target)
    for file in event_files(folder):
        copy_events_after(file, progress.steps, aside)
    for file in list(folder.iterdir()):
        if _number_of(file) > progress.steps or (with_best and file.name == "best.pt"):
            file.rename(aside / file.name)
    for file in replay_files(folder):
        file.rename(aside / file.name)
    return name


def holds_later_work(folder: Path, progress: Progress) -> bool:
    """Whether the run saved itself after this checkpoint. A kill leaves only rows that no checkpoint ever covered."""
    endings = (row for row in read_rows(folder / "progress.jsonl") if "stopped" in row)
    return max([0, *map(_steps_of, endings), *map(_number_of, folder.iterdir())]) > progress.steps


def _number_of(file: Path) -> int:
    numbered = re.fullmatch(r"step-(\d+)\.pt", file.name)
    return int(numbered[1]) if numbered else 0


def _steps_of(row: dict[str, object]) -> float:
    steps = row.get("steps")
    return steps if isinstance(steps, int | float) else 0


def _keep_first_lines(file: Path, lines: int) -> None:
    """Cut the file in place, since it can run to gigabytes."""
    file.touch()
    os.truncate(file, _end_of_lines(file, lines))


def _end_of_lines(file: Path, lines: int) -> int:
    """Return the offset after this many whole lines, or after the last whole one if there are fewer."""
    end = 0
    with file.open("rb") as stream:
        while lines and (chunk := stream.read(_CHUNK_BYTES)):
            taken = min(lines, chunk.count(b"\n"))
            if taken:
                rest = chunk.split(b"\n", taken)[-1] if taken == lines else chunk.rpartition(b"\n")[2]
                end = stream.tell() - len(rest)
            lines -= taken
    return end
