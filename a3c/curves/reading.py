"""Curves from run folders, and from the table of published ones."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import ENV_FN, MODEL_FN, Settings
from a3c.errors import BadInput
from a3c.store.config_file import read_table, recorded
from a3c.store.files import Row, read_rows
from envs.atari.names import atari_protocol

AXES = {"steps": ("steps", 1), "hours": ("seconds", 3600), "core-hours": ("cpu_seconds", 3600)}


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict[str, Any]  # as its config.toml spells them
    named: set[str]
    origin: str  # which a copy of the folder shares
    x: np.ndarray
    scores: np.ndarray
    registration: str  # what its task's id meant, if that is known
    has_functions: bool  # whether env_fn or model_fn made a part of it, which its settings then cannot describe

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def task(self) -> str:
        protocol = atari_protocol(self.settings["env"])
        return protocol.game + " (sticky actions)" * bool(protocol.sticky_actions) if protocol else self.settings["env"]

    def shown(self, name: str) -> str:
        return str(self.settings.get(name, "-"))


def find_runs(paths: Sequence[str]) -> list[Path]:
    """Each path is a run's folder, or has run folders somewhere below it."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not (found := sorted(file.parent for file in Path(path).expanduser().glob("**/progress.jsonl"))):
            raise BadInput(f"there is no run in {path}: it holds no progress.jsonl")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def read_run(folder: Path, axis: str, score: str, warn: Callable[[str], None]) -> Run:
    """Raise BadInput if there is no curve to be had."""
    key, unit = AXES[axis]
    progress = _sound_rows(folder / "progress.jsonl", ("steps", key), "score", warn)
    if score == "training":
        points = [(row[key], row["score"]) for row in progress if row["score"] is not None]
    else:  # an evaluation stands at the moment of its snapshot
        steps, costs = ([0, *(row[name] for row in progress)] for name in ("steps", key))
        rows = _sound_rows(folder / "evals.jsonl", ("steps", "mean"), "mean", warn)
        rows = [row for row in rows if not row.get("cut_short")] or rows
        points = [(r["steps"] if key == "steps" else np.interp(r["steps"], steps, costs), r["mean"]) for r in rows]
    if not points:
        raise BadInput(f"there is no {score} score yet in {folder}")
    settings, named = _settings_of(folder)
    x, scores = np.array(sorted(points, key=lambda point: point[0])).T
    first_launch = next(read_rows(folder / "launches.jsonl"), None)
    origin = repr((settings["seed"], first_launch or settings, progress[:1]))
    launch = first_launch or {}
    names = {"env": f"{launch.get('task', 'task')} (custom)", "model": launch.get("model", "custom")}
    names = {setting: name for setting, name in names.items() if settings.get(setting) in (ENV_FN, MODEL_FN)}
    return Run(folder, settings | names, named, origin, x / unit, scores, launch.get("registration", ""), bool(names))


def published(task: str) -> dict[str, np.ndarray]:
    """Return each source's (steps, score) rows."""
    curves = defaultdict(list)
    with (Path(__file__).parent / "published.csv").open() as table:
        for row in csv.DictReader(table):
            if row["game"] == task:
                curves[row["source"]].append((float(row["steps"]), float(row["score"])))
    return {source: np.array(points) for source, points in curves.items()}


def _settings_of(folder: Path) -> tuple[dict[str, Any], set[str]]:
    file = folder / "config.toml"
    table = read_table(file)
    settings, named, _ = recorded(table) or (table, set(table), "")
    problems = Settings.read(settings)[1]
    problems += [f"it names no {name}" for name in ("env", "recipe", "algorithm", "seed") if name not in settings]
    if problems:
        raise BadInput(f"cannot tell from {file} what ran: {problems[0]}")
    return settings, named


def _sound_rows(file: Path, numbers: Sequence[str], score: str, warn: Callable[[str], None]) -> list[Row]:
    """Name any damage, but for a last line that a live run has not finished."""

    def is_sound(row: Row) -> bool:
        has_score = _is_number(row.get(score)) or (score in row and row[score] is None)
        return has_score and all(_is_number(row.get(name)) for name in numbers)

    try:
        lines = sum(bool(line.strip()) for line in file.read_bytes().split(b"\n")[:-1]) if file.exists() else 0
        rows = list(filter(is_sound, read_rows(file)))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    if lines > len(rows):
        warn(f"left out {lines - len(rows)} of the {lines} rows of {file}, which are damaged")
    return rows


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
