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
from rig import record

from a3c import sweep
from a3c.store.files import read_rows
from a3c.trials.atari import atari_rows, entrants
from a3c.trials.atari_scores import human_normalised, published
from a3c.trials.design import Design, make_design
from a3c.trials.results import read_outcomes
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


def test_a_new_sweep_overwrites_nobodys_tables(sweep_here, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    status, _, said = sweep_here("--env CartPole-v1 --run-dir .")
    assert (status, "would overwrite summary.csv" in said, len(list(tmp_path.iterdir()))) == (2, True, 1)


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


def trials_of(commands):
    return [record(**dict(word[2:].split("=", 1) for word in shlex.split(line)[6:])) for line in commands.splitlines()]


def test_a_sweep_keeps_its_defaults_when_a_recipe_changes(sweep_here, retune):
    before = sweep_here("--run-dir s --grid env=Pendulum-v1,Pong --hidden auto --t-max 7 --print-commands")[1]
    assert "--defaults" not in before
    assert "--hidden=auto" in before
    retune("continuous", rmsprop_eps=0.5, t_max=3)
    after = sweep_here("--resume s --print-commands")[1]
    assert [(trial.rmsprop_eps, trial.t_max) for trial in trials_of(after)] == [(1e-5, 7), (1e-3, 7)]
    assert trials_of(before)[0].rmsprop_eps == 0.5


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("sweep-format-1", {"recipe": "control", "gamma": 0.99, "rmsprop_eps": 0.1, "action_mask": "off"}),
        ("sweep-format-2", {"recipe": "continuous", "gamma": 0.98, "bounds_weight": 0}),
        ("release-1a22fa1/sweep", {"tau": 0.2, "t_max": 2, "time_budget": 3600, "anneal_over_time": False}),
        ("sweep-format-3", {"algorithm": "sarsa", "final_epsilon": 0.1, "lr": 5e-4}),
    ],
)
def test_a_stored_sweep_gives_its_trials_the_defaults_of_its_day(sweep_here, tmp_path, retune, sample, expected):
    shutil.copytree(Path(__file__).parent / "data" / sample, tmp_path / "s")
    retune("control", gamma=0.5)
    last = trials_of(sweep_here("--resume s --print-commands")[1])[-1]
    assert last.values().items() >= expected.items()
    assert last.gamma != 0.5


@pytest.mark.slow
def test_a_stored_sweep_goes_on_by_its_first_command(sweep_here, tmp_path):
    shutil.copytree(Path(__file__).parent / "data/release-1a22fa1/sweep", tmp_path / "s")
    small = "--workers 0 --envs-per-worker 2 --hidden 6 --steps 600 --eval-episodes 3 --eval-device cpu"
    soft = "--replay-start 50 --batch-size 8 --env Pendulum-v1 --algorithm sac --grid tau=0.1,0.2 --time-limit 1h"
    status, _, said = sweep_here(f"{small} {soft} --run-dir s")
    assert (status, "1 of 2 trials to run" in said) == (0, True)


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_and_a_failed_trial_stops_no_other(tmp_path, sweep_here):
    flags = ["--env=CartPole-v1", "--run-dir=s", "--grid", "model=mlp,paper", "--workers=1", "--steps=100k"]
    line = [sys.executable, "-m", "a3c.sweep", *flags, "--report-every=0.1", "--eval-episodes=2"]
    with subprocess.Popen(line, cwd=tmp_path, env=ENVIRONMENT) as first:
        wait_for(lambda: list(read_rows(tmp_path / "s/trial-0_model=mlp/progress.jsonl")), "progress")
        status, _, said = sweep_here("--resume s")
        first.send_signal(signal.SIGINT)
    assert (status, "another process is running the sweep" in said) == (2, True)
    assert first.returncode == 128 + signal.SIGINT

    assert command("sweep", *line[3:], cwd=tmp_path).returncode == 1
    launches = list(read_rows(tmp_path / "s/trial-0_model=mlp/launches.jsonl"))
    assert launches[0]["steps"] == 0 < launches[1]["steps"]
    good, bad = table(tmp_path / "s/trials.csv")
    assert (float(good["score"]) > 50, bad["score"]) == (True, "")
    assert bad["note"].startswith("failed: the paper model takes images")
    assert Design.read(tmp_path / "s").settings["workers"] == 1


def test_a_time_limit_is_each_trials_whole_budget():
    design = make_design({"time_limit": 60.0}, grids=[], ranges=[], draws=1, seeds=1)
    assert [flag for flag in design.flags(design.trials[0]) if "--time" in flag] == ["--time-budget=60.0"]


