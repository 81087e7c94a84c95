"""The agents that ship with the package. `--help` lists them, so this imports no torch."""

from pathlib import Path

SHIPPED = Path(__file__).parent.parent / "agents"


def shipped_agents() -> dict[str, Path]:
    return dict(sorted((file.stem, file) for file in SHIPPED.glob("*.pt")))
