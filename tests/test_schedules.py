"""The learning rate and the entropy weight follow the run, and the logs show the values that were used."""

import math
from dataclasses import replace

import pytest
from rig import record, run_here

from a3c.store.files import read_rows
from a3c.trainers import A3C
from a3c.trainers.exploring import AdvantageSize
from a3c.trainers.q_parts import Exploration
from a3c.trainers.schedules import Position, lr_share, seconds_to_anneal

USED = []

FLOORS = []
FALLING = {"entropy_weight": 0.08, "final_entropy_weight": 0.001}


class Watched(A3C):
    """A loop of the user's own, as the manual shows one."""

    def step(self):
        rollout = self.collector.collect(self.algorithm)
        FLOORS.append(self.algorithm.action_floor)
        USED.append((self.algorithm.entropy_weight, self.context.learning_rate()))
        return self.learner.apply(self.learner.gradient(self.algorithm.loss, rollout), USED[-1][1])


def watched(folder, trainer="Watched", **settings):
    """Return the entropy weight and the learning rate of each update, which takes 100 steps."""
    USED.clear()
    FLOORS.clear()
    run_here(folder, env="CartPole-v1", algorithm=f"{__name__}:{trainer}", envs_per_worker=5, **settings)
    last = list(read_rows(folder / "progress.jsonl"))[-1]["scalars"]
    assert (last["update/entropy_weight"], last["update/learning_rate"]) == pytest.approx(USED[-1], rel=1e-4)
    return list(zip(*USED, strict=True))


@pytest.mark.parametrize(
    ("named", "weights"),
    [
        (FALLING, [0.08, 0.06025, 0.0405, 0.02075]),
        (FALLING | {"entropy_steps": 200}, [0.08, 0.0405, 0.001, 0.001]),
        ({"entropy_weight": 0.02}, [0.02] * 4),
        ({"entropy_weight": 0.02, "final_entropy_weight": 0}, [0.02, 0.015, 0.01, 0.005]),
    ],
)
def test_the_entropy_weight_falls_within_the_run_if_a_final_one_is_named(tmp_path, named, weights):
    used, rates = watched(tmp_path, steps=400, lr=0.004, **named)
    assert (used, rates) == (pytest.approx(weights), pytest.approx([0.004, 0.003, 0.002, 0.001]))


def test_the_action_floor_is_gone_after_a_quarter_of_the_run_and_never_returns(tmp_path):
    watched(tmp_path, steps=1200)
    assert pytest.approx([0.3, 0.2, 0.1] + [0] * 9) == FLOORS
    watched(tmp_path, resume=tmp_path, steps=6000)
    assert set(FLOORS) == {0}


def test_a_raised_budget_raises_the_learning_rate_and_says_so_but_never_the_entropy_weight(tmp_path, capsys):
    watched(tmp_path, steps=400, lr=0.004, **FALLING)
    for steps in (800, 1600):
        weights, rates = watched(tmp_path, resume=tmp_path, steps=steps)
        assert (set(weights), rates[0]) == ({0.001}, 0.002)
        assert "the learning rate goes from 0 to 0.002" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("named", "seconds"),
    [
        ({}, math.inf),
        ({"time_limit": 10}, 15),
        ({"time_limit": 10, "steps": "1M"}, math.inf),
        ({"time_limit": 10, "resume_if_exists": True, "run_dir": "x"}, math.inf),
        ({"time_limit": 10, "resume_if_exists": False}, 15),
        ({"time_budget": 100, "steps": "1M"}, 100),
        ({"time_budget": 100, "time_limit": 10, "steps": "1M"}, 100),
        ({"time_budget": 12, "time_limit": 10}, 12),
        ({"time_budget": 100, "anneal_over_time": False}, math.inf),
        ({"time_limit": 10, "steps": "1M", "anneal_over_time": True}, 15),
    ],
)
def test_which_time_the_schedules_follow(named, seconds):
    assert seconds_to_anneal(record(recipe="control", **named), first_second=5) == seconds


