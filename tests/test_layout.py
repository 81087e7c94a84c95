"""Only trainers know the algorithms. That imports point one way is checked by `lint-imports`; see pyproject.toml."""

import pkgutil
import re
from pathlib import Path

from a3c.trainers.registry import TRAINERS

ROOT = Path(__file__).parent.parent


def test_what_the_benchmarks_import_from_the_packages_exists():
    # No test runs them, so a name that moves would break them unseen.
    sources = "".join(file.read_text() for file in (ROOT / "benchmarks").glob("*.py"))
    imports = re.findall(r"from ((?:a3c|envs|shared_optim)[\w.]*) import ([\w, ]+)", sources)
    assert imports
    for module, names in imports:
        for name in names.split(","):
            pkgutil.resolve_name(f"{module}.{name.split()[0]}")


def test_nothing_outside_the_trainers_asks_which_algorithm_runs():
    names = "|".join(TRAINERS.keys() - {"a3c", "impala"})  # which also name a package and a network
    asks = re.compile(rf"""["']({names})["']|algorithm (==|!=|in|not in) ["'(]""")
    files = (file for file in (ROOT / "a3c").rglob("*.py") if file.parent.name not in ("trainers", "algorithms"))
    files = (file for file in files if file.name != "upgrade.py")
    assert [file.name for file in files if asks.search(file.read_text())] == []
