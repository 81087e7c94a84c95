"""`a3c.run` from a program that has a life of its own, and the examples."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from live import ENVIRONMENT, wait_for

import a3c
from a3c.store.files import read_rows

EXAMPLES = Path(__file__).parent.parent / "examples"

NOTEBOOK = """
import os, signal, threading, gymnasium, torch

torch.set_num_threads(2)
(torch.ones(300, 300, requires_grad=True) @ torch.ones(300, 300)).sum().backward()
signal.signal(signal.SIGTERM, print)

def ours():
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    return torch.get_num_threads(), dict(os.environ), handlers, torch.get_rng_state().tolist()

import gymnasium.envs.classic_control as classic
class Mine(classic.CartPoleEnv):
    pass

class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).split(2, dim=1)

gymnasium.register("Mine-v0", Mine, max_episode_steps=50)
before = ours()
import a3c

model_fn = lambda shape, size: Net(shape[0], size + 1)
settings = {"env": "Mine-v0", "workers": 2, "run_dir": "run", "resume_if_exists": True}
first = a3c.run(a3c.Config(steps=1000, **settings), model_fn=model_fn)
weights = a3c.load("run/latest.pt", model_fn=model_fn).model.module.weight
second = a3c.run(a3c.Config(steps=3000, **settings | {"workers": 1}), model_fn=model_fn)
assert 1000 <= first.steps < 3000 <= second.steps and first.best_evaluation > 0
assert not torch.equal(weights, a3c.load("run/latest.pt", model_fn=model_fn).model.module.weight)

for call, cause in [
    (lambda: a3c.load("run"), "pass model_fn=..."),
    (lambda: a3c.run(a3c.Config(), env_fn=lambda lock=threading.Lock(): 0), "cannot be sent to the workers"),
    (lambda: a3c.run(a3c.Config(workers=0), env_fn=dict), "must give a Gymnasium Env"),
]:
    try:
        call()
    except a3c.BadInput as error:
        assert cause in str(error), error
    else:
        raise AssertionError(cause)
assert ours() == before
"""


def python(*words, cwd):
    done = subprocess.run([sys.executable, *words], cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_notebook_runs_its_own_classes_repeatedly_and_is_left_as_it_was(tmp_path):
    python("-c", NOTEBOOK, cwd=tmp_path)
    assert len(list(read_rows(tmp_path / "run/launches.jsonl"))) == 2


def test_reports_carry_each_evaluation_once(tmp_path):
    rows = []
    config = a3c.Config(env="CartPole-v1", steps=5000, workers=0, eval_every=0.05, report_every=0.1, run_dir=tmp_path)
    a3c.run(config, on_report=rows.append, quiet=True)
    evaluations = list(read_rows(tmp_path / "evals.jsonl"))
    assert rows == list(read_rows(tmp_path / "progress.jsonl"))
    assert [evaluation for row in rows for evaluation in row["evaluations"]] == evaluations
    assert rows[-1]["scalars"]["episode_score/evaluation"] == pytest.approx(evaluations[-1]["mean"], rel=1e-4)


def test_a_supervisor_that_dies_is_named(tmp_path):
    with pytest.raises(a3c.RunFailed, match="supervisor ended with status 7"):
        a3c.run(a3c.Config(workers=0, run_dir=tmp_path), env_fn=lambda: os._exit(7), quiet=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("own_env", "in 20 of 20 episodes"),
        ("own_model", "reached the target score"),
        ("own_loop", "y = 3.00 x -1.00"),
        ("optimist", "reached the target score"),
        ("auxiliary_loss", "reached the target score"),
        ("tune", "lr 1e-06: pruned"),
    ],
)
def test_the_examples_learn(tmp_path, name, said):
    assert said in python(EXAMPLES / f"{name}.py", cwd=tmp_path)


@pytest.mark.slow
def test_the_batch_script_stops_with_a_checkpoint_and_requeues(tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, body in {".venv/bin/python": f'exec "{sys.executable}" "$@"', "scontrol": 'echo "$@" >asked'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    line = ["bash", EXAMPLES / "train.sbatch", "--env=CartPole-v1", "--report-every=0.1", "--eval-every=0"]
    progress = tmp_path / "runs/job-7/progress.jsonl"
    with subprocess.Popen(line, cwd=tmp_path, env=ENVIRONMENT | slurm) as job:
        wait_for(lambda: list(read_rows(progress)), "progress")
        job.send_signal(signal.SIGUSR1)
    assert list(read_rows(progress))[-1]["stopped"] == "SIGTERM"
    assert next(read_rows(progress.with_name("launches.jsonl")))["lanes"] == [16]
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
