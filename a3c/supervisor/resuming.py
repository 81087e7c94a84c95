"""Which run a launch continues, what it may change, and what its user should know."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config import SETTINGS, Config, flag, parse_settings
from a3c.config.defaults import is_record
from a3c.config.files import read_settings, to_toml
from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint
from a3c.store.files import Row
from a3c.store.folder import RunFolder, has_launch, run_files
from a3c.store.rewind import holds_later_work
from a3c.trainers.parts import learning_rate
from envs import atari_protocol

_RESOLVED = ("workers", "envs_per_worker", "engine")  # config.toml has what "auto" came to


@dataclass(frozen=True, kw_only=True)
class Resumed:
    """The run that a launch continues."""

    folder: RunFolder
    checkpoint: Checkpoint
    best: Row | None  # the evaluation of best.pt
    goes_back: bool  # whether the folder holds weights from after the checkpoint
    abandons_best: bool
    warnings: tuple[str, ...]


def run_to_resume(given: Mapping[str, Any]) -> Resumed | None:
    file = _checkpoint_to_resume(given)
    if file is None:
        return None
    if not has_launch(file.parent):
        _refuse_foreign_folder(file)
    folder = RunFolder(file.parent)
    checkpoint = Checkpoint.read(file)
    refuse_changes(checkpoint.settings, given)
    steps = checkpoint.progress.steps
    _refuse_stranger(checkpoint, file)

    best, warnings = None, []
    if (folder.path / "best.pt").exists():
        try:
            best = Checkpoint.read(folder.path / "best.pt")
        except BadInput as error:
            warnings.append(f"{error}; the run goes on without it, and its next evaluation will replace it")
    abandons_best = best is not None and best.progress.steps > steps
    return Resumed(
        folder=folder,
        checkpoint=checkpoint,
        best=best.evaluation if best and not abandons_best else None,
        goes_back=file.name != "latest.pt" or abandons_best or holds_later_work(folder.path, checkpoint.progress),
        abandons_best=abandons_best,
        warnings=(*warnings, *_ignored_edits(folder.path, checkpoint, given)),
    )


def _checkpoint_to_resume(given: Mapping[str, Any]) -> Path | None:
    if given.get("resume"):
        path = Path(given["resume"])
    elif given.get("resume_if_exists") and given.get("run_dir") and run_files(Path(given["run_dir"])):
        path = Path(given["run_dir"])
    else:
        return None
    if path.is_file():
        return path
    found = run_files(path)
    if "latest.pt" not in found:
        hint = f"; to go on from best.pt, use --resume {path / 'best.pt'}" if "best.pt" in found else ""
        raise BadInput(f"there is no run to resume in {path}: it has no latest.pt{hint}")
    return path / "latest.pt"


def _refuse_foreign_folder(file: Path) -> None:
    """A latest.pt that was copied or rescued may go on where it is, if that touches nothing of anybody else's."""
    if file.name != "latest.pt":
        raise BadInput(f"{file} is not in a run's folder; to start a new run from it, use --init-from")
    checkpoint, folder = Checkpoint.read(file), file.parent
    files = [*(folder / name for name in run_files(folder)), *folder.glob("step-*.pt")]
    if others := [other for other in files if other.stat().st_size and not _is_of_run(other, checkpoint)]:
        raise BadInput(
            f"{file} is not in a run's folder, and going on there would overwrite {others[0]}: "
            "move it to a folder of its own, or start a new run from it with --init-from"
        )


def _is_of_run(file: Path, checkpoint: Checkpoint) -> bool:
    """Whether this is a checkpoint of the same run, or its config.toml just as it was written."""
    try:
        if file.suffix == ".pt":
            return not _differences(checkpoint.settings, Checkpoint.read(file).settings)
        if file.name != "config.toml":
            return False
        text = file.read_text()
        listed, problems = parse_settings(tomllib.loads(text))
    except (ValueError, OSError):
        return False
    is_unedited = not problems and is_record(listed) and to_toml(listed) == text
    return is_unedited and not _differences(checkpoint.settings, listed)


def _refuse_stranger(checkpoint: Checkpoint, file: Path) -> None:
    neighbour = file.with_name("best.pt" if file.name == "latest.pt" else "latest.pt")
    try:
        other = _differences(Checkpoint.read(neighbour).settings, checkpoint.settings)
    except BadInput:  # a damaged latest.pt is a good reason to go back
        return
    if other:
        raise BadInput(f"{file} is from another run than {neighbour}, with another {flag(other[0])}: use --init-from")


def refuse_changes(saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if problems := [
        f"{flag(name)} cannot change in a resumed run: it was {saved[name]}, and is now {given[name]}"
        for name in _differences(saved, given)
    ]:
        raise BadInput(*problems)


def _differences(saved: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Return the settings that define a run and that differ."""

    def meaning(name: str, value: Any) -> Any:
        if (name, value) == ("recipe", "auto"):
            return saved[name]
        return (name == "env" and atari_protocol(value)) or value

    fixed = (name for name in given if name in saved and SETTINGS[name].metadata["fixed"])
    return [name for name in fixed if meaning(name, given[name]) != meaning(name, saved[name])]


def refuse_unused(before: Config, now: Config) -> None:
    if problems := [
        why for name in SETTINGS if getattr(before, name) != getattr(now, name) and (why := now.why_unused(name))
    ]:
        raise BadInput(*problems)


def resume_notices(before: Config, now: Config, steps: int) -> list[str]:
    notices = [f"resuming at step {steps:,}"]
    if now.steps != before.steps:
        notices.append(
            f"the budget goes from {before.steps:,} to {now.steps:,} steps, and with it the learning rate "
            f"from {learning_rate(before, steps):.3g} to {learning_rate(now, steps):.3g}"
        )
    notices += now.trainer.resume_notices(now)
    if steps >= now.steps:
        notices.append(f"the budget of {now.steps:,} steps is spent: raise --steps to train on")
    return notices


def _ignored_edits(folder: Path, saved: Checkpoint, given: Mapping[str, Any]) -> list[str]:
    try:
        listed, _ = parse_settings(read_settings(str(folder / "config.toml")))
    except BadInput:  # it is only a record, and is about to be written anew
        return []
    edits = [
        f"{flag(name)} {value}"
        for name, value in listed.items()
        if name not in (*given, *_RESOLVED) and value != saved.settings.get(name, value)
    ]
    return [f"a resume does not read config.toml; if you meant these, pass them: {' '.join(edits)}"] if edits else []
