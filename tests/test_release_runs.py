"""What earlier releases stored opens, scores the same and goes on."""

import csv
import json
import tomllib

import numpy as np
import pytest
import torch
from released import DATA, RESUMED_STEPS, command, recorded_runs, resume

import a3c
from a3c import parity

RUNS = recorded_runs()
LOGS = ("launches", "progress", "episodes", "evals")

pytestmark = pytest.mark.usefixtures("restored_signals")
every_run = pytest.mark.parametrize("stored", RUNS, ids=lambda stored: stored.name)


def rows(folder, log):
    return [json.loads(line) for line in (folder / f"{log}.jsonl").read_text().splitlines()]


def error_of(movement, stored):
    """How far a resumed run's change of weights is from the release's, as a share of that change."""
    released = np.array(RUNS[stored]["movement"])
    return np.linalg.norm(movement - released) / np.linalg.norm(released)


@every_run
def test_a_stored_run_scores_the_same(stored):
    agent = a3c.load(stored / "latest.pt")
    assert agent.steps == RUNS[stored]["steps"]
    assert agent.evaluate(2, seed=5) == pytest.approx(RUNS[stored]["scores"], rel=1e-3)
    best = max(rows(stored, "evals"), key=lambda row: row["mean"])
    assert a3c.load(stored).evaluate(3, seed=best["seed"]) == pytest.approx(best["scores"], rel=1e-3)


@every_run
def test_a_stored_run_goes_on_as_it_did_in_the_release(tmp_path, stored):
    folder = tmp_path / "run"
    assert error_of(resume(stored, folder), stored) < 0.01
    assert a3c.load(folder / "latest.pt").steps >= RUNS[stored]["steps"] + RESUMED_STEPS
    for log in LOGS:
        before, after = rows(stored, log), rows(folder, log)
        assert after[: len(before)] == before
    before, after = (tomllib.loads((run / "config.toml").read_text()) for run in (stored, folder))
    assert {name for name in before.keys() & after.keys() if before[name] != after[name]} <= {
        *("steps", "eval_every", "pin"),
    }


@every_run
def test_without_its_optimiser_state_it_would_go_elsewhere(tmp_path, stored):
    def forget(checkpoint):
        for state in checkpoint["optimizer"]["state"].values():
            for tensor in state.values():
                tensor.zero_()

    assert error_of(resume(stored, tmp_path / "run", edit=forget), stored) > 0.05


@every_run
def test_a_stored_config_trains_the_same_weights_again(tmp_path, stored):
    flags = ["--config", stored / "config.toml", "--eval-every", 0]
    assert command("train", *flags, "--run-dir", tmp_path, "--resume-if-exists") == 0
    first, again = (torch.load(folder / "latest.pt", weights_only=True) for folder in (stored, tmp_path))
    torch.testing.assert_close(again["model"], first["model"], rtol=0, atol=1e-3)
    if stored.name == "a3c-lstm":
        assert not parity.compare(stored, tmp_path).diverged


def test_plot_reads_stored_runs(tmp_path):
    folders = [DATA / "release-af11eb2/impala", DATA / "release-af11eb2/double-dqn", DATA / "release-1a22fa1/sac"]
    flags = "--x core-hours --score evaluation --group-by algorithm --smooth 1 --no-published"
    assert command("plot", *folders, "--out", tmp_path / "curves.csv", *flags.split()) == 0
    with (tmp_path / "curves.csv").open() as table:
        means = [float(row["mean"]) for row in csv.DictReader(table)]
    for folder in folders:
        assert pytest.approx(rows(folder, "evals")[-1]["mean"], rel=1e-3) in means
