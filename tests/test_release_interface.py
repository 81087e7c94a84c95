"""A program written against release af11eb2 keeps working. Only public names and commands may appear here."""

import filecmp
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from released import CALLS, RELEASE, arguments, command, find

import a3c
from a3c import parity

SIGNATURES, RESULTS, NAMES = (
    json.loads((RELEASE / f"{name}.json").read_text()) for name in ("signatures", "calls", "names")
)
ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.usefixtures("restored_signals")


def broken_calls(released, today):
    """Say how a call that fitted the released arguments could fail to fit today's."""
    problems = []
    kinds = {name: kind for name, kind, _ in today}
    positional = [name for name, kind, _ in today if kind.startswith("POSITIONAL")]
    for position, (name, kind, _) in enumerate(released):
        if kind.startswith("VAR_"):
            if kind not in kinds.values():
                problems.append(f"*{name} is gone")
        elif kind.startswith("POSITIONAL") and positional[position : position + 1] != [name]:
            problems.append(f"{name} is no longer argument {position}")
        elif kind != "POSITIONAL_ONLY" and kinds.get(name) not in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY"):
            problems.append(f"{name} is no longer a keyword")
    were_required = {name for name, _, required in released if required}
    return problems + [
        f"{name} is now required" for name, _, required in today if required and name not in were_required
    ]


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0: 0, []),
        (lambda a, b=1, c=2: 0, []),
        (lambda a, new=0, b=1, *, c=2: 0, ["b is no longer argument 1"]),
        (lambda a, b, *, c=2, new: 0, ["b is now required", "new is now required"]),
        (lambda a, b=1, *, d=2: 0, ["c is no longer a keyword"]),
    ],
)
def test_only_optional_additions_count_as_compatible(today, problems):
    assert broken_calls(arguments(lambda a, b=1, *, c=2: 0), arguments(today)) == problems


@pytest.mark.parametrize("package", sorted({name.partition(":")[0] for name in SIGNATURES}))
def test_every_exported_name_takes_its_released_arguments(package):
    problems = []
    for name, released in SIGNATURES.items():
        home, _, path = name.partition(":")
        if home != package:
            continue
        found = find(name)
        if "." not in path and path not in getattr(sys.modules[package], "__all__", [path]):
            problems.append(f"{name} has left __all__")
        if released is not None:
            problems += [f"{name}: {problem}" for problem in broken_calls(released, arguments(found))]
    assert problems == []


@pytest.mark.parametrize("name", RESULTS)
def test_a_released_call_gives_the_released_result(name):
    np.testing.assert_allclose(CALLS[name](), RESULTS[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", NAMES["probes"])
def test_a_probe_task_keeps_its_id(name):
    with gymnasium.make(f"envs.probes:{name}") as env:
        assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.parametrize("name", NAMES["flags"])
def test_help_lists_every_released_flag(name, capsys):
    assert command(name, "--help") == 0
    assert set(NAMES["flags"][name]) - set(re.findall(r"--[\w-]+", capsys.readouterr().out)) == set()


def test_every_setting_is_an_attribute_and_a_keyword():
    config = a3c.Config(env="Pong")
    values = {name: getattr(config, name) for name in NAMES["settings"]}
    rebuilt = a3c.Config(**values)
    assert {name: getattr(rebuilt, name) for name in values} == values


def test_settings_may_be_text_and_errors_keep_their_kinds():
    config = a3c.Config(env="Pong", steps="80M", time_limit="1h30m", hidden="512,128", eval_every="1m", lstm="true")
    assert (config.steps, config.time_limit, config.hidden, config.eval_every) == (80_000_000, 5400, (512, 128), 60)
    assert (config.lstm, config.recipe, a3c.Config(env="CartPole-v1").recipe) == (True, "fast", "auto")
    with pytest.raises(a3c.BadInput, match="gamma"):
        a3c.Config(gamma=2)
    assert issubclass(a3c.BadInput, ValueError) and issubclass(a3c.RunFailed, RuntimeError)


def test_every_switch_has_its_spellings(tmp_path, capsys):
    """With no run to resume, a command that understood all of its flags can only complain of that."""

    def complaint(*flags):
        assert command("train", "--workers", 0, "--resume", tmp_path / "nothing", *flags) == 2
        return capsys.readouterr().err

    plain = complaint()
    assert complaint("--no-such-switch") != plain
    for spelling in ("--{}", "--no-{}", "--{}=false"):
        assert complaint(*(spelling.format(name) for name in NAMES["switches"])) == plain
        assert complaint(*(spelling.format(name.upper().replace("_", "-")) for name in NAMES["switches"])) == plain


def is_unchanged(example):
    """While an example is as it was released, the tests of today's examples run it."""
    today = ROOT / "examples" / example
    return today.exists() and filecmp.cmp(today, RELEASE / "examples" / example, shallow=False)


@pytest.mark.parametrize(
    ("example", "said"),
    [
        ("own_env.py", "in 20 of 20 episodes"),
        ("own_model.py", "reached the target score"),
        ("own_loop.py", "y = 3.00 x -1.00"),
    ],
)
def test_a_released_example_still_learns(tmp_path, example, said):
    line = [sys.executable, RELEASE / "examples" / example]
    assert is_unchanged(example) or said in subprocess.check_output(line, cwd=tmp_path, text=True)


@pytest.mark.parametrize(("case", "kind"), [("a3c", "weight"), ("dqn", "output"), ("sac", "grad")])
def test_a_released_port_is_still_caught(tmp_path, monkeypatch, capsys, case, kind):
    monkeypatch.syspath_prepend(RELEASE / "examples/parity")
    theirs, ours = ROOT / f"tests/data/parity/{case}_tf.npz", tmp_path / "ours.npz"
    try:
        importlib.import_module(f"{case}_torch").main([str(theirs), str(ours)])
    finally:  # today's examples have the same names
        sys.modules.pop(f"{case}_torch", None)
        sys.modules.pop("replay", None)
    capsys.readouterr()
    flags = ["--steps", 2, "--tolerance", 1e-4, "--ignore", "nothing*", "--json"]
    assert command("parity", "compare", theirs, ours, *flags) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["diverged"], report["step"], report["kind"]) == (True, 1, kind)
    assert {"name", "causes", "reproduce", "growth", "matched", "unmatched", "notes"} <= report.keys()


def test_traces_are_written_and_paired_by_name(tmp_path):
    for name in "ab":
        with parity.TraceWriter(tmp_path / f"{name}.npz") as trace:
            trace.add(0, "weight", name, np.ones(2))
            trace.add(1, "weight", name, np.zeros(2))
    files = tmp_path / "a.npz", tmp_path / "b.npz"
    assert not parity.compare(*files, steps=1, tolerance=1e-6, ignore=[], match={"a": "b"}).diverged
    assert parity.main(["compare", *map(str, files), "--match", "a=b"]) == 0
