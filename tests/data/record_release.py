"""Record `release-COMMIT/`: a few small runs and a sweep of that release, and what it makes of them.

Run it with the Python of a checkout of that commit: CHECKOUT/.venv/bin/python tests/data/record_release.py COMMIT
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from released import DATA, resume

import a3c

SMALL = "--workers 0 --envs-per-worker 2 --hidden 6 --steps 600 --eval-episodes 3 --eval-device cpu"
SOFT = "--replay-start 50 --batch-size 8"
RUNS = {
    "af11eb2": {
        "a3c-lstm": "--env CartPole-v1 --lstm --trace-updates 2",
        "double-dqn": "--env CartPole-v1 --algorithm double-dqn --replay-start 50 --target-every 250 "
        "--rmsprop-centered --rmsprop-momentum 0.5",
        "impala": "--env CartPole-v1 --algorithm impala",
        "gaussian-adam": "--env Pendulum-v1 --optimizer adam",
    },
    "1a22fa1": {
        "sac": f"--env Pendulum-v1 --algorithm sac {SOFT} --tau 0.1",
        "lac": f"--env envs.control:CartPoleCost-v0 --algorithm lac {SOFT} --alpha3 0.2",
        "masked": "--env Taxi-v4 --action-mask auto --hidden 1 --entropy-weight 0.02",
        "unmasked": "--env Taxi-v4 --hidden 1 --entropy-steps 300",
    },
}
SWEEP = "--env Pendulum-v1 --algorithm sac --grid tau=0.1,0.2 --time-limit 1h --print-commands"


def python(folder, *words):
    # The log keeps the command line, which must not hold a path. So the interpreter is found through PATH.
    environment = os.environ | {"PATH": str(Path(sys.executable).parent)}
    return subprocess.check_output(["python", *words], cwd=folder, env=environment, text=True)


def record_run(release, name, words, scratch):
    python(release, "-m", "a3c.train", *SMALL.split(), *words.split(), "--run-dir", name)
    agent = a3c.load(release / name / "latest.pt")
    movement = [float(f"{value:.7g}") for value in resume(release / name, scratch / name)]
    return {"steps": agent.steps, "scores": agent.evaluate(2, seed=5), "movement": movement}


def record_sweep(release):
    """Its first trial has run, and its second has not started."""
    lines = python(release, "-m", "a3c.sweep", *f"{SMALL} {SOFT} {SWEEP}".split(), "--run-dir", "sweep")
    python(release, *lines.replace(f"{release}/", "").replace("'", "").splitlines()[0].split()[1:])


def main(commit):
    release = DATA.resolve() / f"release-{commit}"
    shutil.rmtree(release, ignore_errors=True)
    release.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        runs = {name: record_run(release, name, words, Path(scratch)) for name, words in RUNS[commit].items()}
    lines = [f"{json.dumps(name)}: {json.dumps(run)}" for name, run in runs.items()]
    (release / "runs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if commit != "af11eb2":  # sweep-format-1 is from that one
        record_sweep(release)
    for lock in release.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
