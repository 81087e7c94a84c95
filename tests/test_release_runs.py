"""What release af11eb2 stored opens, scores the same and goes on. Only public names and commands may appear here."""

import csv
import json
import shlex
import tomllib

import numpy as np
import pytest
import torch
from released import RELEASE, RESUMED_STEPS, command, resume

import a3c
from a3c import parity

RUNS = json.loads((RELEASE / "runs.json").read_text())
LOGS = ("launches", "progress", "episodes", "evals")

pytestmark = pytest.mark.usefixtures("restored_signals")


def rows(folder, log):
    return [json.loads(line) for line in (folder / f"{log}.jsonl").read_text().splitlines()]


def stored_settings(name):
    return tomllib.loads((RELEASE / name / "config.toml").read_text())


def as_flags(name):
    """Every setting that a stored run uses, as its user would type it."""
    settings, flags = stored_settings(name), []
    for setting in RUNS[name]["used"]:
        value = settings[setting]
        if isinstance(value, list):
            value = ",".join(map(str, value))
        if value not in ("", {}):
            flags.append(f"--{setting.replace('_', '-')}={value}")
    return flags


def error_of(movement, name):
    """How far a resumed run's change of weights is from the release's, as a share of that change."""
    released = np.array(RUNS[name]["movement"])
    return np.linalg.norm(movement - released) / np.linalg.norm(released)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_scores_the_same(name):
    agent = a3c.load(RELEASE / name / "latest.pt")
    assert agent.steps == RUNS[name]["steps"]
    assert agent.evaluate(2, seed=5) == pytest.approx(RUNS[name]["scores"], rel=1e-3)
    best = max(rows(RELEASE / name, "evals"), key=lambda row: row["mean"])
    assert a3c.load(RELEASE / name).evaluate(3, seed=best["seed"]) == pytest.approx(best["scores"], rel=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_goes_on_as_it_did_in_the_release(tmp_path, name):
    folder = tmp_path / "run"
    # A resumed run refuses a changed setting, so this also shows that each flag means what it did.
    assert error_of(resume(name, folder, *as_flags(name)), name) < 0.01
    assert a3c.load(folder / "latest.pt").steps >= RUNS[name]["steps"] + RESUMED_STEPS
    for log in LOGS:
        before, after = rows(RELEASE / name, log), rows(folder, log)
        assert after[: len(before)] == before
        assert before[-1].keys() <= after[-1].keys()
    assert stored_settings(name).keys() <= tomllib.loads((folder / "config.toml").read_text()).keys()


@pytest.mark.parametrize("name", RUNS)
def test_without_its_optimiser_state_it_would_go_elsewhere(tmp_path, name):
    def forget(checkpoint):
        for state in checkpoint["optimizer"]["state"].values():
            for tensor in state.values():
                tensor.zero_()

    assert error_of(resume(name, tmp_path / "run", edit=forget), name) > 0.05


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_config_trains_the_same_weights_again(tmp_path, name):
    flags = ["--config", RELEASE / name / "config.toml", "--eval-every", 0]
    assert command("train", *flags, "--run-dir", tmp_path, "--resume-if-exists") == 0
    stored, again = (torch.load(folder / "latest.pt", weights_only=True) for folder in (RELEASE / name, tmp_path))
    torch.testing.assert_close(again["model"], stored["model"], rtol=0, atol=1e-3)
    if name == "a3c-lstm":
        assert not parity.compare(RELEASE / name, tmp_path).diverged


def test_evaluate_takes_its_released_flags(capsys):
    flags = "--env CartPole-v1 --max-frames 1000 --no-greedy --episodes 2 --seed 5 --device cpu --json"
    changes = "--env-kwargs sutton_barto_reward=false --wrappers gymnasium.wrappers:FlattenObservation --model mlp"
    assert command("evaluate", RELEASE / "impala/latest.pt", *flags.split(), *changes.split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["scores"] == RUNS["impala"]["scores"]
    assert {"mean", "std", "steps", "seed", "greedy", "device", "task"} <= result.keys()


def test_play_takes_its_released_flags(tmp_path):
    flags = "--seed 1 --length 0.2s --speed 2 --greedy"
    assert command("play", "pong", "--video", tmp_path / "pong.gif", *flags.split()) == 0
    assert (tmp_path / "pong.gif").read_bytes().startswith(b"GIF")


def test_plot_reads_stored_runs_with_its_released_flags(tmp_path):
    folders = [RELEASE / "impala", RELEASE / "double-dqn"]
    flags = "--x core-hours --score evaluation --group-by algorithm --smooth 1 --no-published"
    assert command("plot", *folders, "--out", tmp_path / "curves.csv", *flags.split()) == 0
    with (tmp_path / "curves.csv").open() as table:
        means = [float(row["mean"]) for row in csv.DictReader(table)]
    for folder in folders:
        assert pytest.approx(rows(folder, "evals")[-1]["mean"], rel=1e-3) in means


def test_sweep_takes_its_released_flags(tmp_path, capsys):
    flags = "--env CartPole-v1 --workers 1 --seeds 2 --grid t-max=5,20 --log-uniform lr=1e-4:1e-2 --draws 3"
    assert command("sweep", *flags.split(), "--run-dir", tmp_path, "--print-commands") == 0
    lines = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]
    assert len(lines) == 2 * 2 * 3
    assert all("a3c.train" in words for words in lines)


def test_a_run_from_python_returns_the_released_result(tmp_path):
    config = a3c.Config(env="envs.probes:Recall-v0", workers=0, steps=200, eval_episodes=1, run_dir=str(tmp_path))
    result = a3c.run(config, env_fn=None, model_fn=None, quiet=True)
    last = rows(tmp_path, "progress")[-1]
    assert (result.run_dir, result.stopped) == (tmp_path, "steps")
    assert (result.steps, result.episodes) == (last["steps"], last["episodes"])
    assert result.score == pytest.approx(last["score"])
    assert result.seconds > 0 and result.cpu_seconds > 0
    assert result.best_evaluation == max(row["mean"] for row in rows(tmp_path, "evals"))
