"""Record `release-af11eb2/`: that release's interface, examples, a few small runs, and what `released.py` gives on it.

Run it with the Python of a checkout of af11eb2: CHECKOUT/.venv/bin/python tests/data/record_release.py
"""

import contextlib
import inspect
import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import fields, is_dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import gymnasium
import numpy as np
from released import CALLS, RELEASE, arguments, command, find, resume

import a3c
import envs.probes  # noqa: F401 (it registers the probe tasks)

PACKAGES = ("a3c", "a3c.algorithms", "a3c.engines", "a3c.models", "a3c.parity", "envs", "shared_optim")
COMMANDS = ("train", "evaluate", "play", "plot", "sweep", "bench", "parity")
SMALL = "--workers 0 --envs-per-worker 2 --hidden 6 --steps 600 --eval-episodes 3 --eval-device cpu"
RUNS = {
    "a3c-lstm": "--env CartPole-v1 --lstm --trace-updates 2",
    "double-dqn": "--env CartPole-v1 --algorithm double-dqn --replay-start 50 --target-every 250 "
    "--rmsprop-centered --rmsprop-momentum 0.5",
    "impala": "--env CartPole-v1 --algorithm impala",
    "gaussian-adam": "--env Pendulum-v1 --optimizer adam",
}


def signatures():
    """Map every exported name, and every public member of its class, to its arguments; to None if it takes none."""
    names = [f"{package}:{name}" for package in PACKAGES for name in sys.modules[package].__all__]
    found = {}
    for name in [*names, "a3c.guard:force_single_thread"]:
        exported = find(name)
        is_class = inspect.isclass(exported)
        has_no_constructor = is_class and (issubclass(exported, Exception) or getattr(exported, "_is_protocol", False))
        found[name] = None if has_no_constructor else arguments(exported)
        for member in members(exported) if is_class else ():
            value = getattr(exported, member, None)
            found[f"{name}.{member}"] = arguments(value) if inspect.isroutine(value) else None
    return found


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] in PACKAGES]
    names = {name for base in ours for name in vars(base)}
    if is_dataclass(cls):
        names -= {field.name for field in fields(cls)}  # they are the constructor's arguments
    return sorted(name for name in names if not name.startswith("_"))


def flags(name):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        command(name, "--help")
    return re.findall(r"(?:^  |, (?=--no-))(--[\w-]+)", text.getvalue(), re.MULTILINE)


def record_run(name, words, scratch):
    line = ["python", "-m", "a3c.train", *SMALL.split(), *words.split(), "--run-dir", name]
    # The log keeps the command line, which must not hold a path. So the interpreter is found through PATH.
    subprocess.run(line, cwd=RELEASE, env={"PATH": str(Path(sys.executable).parent)}, check=True)
    (RELEASE / name / ".lock").unlink(missing_ok=True)
    agent = a3c.load(RELEASE / name / "latest.pt")
    settings = tomllib.loads((RELEASE / name / "config.toml").read_text())
    return {
        "steps": agent.steps,
        "scores": agent.evaluate(2, seed=5),
        "used": [setting for setting in settings if not agent.config.why_unused(setting)],
        "movement": rounded(resume(name, scratch / name)),
    }


def rounded(values):
    return [float(f"{value:.7g}") for value in np.asarray(values)]


def write(name, table):
    """Write JSON with one line for each entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
    (RELEASE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    shutil.rmtree(RELEASE, ignore_errors=True)
    examples = Path(a3c.__file__).parent.parent / "examples"
    shutil.copytree(examples, RELEASE / "examples", ignore=shutil.ignore_patterns("__pycache__", "*tf*.py"))
    write("signatures.json", signatures())
    write("calls.json", {name: rounded(call()) for name, call in CALLS.items()})
    train_flags = flags("train")
    own_flags = {name: [flag for flag in flags(name) if flag not in train_flags] for name in ("sweep", "bench")}
    names = {
        "flags": {name: flags(name) for name in COMMANDS} | own_flags,
        "settings": [setting.name for setting in fields(a3c.Config)],
        "switches": [setting.name for setting in fields(a3c.Config) if setting.type in (bool, bool | None)],
        "probes": [name for name, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("envs.")],
    }
    write("names.json", names)
    with tempfile.TemporaryDirectory() as scratch:
        write("runs.json", {name: record_run(name, words, Path(scratch)) for name, words in RUNS.items()})


if __name__ == "__main__":
    main()
