"""Which run a launch continues, what it may change, and what its user should know."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config import Settings
from a3c.config.settings import MACHINE_SETTINGS
from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint, options_of
from a3c.store.config_file import is_as_written, read_table, recorded
from a3c.store.files import Row
from a3c.store.folder import RunFolder, has_launch, run_files
from a3c.store.rewind import holds_later_work
from a3c.trainers.schedules import Position, seconds_to_anneal
from a3c.wording import flag, typed
from envs.atari.names import atari_protocol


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
    """Whether this is a checkpoint of the same run, or its config.toml with nothing of the user's own in it."""
    try:
        if file.suffix == ".pt":
            return not _differences(checkpoint.settings, Checkpoint.read(file).settings)
        record = recorded(read_table(file)) if file.name == "config.toml" else None
        if not record or not is_as_written(file):
            return False
    except (ValueError, OSError):
        return False
    listed, problems = options_of(checkpoint.settings).read(record[0])
    return (
        not problems
        and record[0].keys() <= checkpoint.settings.keys()
        and not _differences(checkpoint.settings, listed)
    )


def _refuse_stranger(checkpoint: Checkpoint, file: Path) -> None:
    neighbour = file.with_name("best.pt" if file.name == "latest.pt" else "latest.pt")
    try:
        other = _differences(Checkpoint.read(neighbour).settings, checkpoint.settings)
    except BadInput:  # a damaged latest.pt is a good reason to go back
        return
    if other:
        raise BadInput(f"{file} is from another run than {neighbour}, with another {flag(other[0])}: use --init-from")


def refuse_changes(saved: Mapping[str, Any], config: Settings) -> None:
    now = config.values()
    if problems := [
        f"{flag(name)} cannot change in a resumed run: it was {saved[name]}, and is now {now[name]}"
        for name in _differences(saved, now, type(config))
    ]:
        raise BadInput(*problems)


def _differences(
    saved: Mapping[str, Any], other: Mapping[str, Any], options: type[Settings] | None = None
) -> list[str]:
    """Return the settings that define a run and that differ."""
    options = options or options_of(saved)
    before = options(**options.read(saved)[0]).values()  # with the default of each that it lacks

    def meaning(name: str, value: Any) -> Any:
        return (name == "env" and atari_protocol(value)) or value

    fixed = (name for name in before if name in other and not options.declared[name].free)
    return [name for name in fixed if meaning(name, other[name]) != meaning(name, before[name])]


def resume_notices(saved: Checkpoint, now: Settings) -> list[str]:
    progress = saved.progress
    notices = [f"resuming at step {progress.steps:,}"]
    position = Position(progress.steps, progress.seconds / seconds_to_anneal(now, progress.seconds))
    changes = []
    if now.steps != saved.settings["steps"]:
        changes.append(f"the budget goes from {saved.settings['steps']:,} to {now.steps:,} steps")
    if now.anneal_lr and abs(position.share(now) - progress.share) > 1e-6:
        rates = (now.lr * (1 - share) for share in (progress.share, position.share(now)))
        changes.append("the learning rate goes from {:.3g} to {:.3g}".format(*rates))
    notices += [", and ".join(changes)] if changes else []
    if progress.steps >= now.steps:
        notices.append(f"the budget of {now.steps:,} steps is spent: raise --steps to train on")
    if now.time_budget and progress.seconds >= now.time_budget:
        notices.append(f"the budget of {now.time_budget:g} s is spent: raise --time-budget to train on")
    return notices


def _ignored_edits(folder: Path, saved: Checkpoint, given: Mapping[str, Any]) -> list[str]:
    options = options_of(saved.settings)
    try:
        record = recorded(read_table(folder / "config.toml"))
    except BadInput:  # it is only a record, and is about to be written anew
        return []
    edits = [
        f"{flag(name)} {typed(options.declared[name].plain(value))}"
        for name, value in options.read(record[0] if record else {})[0].items()
        if name not in (*given, *MACHINE_SETTINGS) and value != saved.settings.get(name, value)
    ]
    return [f"a resume does not read config.toml; if you meant these, pass them: {' '.join(edits)}"] if edits else []
