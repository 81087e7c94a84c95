"""A run's trace, and the audit of a user's own model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from parity_pairs import load
from torch import nn

from a3c import Config, train
from a3c.errors import BadInput
from a3c.parity import compare
from a3c.supervisor.launch import prepare

SMALL = "--env CartPole-v1 --hidden 4 --t-max 4 --workers 0 --envs-per-worker 3 --steps 36 --eval-every 0"
DQN = "--algorithm double-dqn --replay-start 12 --replay-size 300 --batch-size 5"


@pytest.fixture
def run(tmp_path, restored_signals):
    numpy_errors = np.geterr()

    def run(name, flags):
        assert train.main([*f"{SMALL} {flags}".split(), "--run-dir", str(tmp_path / name)]) == 0
        return tmp_path / name

    with torch.random.fork_rng():
        yield run
    # A worker in this process has set it up as its own.
    torch.set_flush_denormal(False)
    np.seterr(**numpy_errors)


def weights(folder):
    return torch.load(folder / "latest.pt", weights_only=True)["model"]


@pytest.mark.parametrize("flags", ["--max-grad-norm 0.5", "--lstm --optimizer adam", DQN])
def test_both_engines_write_the_same_trace_and_tracing_changes_nothing(run, flags):
    folders = {engine: run(engine, f"{flags} --engine {engine} --trace-updates 5") for engine in ("native", "torch")}
    report = compare(folders["native"] / "trace.npz", folders["torch"] / "trace.npz")
    assert (report.diverged, report.unmatched, report.notes, max(report.growth)) == (False, ([], []), [], 5)
    untraced = run("untraced", f"{flags} --engine native")
    assert not (untraced / "trace.npz").exists()
    torch.testing.assert_close(weights(untraced), weights(folders["native"]), rtol=0, atol=0)


def test_the_trace_is_the_run(run):
    folder = run(
        "run", "--max-grad-norm 0.5 --no-anneal-lr --lr 0.01 --rmsprop-eps 0.1 --no-separate-critic --trace-updates 100"
    )
    trace, final = load(folder / "trace.npz"), weights(folder)
    for name, weight in final.items():  # the run ends after 36 / 4 updates
        square = 0
        for step in range(1, 10):
            grad, before, after = (
                trace[f"{key}/{name}"] for key in (f"{step}/grad", f"{step - 1}/weight", f"{step}/weight")
            )
            square = 0.99 * square + 0.01 * grad**2
            np.testing.assert_allclose(after, before - 0.01 * grad / np.sqrt(square + 0.1), atol=3e-7)
        np.testing.assert_array_equal(after, weight)
    # The second lane played with the initial weights too.
    hidden = trace["2/input/observations"] @ trace["0/weight/hidden.0.weight"].T + trace["0/weight/hidden.0.bias"]
    outputs = hidden.clip(0) @ trace["0/weight/head.weight"].T + trace["0/weight/head.bias"]
    np.testing.assert_allclose(trace["2/output/value"], outputs[:-1, -1], atol=1e-6)
    np.testing.assert_allclose(trace["2/output/next_values"], outputs[1:, -1], atol=1e-6)
    log_probs = torch.tensor(outputs[:-1, :-1]).log_softmax(1)
    assert trace["2/loss/entropy"] == pytest.approx(-(log_probs.exp() * log_probs).sum().item())


def test_a_replayed_batch_is_traced_with_its_own_observations(run):
    trace = load(run("run", f"{DQN} --trace-updates 1") / "trace.npz")
    hidden = trace["1/input/observations"] @ trace["0/weight/hidden.0.weight"].T + trace["0/weight/hidden.0.bias"]
    q = hidden.clip(0) @ trace["0/weight/head.weight"].T + trace["0/weight/head.bias"]
    np.testing.assert_allclose(trace["1/output/q"], q, atol=1e-6)


def test_a_resumed_run_keeps_its_trace(run, capsys):
    trace = run("run", "--trace-updates 2") / "trace.npz"
    written = trace.read_bytes()
    shutil.copytree(trace.parent, trace.parent.with_name("copy"))  # this process may still hold the folder's lock
    assert (run("copy", "--trace-updates 2 --resume-if-exists --steps 72") / "trace.npz").read_bytes() == written
    assert "warning: --trace-updates is for a run's first updates" in capsys.readouterr().err


def test_a_stored_trace_of_version_1_is_still_read():
    sample = Path(__file__).parent / "data/parity/version_1.npz"
    report = compare(sample, sample)
    assert list(report.growth[2]) == ["input", "output", "loss", "grad", "weight"]


def launch(tmp_path, model_fn=None, **settings):
    given = {"env": "CartPole-v1", "workers": 0, "run_dir": str(tmp_path / "run")} | settings
    return prepare(Config(**given, model_fn=model_fn))


def test_racing_workers_are_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(BadInput, match="2 workers would race"):
        launch(tmp_path, workers=2, trace_updates=5)
    assert not (tmp_path / "run").exists()


class Own(nn.Module):
    def __init__(self, shape, actions, fault):
        super().__init__()
        self.body, self.policy, self.value = nn.Linear(shape[0], 8), nn.Linear(8, actions), nn.Linear(8, 1)
        self.spare = nn.Linear(1, 1, bias=False).requires_grad_(fault == "unused")
        self.fault = fault
        for parameter in (*self.policy.parameters(), *self.value.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x):
        x = self.body(x).tanh()
        return self.policy(x), self.value(x).detach() if self.fault == "detached" else self.value(x)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("none", []),
        ("unused", ["no term of the loss reaches the model's spare.weight"]),
        ("detached", ["the value loss reaches none", "reaches the model's value.weight, value.bias"]),
    ],
)
def test_an_own_model_is_audited_at_start_up(tmp_path, fault, expected):
    ready = launch(tmp_path, lambda shape, actions: Own(shape, actions, fault))
    assert len(ready.warnings) == len(expected)
    assert all(part in warning for part, warning in zip(expected, ready.warnings, strict=True))
    assert not ready.shared.model.module.policy.weight.any()
