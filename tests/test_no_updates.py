"""A run that has made no update never ends as if it had trained."""

import math

import gymnasium
import pytest
import torch
from rig import run_here

import a3c
from a3c.store.files import read_rows
from a3c.trainers.a3c import A3C


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"env": "Pendulum-v1", "algorithm": "sac", "replay_start": 101}, "--replay-start"),
        ({"env": "Pendulum-v1", "algorithm": "lac", "replay_start": 101}, "--replay-start"),
        ({"env": "CartPole-v1", "algorithm": "double-dqn", "replay_start": 101}, "--replay-start"),
        ({"env": "CartPole-v1", "algorithm": "impala", "batch_size": 17, "t_max": 6}, "--batch-size"),
    ],
)
def test_a_budget_that_ends_before_the_first_update_is_refused(tmp_path, settings, remedy):
    with pytest.raises(a3c.BadInput, match=f"100 steps would make no update.*{remedy}"):
        run_here(tmp_path / "run", steps=100, **settings)
    assert not (tmp_path / "run").exists()


def test_a_time_limit_before_the_first_update_fails_however_often_it_is_resumed(tmp_path):
    settings = {"env": "Pendulum-v1", "algorithm": "sac", "replay_start": 10**6, "time_budget": 0.01}
    for again in ({}, {"resume": tmp_path}):
        with pytest.raises(a3c.RunFailed, match="before its first update"):
            run_here(tmp_path, **settings | again)
        assert list(read_rows(tmp_path / "progress.jsonl"))[-1]["stopped"] == "failure"
    with pytest.warns(UserWarning, match="before its run's first update"):
        a3c.load(tmp_path)


def test_a_launch_whose_updates_are_all_dropped_fails_even_if_an_earlier_one_learnt(tmp_path):
    def paying(reward):
        return lambda: gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: reward)

    run_here(tmp_path, env_fn=paying(1.0), steps=320)
    with pytest.raises(a3c.RunFailed, match=r"no update was made .* in the reward"):
        run_here(tmp_path, resume=tmp_path, env_fn=paying(math.nan), steps=640)


class Uncounted(A3C):
    """It counts no updates, and moves a weight by its option."""

    class Options(A3C.Options):
        move: float = 0

    def step(self):
        self.collector.collect(self.algorithm)
        with torch.no_grad():
            next(self.context.shared.model.parameters()).add_(self.config.move)
        return {}


def test_a_trainer_that_counts_no_updates_is_judged_by_its_weights(tmp_path):
    settings = {"env": "CartPole-v1", "algorithm": f"{__name__}:Uncounted", "steps": 100}
    assert run_here(tmp_path / "moves", move=0.01, **settings).stopped == "steps"
    with pytest.raises(a3c.RunFailed, match="before its first update"):
        run_here(tmp_path / "idle", **settings)


def test_a_spent_time_budget_says_so_and_offers_no_command_that_would_do_nothing(tmp_path, capsys):
    first = run_here(tmp_path, env="CartPole-v1", time_budget=0.2)
    assert run_here(tmp_path, resume=tmp_path).steps == first.steps
    said = capsys.readouterr().err
    assert "raise --time-budget" in said
    assert "to go on" not in said
