"""Find a saved agent: a run's folder, a checkpoint, or one that ships with the package."""

from pathlib import Path
from typing import NamedTuple

from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint
from a3c.store.files import read_rows
from a3c.store.shipped import shipped_agents

MOST_UNSCORED = 0.25  # the share of a run that may follow its last evaluation before best.pt gets a warning


class SavedAgent(NamedTuple):
    file: Path
    checkpoint: Checkpoint
    warnings: list[str]


def read_agent(name: str | Path) -> SavedAgent:
    """Of a folder, take best.pt; or latest.pt, if that is missing or damaged."""
    first, *others = _candidates(name)
    try:
        return SavedAgent(first, Checkpoint.read(first), _outdated(first) if others else [])
    except BadInput as error:
        if not others:
            raise
        return SavedAgent(others[0], Checkpoint.read(others[0]), [f"{error}; using {others[0].name} instead"])


def _outdated(best: Path) -> list[str]:
    """Evaluations stop finishing when games grow very long, which leaves an early agent as the best."""
    scored, trained = (_last_step(best.with_name(log)) for log in ("evals.jsonl", "progress.jsonl"))
    if not 0 < scored < (1 - MOST_UNSCORED) * trained:
        return []
    return [
        f"best.pt is the best of only the first {scored:,} steps of {trained:,}, since no later weights were scored; "
        f"the last weights are in {best.with_name('latest.pt')}"
    ]


def _last_step(log: Path) -> int:
    return max((row["steps"] for row in read_rows(log) if isinstance(row.get("steps"), int)), default=0)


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
