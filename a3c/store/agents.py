"""Find a saved agent: a run's folder, a checkpoint, or one that ships with the package."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint
from a3c.store.files import Row, read_rows
from a3c.store.shipped import shipped_agents

MOST_UNSCORED = 0.25  # the share of a run that may follow its last evaluation before best.pt is too old


class SavedAgent(NamedTuple):
    file: Path
    checkpoint: Checkpoint
    warnings: list[str]


def read_agent(name: str | Path) -> SavedAgent:
    """Of a folder, take best.pt; or latest.pt, if the run's later weights had no chance to be the best.

    Each stands in for the other if that is missing or damaged.
    """
    files, warnings = _candidates(name), []
    if len(files) > 1 and (why := _why_outdated(files[0].parent)):
        files.reverse()
        warnings.append(f"using latest.pt, since {why}; name {files[1]} for the best of the weights that were scored")
    first, *others = files
    try:
        agent = SavedAgent(first, Checkpoint.read(first), warnings)
    except BadInput as error:
        if not others:
            raise
        agent = SavedAgent(others[0], Checkpoint.read(others[0]), [f"{error}; using {others[0].name} instead"])
    if agent.checkpoint.progress.steps and not agent.checkpoint.progress.has_learnt:
        agent.warnings.append(f"{agent.file} was saved before its run's first update")
    return agent


def _why_outdated(folder: Path) -> str:
    """Evaluations stop finishing when games grow very long, which leaves an early agent as the best."""
    progress, evaluations = (list(read_rows(folder / log)) for log in ("progress.jsonl", "evals.jsonl"))
    scored = _last_step(row for row in evaluations if not row.get("cut_short"))
    trained = _last_step(progress)
    if _last_step(row for row in progress if row.get("unscored")) > scored:
        return "the run's last evaluation did not finish"
    if evaluations and scored < (1 - MOST_UNSCORED) * trained:
        return f"only the first {scored:,} steps of {trained:,} were evaluated"
    return ""


def _last_step(rows: Iterable[Row]) -> int:
    return max((row["steps"] for row in rows if isinstance(row.get("steps"), int)), default=0)


def _candidates(name: str | Path) -> list[Path]:
    source = Path(name).expanduser()
    if not source.exists():
        shipped = shipped_agents()
        if str(name).lower() not in shipped:
            raise BadInput(
                f"there is no run folder or checkpoint {source}; the shipped agents are {', '.join(shipped)}"
            )
        return [shipped[str(name).lower()]]
    if not source.is_dir():
        return [source]
    if files := [file for file in (source / "best.pt", source / "latest.pt") if file.exists()]:
        return files
    runs = sorted(file.parent for file in source.glob("*/latest.pt"))
    raise BadInput(f"{source} holds neither best.pt nor latest.pt" + (f"; did you mean {runs[-1]}?" if runs else ""))
