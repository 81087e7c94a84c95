"""The two stabilisation tasks, against arithmetic and against Gymnasium's own cart."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env

from envs.control import CartPoleCost, Oscillator


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize(("name", "steps"), [("Oscillator", 400), ("CartPoleCost", 250)])
def test_a_task_passes_check_env_and_random_play_fails_in_it(name, steps):
    env = gymnasium.make(f"envs.control:{name}-v0")
    check_env(env.unwrapped, skip_render_check=True)
    assert env.spec.max_episode_steps == steps
    env.reset(seed=0)
    env.action_space.seed(0)
    terminated = False
    while not terminated:
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        assert observation in env.observation_space
        assert (info["cost"], info["failed"], truncated) == (-reward, terminated, False)
    assert info["cost"] >= 100


def test_one_step_of_the_oscillator():
    env = Oscillator()
    env.mrnas, env.proteins = np.array([1.0, 2, 3]), np.array([3.0, 2, 1])
    observation, reward, *_ = env.step(np.array([0.5, 0, -1]))
    mrnas = [0.84 + 1.6 / 2 + 2.5, 1.68 + 1.6 / 10, 0]  # the third would be 2.52 + 0.32 - 5
    proteins = [2.82 + 0.16, 1.88 + 0.32, 0.94 + 0.48]
    reference = 8 + 7 * math.sin(math.pi / 100)
    np.testing.assert_allclose(observation, [*mrnas, *proteins, reference, 2.98 - reference], rtol=1e-6)
    assert reward == pytest.approx(-((2.98 - reference) ** 2))


def test_the_cart_moves_as_gymnasiums_does():
    ours, theirs = CartPoleCost(), CartPoleEnv()
    ours.reset(seed=3)
    theirs.reset(seed=0)
    theirs.state, theirs.x_threshold, theirs.theta_threshold_radians = ours.state.copy(), 99, 99
    for pick in [0, 1, 1, 0, 1, 0]:
        observation, reward, *_ = ours.step(np.array([20.0 * pick - 10]))
        np.testing.assert_allclose(observation, theirs.step(pick)[0], rtol=1e-6)
        assert -reward == pytest.approx((observation[0] / 10) ** 2 + 20 * (math.degrees(observation[2]) / 20) ** 2)


@pytest.mark.parametrize(
    ("state", "failed"), [([10.1, 0, 0, 0], True), ([9.9, 0, -0.34, 0], False), ([0, 0, -0.36, 0], True)]
)
def test_the_cart_fails_past_ten_metres_or_twenty_degrees(state, failed):
    env = CartPoleCost()
    env.state = np.array(state, float)
    *_, info = env.step(np.zeros(1))
    assert (info["failed"], info["cost"] == 100) == (failed, failed)
