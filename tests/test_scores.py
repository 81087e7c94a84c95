"""A score belongs to the weights, the task and the seed that it names."""

import json
import os
from dataclasses import replace

import pytest
from live import command
from rig import run_here

import a3c
from a3c.evaluation import games
from a3c.evaluation.parallel import play_on_cores
from a3c.seeds import GlobalStreams
from a3c.store.checkpoint import Checkpoint
from a3c.store.files import read_rows
from a3c.supervisor.machine import inspect_machine

PRICED, DICE = "scored_tasks:Priced-v0", "scored_tasks:Dice-v0"
LAC = {"algorithm": "lac", "replay_start": 8, "batch_size": 4, "hidden": [4]}
SMALL = {"envs_per_worker": 1, "t_max": 8, "eval_every": 1e6, "eval_episodes": 2, "resume_if_exists": True}


def launch(home, prices, steps, **settings):
    (home / "prices").write_text(prices)
    task = {"env": PRICED, "env_kwargs": {"prices": str(home / "prices")}}
    return run_here(home / "run", steps=steps, **task | SMALL | settings)


@pytest.mark.parametrize(("settings", "steps", "price"), [(LAC, 32, 1), ({}, 48, 3)])
def test_the_best_weights_cost_least_if_the_trainer_minimises_cost(tmp_path, settings, steps, price):
    for number, each in enumerate([2, 1, 3], start=1):
        result = launch(tmp_path, f"{each} {each}", 16 * number, **settings)
    assert a3c.load(result.run_dir, env=PRICED).steps == steps
    assert (result.best_evaluation, result.best_cost) == (2 * price, 2 * price)


@pytest.mark.parametrize(("first", "second", "best"), [("-1 1", "-2 2", 16), ("9 9", "2 2", 32)])
def test_a_best_that_has_no_cost_stays_only_if_its_score_is_the_negated_cost(tmp_path, first, second, best):
    file = launch(tmp_path, first, 16, **LAC).run_dir / "best.pt"
    old = Checkpoint.read(file)
    replace(old, evaluation={name: old.evaluation[name] for name in ("steps", "mean")}).write(file)
    launch(tmp_path, second, 32, **LAC)
    assert Checkpoint.read(file).progress.steps == best
    assert file.with_name("step-16.pt").exists() == (best == 32)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_task_that_never_ends_is_scored_as_far_as_time_allows(tmp_path, workers):
    result = launch(tmp_path, "0.5 0 endless", 16, workers=workers, max_frames=10**9, final_eval_limit=0.05)
    (row,) = read_rows(result.run_dir / "evals.jsonl")
    assert (row["cut_short"], row["unfinished"], row["scores"]) == (True, 2, [0.5 * row["cut_at"]] * 2)
    assert result.best_evaluation == row["mean"] > 0


def test_games_that_are_cut_short_never_beat_whole_ones_and_the_folder_opens_at_the_final_weights(tmp_path):
    launch(tmp_path, "1 0", 160, max_frames=10**9)
    result = launch(tmp_path, "100 0 endless", 176, final_eval_limit=0.01)
    assert result.best_evaluation == 2
    with pytest.warns(UserWarning, match="using latest.pt, since the run's last evaluation did not finish"):
        assert a3c.load(result.run_dir, env=PRICED).steps == 176
    launch(tmp_path, "0 0", 176, final_eval_limit=60)
    assert a3c.load(result.run_dir, env=PRICED).steps == 160


@pytest.fixture(scope="module")
def dice(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("dice"), env=DICE, steps=1, envs_per_worker=1).run_dir


@pytest.mark.parametrize("source", ["python", "numpy", "torch", "own"])
def test_a_seed_names_the_games_whatever_generator_the_task_uses_and_however_they_are_shared_out(dice, source):
    agent = a3c.load(dice, env=DICE, env_kwargs={"source": source})
    before = GlobalStreams.capture()
    scores = agent.evaluate(5, seed=1)
    assert GlobalStreams.capture() == before
    assert len({*scores, *agent.evaluate(5, seed=2)}) == 10
    assert agent.evaluate(3, seed=1) == scores[:3]
    shared_out = play_on_cores(agent, agent.settings, 5, seed=1, greedy=None, device="cpu", cores=3)
    assert shared_out.scores == scores
    assert len(shared_out.info.keys() - {f"process {os.getpid()}"}) == 3


def test_a_task_that_leaves_the_global_generators_alone_is_played_side_by_side(dice, monkeypatch):
    batches, make_player = [], games.make_player
    monkeypatch.setattr(games, "make_player", lambda *given: batches.append(given[2]) or make_player(*given))
    a3c.load(dice, env=DICE).evaluate(games.BATCH + 5)
    assert batches == [games.BATCH, 5]


@pytest.mark.slow
def test_the_command_plays_on_every_core(dice):
    done = command(
        "evaluate", dice, "--env", DICE, "--env-kwargs", "source=numpy", "--episodes", 4, "--json", "--device", "cpu"
    )
    result = json.loads(done.stdout)
    assert len(result["info"]) == min(4, inspect_machine().usable_cores)
    assert result["scores"] == a3c.load(dice, env=DICE, env_kwargs={"source": "numpy"}).evaluate(4)
