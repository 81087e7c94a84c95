"""Find a saved agent: a run's folder, a checkpoint, or one that ships with the package."""

from pathlib import Path
from typing import NamedTuple

from a3c.errors import BadInput
from a3c.store.checkpoint import Checkpoint

SHIPPED = Path(__file__).parent.parent / "agents"


class SavedAgent(NamedTuple):
    file: Path
    checkpoint: Checkpoint
    warnings: list[str]


def read_agent(name: str | Path) -> SavedAgent:
    """Of a folder, take best.pt; or latest.pt, if that is missing or damaged."""
    first, *others = _candidates(name)
    try:
        return SavedAgent(first, Checkpoint.read(first), [])
    except BadInput as error:
        if not others:
            raise
        return SavedAgent(others[0], Checkpoint.read(others[0]), [f"{error}; using {others[0].name} instead"])


def _candidates(name: str | Path) -> list[Path]:
    source = Path(name).expanduser()
    if not source.exists():
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.pt"))}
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
