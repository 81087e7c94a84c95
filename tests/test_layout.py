"""Imports point one way, and only trainers know the algorithms."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

from a3c.config.algorithms import TRAINERS

ROOT = Path(__file__).parent.parent
# A module may import from its own room, and from the rooms on later lines. docs/internals.md shows the same order.
ORDER = [
    "a3c.__main__",
    "a3c.train a3c.evaluate a3c.play a3c.plot a3c.sweep a3c.bench a3c.export a3c.parity.__main__",
    "a3c.cli.disturbance_flags",
    "a3c.cli.agent_flags",
    "a3c.api",
    "a3c.entry",
    "a3c.cluster",
    "a3c.trials a3c.curves",
    "a3c.supervisor",
    "a3c.workers",
    "a3c.evaluation",
    "a3c.store",
    "a3c.trainers",
    "a3c.rollouts a3c.parity",
    "a3c.cli",
    "a3c.tasks a3c.processes a3c.engines",
    "a3c.models a3c.algorithms a3c.config a3c.seeds",
    "a3c.user_code a3c.process_setup",
    "a3c.errors a3c.guard a3c.envs_clash a3c.wording",
    "envs shared_optim",
]
PARITY_ORDER = [
    "__main__",
    "command",
    "comparison",
    "explain audit",
    "judge report",
    "align",
    "measures recorder",
    "trace",
]


def imports_of(source):
    """Yield what a module imports when it runs, at its top or inside a function."""
    waiting = [ast.parse(source)]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting += ast.iter_child_nodes(node)


def modules():
    for package in ("a3c", "envs", "shared_optim"):
        for file in (ROOT / package).rglob("*.py"):
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            yield name, file.read_text()


def wrong_imports(order, sources):
    levels = {room: level for level, line in enumerate(order) for room in line.split()}

    def room_of(name):
        return max((room for room in levels if f"{name}.".startswith(f"{room}.")), key=len, default=None)

    edges = ((name, room_of(name), room_of(target)) for name, source in sources for target in imports_of(source))
    return sorted(
        {f"{name} imports {to}" for name, at, to in edges if at and to and at != to and levels[to] <= levels[at]}
    )


def test_imports_point_one_way():
    assert wrong_imports(ORDER, modules()) == []


def test_imports_point_one_way_inside_parity():
    order = [" ".join(f"a3c.parity.{room}" for room in line.split()) for line in PARITY_ORDER]
    assert wrong_imports(order, modules()) == []


@pytest.mark.parametrize("source", ["import a3c.supervisor.plan", "def f():\n from a3c import store", "import envs"])
def test_that_check_would_catch_an_import_upwards_or_sideways(source):
    assert wrong_imports(ORDER, [("shared_optim.adam", source)])


def test_every_module_has_its_place_in_the_order():
    rooms = " ".join(ORDER).split()
    assert [name for name, _ in modules() if not any(f"{name}.".startswith(f"{room}.") for room in rooms)] == ["a3c"]


def test_what_the_benchmarks_import_from_the_packages_exists():
    # No test runs them, so a name that moves would break them unseen.
    names = {name for file in (ROOT / "benchmarks").glob("*.py") for name in imports_of(file.read_text())}
    ours = sorted(name for name in names if name.split(".")[0] in ("a3c", "envs", "shared_optim"))
    assert ours
    for name in ours:
        pkgutil.resolve_name(name)


def test_nothing_outside_the_trainers_asks_which_algorithm_runs():
    names = "|".join(name for name in TRAINERS if name not in ("a3c", "impala"))  # the second is a network's name too
    asks = re.compile(rf"""["']({names})["']|algorithm (==|!=|in|not in) ["'(]|\.is_q_method""")
    owners = ("a3c.trainers", "a3c.algorithms", "a3c.config.algorithms")
    assert [name for name, source in modules() if not name.startswith(owners) and asks.search(source)] == []
