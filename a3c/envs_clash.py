"""Many projects have an `envs.py` or `envs/` of their own, and Python looks in the current folder first."""

import importlib.util
import os
import sys
from pathlib import Path

_OURS = Path(__file__).parent.parent / "envs" / "__init__.py"


def import_bundled_envs() -> None:
    """Make `envs` mean this distribution's package. Only for processes that are ours alone."""
    if "envs" not in sys.modules:
        spec = importlib.util.spec_from_file_location("envs", _OURS)
        assert spec and spec.loader
        sys.modules["envs"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["envs"])


def check_envs_clash() -> None:
    """In the user's own process `envs` is theirs to decide, so name the clash and leave it."""
    spec = importlib.util.find_spec("envs")
    if spec and not (spec.origin and Path(spec.origin).samefile(_OURS)):
        theirs = spec.origin or next(iter(spec.submodule_search_locations or []))
        raise ImportError(f"{theirs} hides hogwild-a3c's own package `envs`: rename it, or use the a3c command")


def hidden_envs() -> Path | None:
    """Return the user's `envs` in the current folder, which ours hides, if there is one."""
    found = (path.resolve() for path in (Path("envs.py"), Path("envs")) if path.exists())
    return next((path for path in found if path != _OURS.parent.resolve()), None)


def path_without_other_envs() -> list[str]:
    """Return `sys.path` less the folders in which `envs` is not ours."""
    folders = [Path(entry).resolve() for entry in sys.path]
    ours = _OURS.parent.parent.resolve()
    return [str(f) for f in folders if f == ours or not any(os.path.lexists(f / name) for name in ("envs.py", "envs"))]
