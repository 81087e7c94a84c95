"""Sweeps: their trials, their statistics, and real ones that are interrupted and resumed."""

import csv
import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from live import ENVIRONMENT, command, wait_for

from a3c import sweep
from a3c.store.files import read_rows
from a3c.trials.design import Design, make_design
from a3c.trials.statistics import best_tenth, bootstrap_interval, interquartile_mean


@pytest.fixture
def sweep_here(tmp_path, monkeypatch, capsys, restored_signals):
    monkeypatch.chdir(tmp_path)
    return lambda line: (sweep.main(shlex.split(line)), *capsys.readouterr())


def table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_statistics_by_hand():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, -50, 7, 8])) == (2 + 3 + 4 + 7) / 4
    assert best_tenth(range(50)) == [45, 46, 47, 48, 49]
    assert bootstrap_interval([0, 0, 3]) == (0, 3)  # three times 3 has a chance of 1 in 27, which is over 2.5%
    assert bootstrap_interval([0, 0, 0, 3]) == (0, 3)  # and here, three or four of them 13 in 256
    assert bootstrap_interval([0] * 99 + [1000]) == (0, 0)


def test_grids_draws_and_seeds_multiply_and_draws_are_log_uniform():
    design = make_design({}, grids=["t-max=5,20", "hidden=8,8;4"], ranges=["lr=1e-4:1e-2"], draws=60, seeds=2)
    assert len({(trial.seed, *map(str, trial.varied.values())) for trial in design.trials}) == 2 * 2 * 60 * 2
    exponents = np.log10([trial.varied["lr"] for trial in design.trials])
    assert np.percentile(exponents, [0, 50, 100]) == pytest.approx([-4, -3, -2], abs=0.25)
    assert {"--t-max=5", "--hidden=8, 8", "--seed=1"} <= set(design.flags(design.trials[1]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--grid gama=0.9", "the nearest is --gamma"),
        ("--grid lr=0.1,fast", "--lr must be"),
        ("--grid seed=1,2", "use --seeds"),
        ("--grid lr=0.1 --lr 0.2", "given twice"),
        ("--grid adam-eps=0.1,0.2", "would be ignored"),
        ("--log-uniform lr=0:1", "0 < LOW < HIGH"),
        ("--log-uniform lr=1e-4:1 --draws 1000 --seeds 1000", "over the limit"),
        ("--env Pang --seeds 2", "the nearest is Pong"),
        ("--workers 900", "lower --workers"),
        ("--eval-every 0", "cannot be 0"),
        ("--resume nowhere", "no sweep to resume"),
    ],
)
def test_bad_input(sweep_here, tmp_path, line, cause):
    status, _, said = sweep_here(line)
    assert (status, cause in said, list(tmp_path.iterdir())) == (2, True, [])


def test_a_stored_sweep_is_ranked_by_its_final_weights(sweep_here, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "data/sweep-format-1", tmp_path / "s")
    finals = {trial.name: next(read_rows(trial / "evals.jsonl"))["mean"] for trial in folder.glob("trial-*")}
    evals = folder / min(finals, key=finals.get) / "evals.jsonl"
    evals.write_text(json.dumps({"steps": 1, "mean": 9999}) + "\n" + evals.read_text())  # a lucky early evaluation
    status, text, _ = sweep_here("--resume s")
    assert (status, "optimistic" in text, (folder / "report.png").exists()) == (0, True, True)
    ranked = [(row["trial"], float(row["score"])) for row in table(folder / "trials.csv")]
    assert ranked == sorted(finals.items(), key=lambda item: -item[1])
    assert float(table(folder / "summary.csv")[0]["median"]) == pytest.approx(np.median(list(finals.values())))
    assert "holds another sweep" in sweep_here("--run-dir s --seeds 3")[2]


def test_printed_commands_are_the_sweeps_trials(sweep_here, tmp_path):
    line = "--env CartPole-v1 --run-dir 'my sweep' --seeds 2 --steps 500 --workers 0 --eval-episodes 2 --print-commands"
    _, second = sweep_here(line)[1].splitlines()
    subprocess.run(second, shell=True, env=ENVIRONMENT, check=True)
    assert sweep_here("--resume 'my sweep' --report")[0] == 0
    rows = table(tmp_path / "my sweep/trials.csv")
    assert [(row["seed"], row["note"]) for row in rows] == [("1", ""), ("0", "not finished")]


def test_an_interrupted_sweep_resumes_and_a_failed_trial_stops_no_other(tmp_path, sweep_here):
    flags = ["--env=CartPole-v1", "--run-dir=s", "--grid", "model=mlp,paper", "--workers=1", "--steps=200k"]
    line = [sys.executable, "-m", "a3c.sweep", *flags, "--report-every=0.1", "--eval-episodes=2"]
    with subprocess.Popen(line, cwd=tmp_path, env=ENVIRONMENT) as first:
        wait_for(lambda: list(read_rows(tmp_path / "s/trial-0/progress.jsonl")), "progress")
        status, _, said = sweep_here("--resume s")
        first.send_signal(signal.SIGINT)
    assert (status, "another process is running the sweep" in said) == (2, True)
    assert first.returncode == 128 + signal.SIGINT

    assert command("sweep", *line[3:], cwd=tmp_path).returncode == 1
    launches = list(read_rows(tmp_path / "s/trial-0/launches.jsonl"))
    assert launches[0]["steps"] == 0 < launches[1]["steps"]
    good, bad = table(tmp_path / "s/trials.csv")
    assert (float(good["score"]) > 50, bad["score"]) == (True, "")
    assert bad["note"].startswith("failed: the paper model takes images")
    assert Design.read(tmp_path / "s").settings["workers"] == 1
