"""Import a C extension, but never one that was built from other sources than those beside it."""

import hashlib
import importlib
from pathlib import Path
from types import ModuleType

_SHARED_HEADERS = Path(__file__).parent / "include"


class StaleExtensionError(ImportError):
    pass


def source_files(folder: Path) -> list[Path]:
    """Return an extension's C files, with the headers that all share."""
    return sorted([*_SHARED_HEADERS.glob("*.h"), *folder.glob("*.[ch]")], key=lambda path: path.name)


def source_digest(folder: Path) -> str:
    """Fingerprint an extension's sources. The build stamps it with this."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_files(folder))).hexdigest()[:16]


def load_extension(name: str, sources: Path) -> ModuleType | None:
    """Return the extension, or None if it was not built."""
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError:
        return None
    if source_digest(sources) != module.SOURCE_DIGEST:
        raise StaleExtensionError(
            f"{name} was built from other C sources than those in {sources}: "
            "rebuild it with `pip install -e .` in the checkout"
        )
    return module
