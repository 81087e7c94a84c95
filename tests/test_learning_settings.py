"""What the settings that the recipes are tuned with do, each against arithmetic."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from rig import Rig, run_here

import a3c
from a3c import Config
from a3c.algorithms.distributions import Gaussian
from a3c.models.normalisers import Moments, Normalisers
from envs.actions import Actions


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_workers_update_is_one_step_on_the_sum_of_its_lanes(tmp_path, engine):
    """An epsilon of 1e6 inside the root makes RMSProp plain descent, for which 4 steps equal one on their sum."""
    settings = {"env": "CartPole-v1", "engine": engine, "envs_per_worker": 4, "t_max": 5, "steps": 20}
    settings |= {"rmsprop_eps": 1e6, "rmsprop_alpha": 0, "anneal_lr": False}
    saved = {}
    for name, lr, update_per in (("still", 0, "lane"), ("lane", 1, "lane"), ("worker", 1, "worker")):
        run_here(tmp_path / name, lr=lr, update_per=update_per, **settings)
        saved[name] = torch.load(tmp_path / name / "latest.pt")
    torch.testing.assert_close(saved["worker"]["model"], saved["lane"]["model"])

    # With an alpha of 0, the statistic is the square of the last update's gradient.
    whole = (1000 * (saved["still"]["model"]["head.bias"] - saved["worker"]["model"]["head.bias"])).square()
    for name in ("lane", "worker"):
        squares = [state["square_avg"] for state in saved[name]["optimizer"]["state"].values()]
        is_of_the_sum = any(square.shape == whole.shape and torch.allclose(square, whole, 0.01) for square in squares)
        assert is_of_the_sum == (name == "worker")


@pytest.mark.parametrize("separate_critic", [False, True])
def test_the_value_bias_moves_the_value_and_not_the_policy(separate_critic):
    settings = {"env": "CartPole-v1", "envs_per_worker": 2, "separate_critic": separate_critic}
    plain, biased = (Rig("native", value_bias=bias, **settings).collect().outputs for bias in (0, -3))
    np.testing.assert_allclose(biased - plain, np.broadcast_to([0, 0, -3], plain.shape), atol=1e-6)


@pytest.mark.parametrize(("env", "bias"), [("CartPole-v1", 0), ("Acrobot-v1", -3), ("FrozenLake-v1", -3)])
def test_the_value_starts_low_unless_every_step_is_paid(env, bias):
    default, plain = (Rig("native", env=env, envs_per_worker=1, **named) for named in ({}, {"value_bias": 0}))
    np.testing.assert_allclose(default.collect().outputs[..., -1] - plain.collect().outputs[..., -1], bias, atol=1e-5)


@pytest.mark.parametrize(("memory", "mean_square"), [(None, (900 * 100 + 100 * 4) / 1000), (100, (100 + 4) / 2)])
def test_the_reward_scale_counts_the_past_for_its_memory_at_most(memory, mean_square):
    normalisers = Normalisers(observation_size=None, rewards=True, reward_memory=memory)
    normalisers.absorb("returns", Moments.of(np.full((900, 1), 10.0)))
    normalisers.absorb("returns", Moments.of(np.full((100, 1), 2.0)))
    assert normalisers.reward_scale() == pytest.approx(mean_square**-0.5)


@pytest.mark.parametrize("value_bias", [None, 0])
@pytest.mark.slow
def test_acrobot_learns_unless_its_value_starts_above_the_returns(tmp_path, value_bias):
    settings = {"env": "Acrobot-v1", "steps": 60_000, "anneal_lr": False, "entropy_weight": 3e-3}
    run_here(tmp_path, **settings | ({} if value_bias is None else {"value_bias": value_bias}))
    score = np.mean(a3c.load(tmp_path).evaluate(16))
    assert score > -200 if value_bias is None else score < -450


@pytest.mark.parametrize("value_bias", ["auto", 0])
@pytest.mark.slow
def test_the_continuous_mountain_car_keeps_still_unless_its_value_starts_low(tmp_path, value_bias):
    def reaches_the_goal(seed):
        settings = {"env": "MountainCarContinuous-v0", "steps": 50_000, "anneal_lr": False, "seed": seed}
        run_here(tmp_path / str(seed), **settings, value_bias=value_bias)
        return np.mean(a3c.load(tmp_path / str(seed)).evaluate(4)) > 50  # the goal pays 100, and nothing else pays

    assert any(map(reaches_the_goal, range(3))) == (value_bias == "auto")


@pytest.mark.parametrize("update_per", ["lane", "worker"])
@pytest.mark.parametrize("optimizer", [{}, {"optimizer": "adam", "adam_eps": 1e-3}, {"rmsprop_momentum": 0.5}], ids=str)
def test_frozen_conv_biases_stay_while_the_other_weights_move_alike_on_both_engines(tmp_path, optimizer, update_per):
    settings = {"env": "Pong", "envs_per_worker": 2, "t_max": 4, "steps": 16, "init": "uniform", "anneal_lr": False}
    settings |= {"update_per": update_per, **optimizer}
    weights = {}
    for name, engine, lr in (("first", "torch", 0), ("torch", "torch", 1e-3), ("native", "native", 1e-3)):
        run_here(tmp_path / name, engine=engine, lr=lr, **settings)
        weights[name] = torch.load(tmp_path / name / "latest.pt")["model"]
    still = {name for name, first in weights["first"].items() if torch.equal(first, weights["native"][name])}
    assert still == {"background", "convs.0.bias", "convs.1.bias", "convs.2.bias"}
    torch.testing.assert_close(weights["native"], weights["torch"])


def test_a_mean_is_pulled_back_only_from_beyond_the_bounds_that_it_has():
    low = np.array([0, 0, 0, 3, -np.inf, -np.inf], np.float32)
    high = np.array([10, 10, np.inf, np.inf, 4, np.inf], np.float32)
    policy = Gaussian(controls=6, min_std=0.1, max_std=1, bounds=Actions(Box(low, high)).bounds)
    # The actions would be 7.5, -5, 101, 1, 7 and -100; the first two have 5 units to a control, and the others 1.
    outputs = torch.tensor([0.5, -2, 100, -3, 7, -100, *[50] * 6], requires_grad=True)
    excess = policy.square_excess(outputs)
    assert excess.item() == 1**2 + 2**2 + 3**2
    assert torch.autograd.grad(excess, outputs)[0].tolist() == [0, -2, 0, -4, 6, 0, *[0] * 6]


@pytest.mark.parametrize("recipe", ["pixels", "fast", "control", "continuous"])
def test_a_mean_is_kept_within_the_bounds_whatever_the_observations(recipe):
    assert {Config(recipe=recipe, algorithm=name).bounds_weight for name in ("a3c", "impala")} == {0.01}