def test_folders_are_named_by_what_differs():
    design = make_design({"lr": 0.1}, grids=["env=ALE/Pong-v5,Q*bert", "hidden=8,8;"], ranges=[], draws=1, seeds=2)
    assert [trial.name for trial in design.trials[1:3]] == [
        "trial-1_env=ALE-Pong-v5_hidden=8-8_seed=1",
        "trial-2_env=Q-bert_hidden=8-8_seed=0",
    ]
    signed = make_design({}, grids=["target-score=-2,2"], ranges=[], draws=1, seeds=1)
    assert [trial.name for trial in signed.trials] == ["trial-0_target-score=-2.0", "trial-1_target-score=2.0"]


def finished_sweep(folder, grids, score_of, seeds=2, more=lambda trial: {}):
    design = make_design({"workers": 1}, grids=grids, ranges=[], draws=1, seeds=seeds)
    folder.mkdir()
    design.write(folder)
    for trial in design.trials:
        (folder / trial.name).mkdir()
        (folder / trial.name / "progress.jsonl").write_text('{"steps": 70, "seconds": 1.5, "stopped": "steps"}')
        (folder / trial.name / "evals.jsonl").write_text(
            json.dumps({"steps": 70, "mean": score_of(trial)} | more(trial))
        )


def rows_by_agent(folder):
    return {row["agent"]: row for row in atari_rows(*entrants(read_outcomes(folder, Design.read(folder))))}


def test_tasks_are_reported_apart_and_games_on_the_human_scale(sweep_here, tmp_path):
    random_and_human = {"Pong": (-20.7, 14.6), "Qbert": (163.9, 13455.0)}
    percents = {"Pong": (100, 120), "Qbert": (10, 50)}

    def score_of(trial):
        random, human = random_and_human[trial.varied["env"]]
        return random + (human - random) * percents[trial.varied["env"]][trial.seed] / 100

    finished_sweep(tmp_path / "s", ["env=Pong,Qbert"], score_of)
    status, text, _ = sweep_here("--resume s --report")
    assert (status, "== Pong ==" in text, "The best 1 of 4" in text) == (0, True, False)
    trials = table(tmp_path / "s/trials.csv")
    assert [float(row["human_normalised"]) for row in trials] == pytest.approx([120, 100, 50, 10])
    assert (trials[0]["steps"], trials[0]["seconds"]) == ("70", "1.5")
    ours = table(tmp_path / "s/atari.csv")[0]
    figures = [float(ours[name]) for name in ("median", "median_low", "median_high", "iqm", "iqm_low", "iqm_high")]
    # Resampling within a game, each extreme has a chance of 1 in 16; pooled, the interval would run from 10 to 120.
    assert figures == pytest.approx([70, 55, 85, 75, 55, 85])
    assert ours["atari_5"] == ""


def test_atari_5_gives_the_figures_known_for_published_agents(sweep_here, tmp_path):
    finished_sweep(tmp_path / "s", ["env=Atari-5"], lambda trial: -1e3, seeds=1)
    sweep_here("--resume s --report")
    estimates = {row["agent"]: round(float(row["atari_5"])) for row in table(tmp_path / "s/atari.csv")}
    assert [estimates[name] for name in ("this sweep", "CleanRL PPO, 10M", "PFRL A3C, 80M")] == [0, 76, 79]


def test_scores_from_human_starts_give_the_medians_of_the_a3c_papers_table_1(tmp_path):
    finished_sweep(tmp_path / "s", ["env=atari-57"], lambda trial: 0, seeds=1)
    rows = rows_by_agent(tmp_path / "s")
    ours = [rows[f"A3C paper, {agent}"]["median"] for agent in ("1 day", "4 days", "LSTM, 4 days")]
    assert ours == pytest.approx([68.2, 116.6, 112.6], abs=0.1)


def test_a_published_agent_may_lack_a_few_games_of_many_and_a_method_of_the_sweep_none(tmp_path):
    finished_sweep(tmp_path / "all", ["env=atari-57", "t-max=5,20"], lambda trial: 0, seeds=1)
    shutil.rmtree(next((tmp_path / "all").glob("*Pong_t-max=5")))
    every = rows_by_agent(tmp_path / "all")
    rainbow = every["Dopamine Rainbow, 10M"]
    scores = next(agent.scores for agent in published() if agent.agent == rainbow["agent"])
    assert rainbow["median"] == sorted(human_normalised(*entry) for entry in scores.items())[27]  # of 55
    assert rainbow["protocol"].endswith("sticky actions; without defender, surround")
    assert [row["median"] is None for row in list(every.values())[:2]] == [False, True]

    finished_sweep(tmp_path / "few", ["env=Pong,Qbert,Defender"], lambda trial: 0, seeds=1)
    assert rows_by_agent(tmp_path / "few")[rainbow["agent"]]["median"] is None


