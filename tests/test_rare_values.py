"""A rare, huge reward or observation neither changes what is best nor stops the learning."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from rig import run_here

import a3c
from a3c.models.normalisers import Moments, Normalisers
from a3c.rollouts.rewards import Freaks
from a3c.trainers import parts


class Gamble(gymnasium.Env):
    """Action 1 pays 1, but `loss` instead with the given chance. Action 0 pays nothing."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, loss, chance):
        self.loss, self.chance = loss, chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward = -self.loss if self.np_random.random() < self.chance else 1
        return np.ones(1, np.float32), float(reward * action), True, False, {}


@pytest.mark.parametrize(
    ("algorithm", "loss", "version", "gambles"),
    [
        ("a3c", 10_000, 3, False),
        ("a3c", 600, 3, False),
        ("a3c", 50, 3, True),
        ("a3c", 10_000, 2, True),
        ("ppo", 10_000, 3, False),
        ("double-dqn", 600, 3, False),
        ("double-dqn", 600, 2, True),
    ],
)
@pytest.mark.slow
def test_a_gamble_is_valued_by_its_mean_but_not_in_a_stored_run(tmp_path, algorithm, loss, version, gambles):
    task = {"env_fn": Gamble, "env_kwargs": {"loss": loss, "chance": 1 / 200}}
    settings = (
        {"steps": 60_000} if algorithm != "double-dqn" else {"steps": 16_000, "final_epsilon": 1, "batch_size": 64}
    )
    run_here(tmp_path, algorithm=algorithm, cut_rare_rewards=version < 3, hidden=[16], **task | settings)
    assert a3c.load(tmp_path, env_fn=Gamble).act(np.ones(1, np.float32), greedy=True) == gambles


class Glitch(gymnasium.Env):
    """It pays for guessing the observation's sign. At one step, each instance reports 1e9 as `what`."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, what, step):
        self.what, self.countdown = what, step

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.normal(size=1).astype(np.float32)
        return self.shown * (1e9 if (self.what, self.countdown) == ("observation", 0) else 1), {}

    def step(self, action):
        self.countdown -= 1
        reward = -1e9 if (self.what, self.countdown) == ("reward", 0) else float(action == (self.shown[0] > 0))
        return self.shown, reward, True, False, {}


@pytest.mark.parametrize("step", [10, 45])  # in the first try of the task, or only in training
@pytest.mark.parametrize(("what", "algorithm"), [("observation", "a3c"), ("reward", "a3c"), ("reward", "double-dqn")])
@pytest.mark.parametrize("defended", [True, False])
def test_one_glitch_does_not_stop_the_learning(tmp_path, monkeypatch, what, algorithm, step, defended):
    if not defended:
        monkeypatch.setattr(Freaks, "tamed", lambda self, rewards, size=0: rewards)
        monkeypatch.setattr(Normalisers, "without_glitches", lambda self, observations: observations)
        monkeypatch.setattr(parts, "without_first_glitches", lambda observations: observations)
    task = {"env_fn": Glitch, "env_kwargs": {"what": what, "step": step}}
    run_here(tmp_path, algorithm=algorithm, steps=6000 if defended else 1200, envs_per_worker=2, **task)
    agent = a3c.load(tmp_path, env_fn=Glitch, env_kwargs={"what": None, "step": 0})
    inputs = agent.normalisers.observation_map()(np.array([[-1.0], [1.0]], np.float32))
    in_scale = 0.3 < np.ptp(inputs) < 6 and 0.03 < agent.normalisers.reward_scale() < 3
    assert in_scale == defended
    if defended:
        assert np.mean(agent.evaluate(32, greedy=True)) > 0.8


def test_a_feature_that_really_grows_is_followed_and_a_rare_flag_counts_in_full():
    rng = np.random.default_rng(0)
    normalisers = Normalisers(observation_size=2, rewards=False)
    normalisers.absorb("observations", Moments.of(np.zeros((1000, 2))))
    for _ in range(50):
        grown = np.stack([rng.normal(0, 1000, 1000), np.arange(1000) == 0], axis=1)
        normalisers.absorb("observations", Moments.of(normalisers.without_glitches(grown)))
    assert normalisers.observations.variance[0].sqrt().item() == pytest.approx(1000, rel=0.1)
    assert normalisers.observations.mean[1].item() == pytest.approx(50 / 51_000)