@pytest.mark.parametrize(
    "named", [{"time_limit": 1}, {"time_budget": 1, "steps": "1G"}, {"time_limit": 1, "steps": "1G"}]
)
def test_a_run_that_time_ends_has_annealed_unless_it_is_to_go_on(tmp_path, monkeypatch, named):
    ticks = iter(range(10**9))
    monkeypatch.setattr("a3c.supervisor.stopwatch.Stopwatch.read", lambda self: next(ticks) / 100)
    weights, rates = watched(tmp_path, **FALLING, **named)
    anneals = "steps" not in named or "time_budget" in named
    assert (rates[-1] < 0.1 * rates[0], weights[-1] < 0.01) == (anneals, anneals)


@pytest.mark.parametrize(
    ("named", "shares"),
    [
        ({"steps": "1M"}, [0, 0.2 * 0.99, 0.95, 0.9]),
        ({"steps": "200k", "anneal_lr": False}, [0, 0.5, 1, 1]),
        ({"steps": "1M", "warmup_steps": 0}, [1, 0.99, 0.95, 0.9]),
    ],
)
def test_the_learning_rate_warms_up_within_a_tenth_of_the_run(named, shares):
    config = record(env="Pong", **named)
    assert [lr_share(config, Position(steps)) for steps in (0, 10_000, 50_000, 100_000)] == pytest.approx(shares)
    assert lr_share(config, Position(1, time_share=0.1)) == (0.9 if config.anneal_lr else 1)


def test_the_first_epsilon_can_be_set():
    config = record(recipe="deepmind", algorithm="sarsa", initial_epsilon=0.3, final_epsilon=0.1, epsilon_steps=10)
    exploration = Exploration(config, range(1), all_lanes=1)
    assert [exploration.epsilons(steps)[0] for steps in (0, 5, 20)] == pytest.approx([0.3, 0.2, 0.1])


def test_the_size_of_the_advantages_forgets_old_steps_and_is_never_zero():
    size = AdvantageSize()
    assert size.follow(squares=0, steps=0) is None
    assert size.follow(squares=0.04 * 32_000, steps=32_000) == pytest.approx(math.hypot(0.2, 0.01))
    old_share = 1 / (1 + math.e)  # as many steps again, with no advantage at all
    assert size.follow(squares=0.04 * 32_000, steps=64_000) == pytest.approx(math.sqrt(0.04 * old_share + 0.01**2))
    assert size.follow(squares=0.04 * 32_000, steps=6_400_000) == pytest.approx(0.01)


class KnownAdvantages(Watched):
    """It reports advantages of 0.24, and sets the entropy weight by itself."""

    @classmethod
    def make_algorithm(cls, config, spec):
        return replace(super().make_algorithm(config, spec), entropy_weight=0.5)

    def step(self):
        return super().step() | {"value_loss": 100 * (0.24**2 - 0.01**2), "loss_steps": 100}


@pytest.mark.parametrize(
    ("named", "weights"),
    [
        ({"entropy_reference": 0.96}, [0.5, 0.125, 0.125, 0.125]),
        ({"entropy_reference": 0.96, "final_entropy_weight": 0.1}, [0.5, 0.1, 0.075, 0.05]),
        ({"entropy_reference": 0.1}, [0.5] * 4),
    ],
)
def test_the_entropy_weight_shrinks_with_advantages_below_the_reference(tmp_path, named, weights):
    used, _ = watched(tmp_path, trainer="KnownAdvantages", steps=400, **named)
    assert used == pytest.approx(weights)


def test_a_named_entropy_weight_is_used_as_it_is():
    assert record(env="Pong").entropy_reference
    config = record(env="Pong", entropy_weight=0.02)
    assert (config.entropy_reference, config.final_entropy_weight) == (None, None)