def test_a_sweep_that_is_under_way_is_compared_on_the_games_that_it_has_finished(sweep_here, tmp_path):
    finished_sweep(tmp_path / "s", ["env=Pong,Qbert,Boxing"], lambda trial: 20, seeds=1)
    shutil.rmtree(next((tmp_path / "s").glob("*Boxing")))
    text = sweep_here("--resume s --report")[1]
    ours, *theirs = table(tmp_path / "s/atari.csv")
    assert float(ours["median"]) == pytest.approx((human_normalised("pong", 20) + human_normalised("qbert", 20)) / 2)
    assert (ours["above_human"], ours["median_low"], "boxing" in theirs[0]) == ("1", "", False)
    assert [line.split()[:2] for line in text.splitlines()[-2:]] == [["pong", "20"], ["qbert", "20"]]
    assert [line.split()[2] for line in text.splitlines()[3:6]] == ["Pong", "Qbert", "Boxing"]  # in one table
    assert (tmp_path / "s/atari.png").read_bytes().startswith(b"\x89PNG")


def test_with_one_score_for_each_of_many_games_the_games_are_resampled(tmp_path):
    """Of 57 sorted scores, the 22nd and the 36th bound the median with a chance of 94%, and the next two with 97%."""
    finished_sweep(tmp_path / "s", ["env=atari-57"], lambda trial: 1000, seeds=1)
    ours = rows_by_agent(tmp_path / "s")["this sweep"]
    ranked = sorted(human_normalised(game, 1000) for game in published()[0].scores)
    assert ours["median_low"] in ranked[20:23]
    assert ours["median_high"] in ranked[34:37]
    assert ours["iqm_low"] < ours["iqm"] < ours["iqm_high"]


def test_a_task_whose_cost_one_trial_minimises_is_ranked_by_cost(sweep_here, tmp_path):
    costs = {("lac", 0): 10.5, ("lac", 1): 1.2, ("sac", 0): 20.0, ("sac", 1): 5.0}

    def cost_of(trial):
        return costs[trial.varied["algorithm"], trial.seed]

    def more(trial):
        return {"cost": cost_of(trial)} | ({"ranked_by": "cost"} if trial.varied["algorithm"] == "lac" else {})

    finished_sweep(tmp_path / "s", ["algorithm=sac,lac", "env=Pendulum-v1"], cost_of, more=more)
    assert "The best 1 of 4 average 1.2" in sweep_here("--resume s --report")[1]
    assert [float(row["cost"]) for row in table(tmp_path / "s/trials.csv")] == [1.2, 5, 10.5, 20]
    assert [float(row["median"]) for row in table(tmp_path / "s/summary.csv")] == [5.85, 12.5]


def test_other_starts_make_another_task(tmp_path):
    finished_sweep(tmp_path / "s", ["env=CartPole-v1", "reset-options=low=0;low=-1"], lambda trial: 1)
    assert len({outcome.task for outcome in read_outcomes(tmp_path / "s", Design.read(tmp_path / "s"))}) == 2


@pytest.mark.parametrize("grid", ["env-kwargs=mode=0;mode=1", "max-frames=1000,2000", "noop-max=0,5"])
def test_variants_of_a_game_are_neither_ranked_together_nor_normalised(tmp_path, grid):
    finished_sweep(tmp_path / "s", [grid], lambda trial: 1)
    outcomes = read_outcomes(tmp_path / "s", Design.read(tmp_path / "s"))
    assert (len({outcome.task for outcome in outcomes}), atari_rows(*entrants(outcomes))) == (2, [])


def test_games_that_were_cut_short_give_a_trial_no_score(tmp_path):
    finished_sweep(tmp_path / "s", [], lambda trial: 1, more=lambda trial: {"cut_short": trial.seed == 0})
    assert [outcome.score for outcome in read_outcomes(tmp_path / "s", Design.read(tmp_path / "s"))] == [None, 1]


def test_dollars_stay_text_and_a_full_disk_costs_no_report(sweep_here, tmp_path):
    finished_sweep(tmp_path / "s", ["env-kwargs=name=$a_b_$;name=x"], lambda trial: 0.95)
    (tmp_path / "s/.trials.csv.partial").symlink_to("/dev/full")
    status, text, said = sweep_here("--resume s --report")
    assert (status, "$a_b_$" in text, "average 0.95" in text) == (1, True, True)
    assert said == "error: cannot write s/trials.csv: No space left on device\n"
    assert (sweep_here("--resume s --report")[0], (tmp_path / "s/report.png").exists()) == (0, True)
