"""Import a C extension, but never one that was built from other sources than those beside it."""

import hashlib
import importlib
from pathlib import Path
from types import ModuleType


class StaleExtensionError(ImportError):
    pass


def source_digest(folder: Path) -> str:
    """Fingerprint the C sources in a folder. The build stamps each extension with this."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]")))).hexdigest()[:16]


def load_extension(name: str, sources: Path) -> ModuleType | None:
    """Return the extension, or None if the install had no compiler to build it."""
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
