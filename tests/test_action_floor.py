"""The floor under each action's use, and the tasks of operations research."""

import math
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from rig import run_here

import a3c
from a3c.algorithms.distributions import Categorical, MultiCategorical
from a3c.algorithms.floor import shortfall
from a3c.trainers import exploring
from envs.operations import Inventory, Scheduling, Trading


def missing(policy, chances, *, masks=None, valid=None):
    """For one lane, with a floor of a half."""
    masks, valid = (None if each is None else np.array(each, bool)[:, None] for each in (masks, valid))
    logits = torch.tensor(chances).log()[:, None]
    return shortfall(policy, logits, SimpleNamespace(masks=masks, valid=valid), 0.5).item()


def test_the_shortfall_by_hand():
    assert missing(Categorical(2), [[0.9, 0.1], [0.85, 0.15]]) == pytest.approx(math.log(0.5 / 0.25))
    assert missing(Categorical(2), [[0.99, 0.01], [0.01, 0.99]]) == 0  # each is used somewhere
    assert missing(Categorical(2), [[0.9, 0.1], [0.1, 0.9]], valid=[1, 0]) == pytest.approx(0.5 * math.log(2.5))
    assert missing(Categorical(3), [[0.9, 0.1, 0]], masks=[[1, 1, 0]]) == pytest.approx(0.5 * math.log(2.5))
    expected = 0.5 * math.log(0.25 / 0.1) + math.log(1 / 6 / 0.05) / 3
    assert missing(MultiCategorical([2, 3]), [[0.9, 0.1, 0.5, 0.45, 0.05]]) == pytest.approx(expected)


def test_an_action_that_has_died_out_is_pulled_back():
    logits = torch.tensor([[[0.0, -200.0]]], requires_grad=True)
    shortfall(Categorical(2), logits, SimpleNamespace(masks=None, valid=None), 0.5).backward()
    assert logits.grad.ravel().tolist() == pytest.approx([0.5, -0.5])


class Lever(gymnasium.Env):
    """Action 1 always costs."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -1 - 0.05 * action, True, False, {}


@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
@pytest.mark.parametrize("floor", [0, 0.6])
def test_a_punished_action_stays_at_the_floor(tmp_path, monkeypatch, algorithm, floor):
    monkeypatch.setattr(exploring, "_FLOOR_SHARE", 1e9)
    run_here(tmp_path, env_fn=Lever, algorithm=algorithm, action_floor=floor, steps=16_000, lr=1e-2, value_bias=-1)
    chance = a3c.load(tmp_path, env_fn=Lever).predict([0]).distribution.probs[0, 1]
    assert chance == pytest.approx(floor / 2, abs=0.1)


@pytest.mark.parametrize("task", [Inventory, Scheduling, Trading])
@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_task_passes_check_env(task):
    check_env(task(), skip_render_check=True)


def mean_reward(env, policy, steps):
    env.reset(seed=0)
    return np.mean([env.step(policy())[1] for _ in range(steps)])


def test_the_base_stock_costs_what_zipkin_found():
    env = Inventory()
    assert mean_reward(env, env.rule, 60_000) == pytest.approx(-6.32, abs=0.1)


def test_serving_by_c_mu_beats_serving_the_longest_queue():
    env = Scheduling()
    assert mean_reward(env, env.rule, 10_000) > 0.9 * mean_reward(env, lambda: env.queues.argmax(), 10_000)


@pytest.mark.parametrize("factor", [0.6, 1.5])
def test_trading_on_a_weaker_or_a_stronger_signal_earns_less(factor):
    env, other = Trading(), Trading()

    def mistaken():
        other.signal, other.position = factor * env.signal, env.position
        return other.rule()

    assert mean_reward(env, env.rule, 10_000) > mean_reward(env, mistaken, 10_000)


@pytest.mark.parametrize("entropy_weight", [None, 0.08])
@pytest.mark.slow
def test_dense_costs_are_learnt_unless_a_large_entropy_bonus_drowns_them(tmp_path, entropy_weight):
    named = {"entropy_weight": entropy_weight} if entropy_weight else {}
    run_here(tmp_path, env="envs.operations:Scheduling-v0", steps=80_000, anneal_lr=False, **named)
    score = np.mean(a3c.load(tmp_path).evaluate(32))  # random play scores -2,600, and the best policy -410
    assert score < -1600 if entropy_weight else score > -1000
