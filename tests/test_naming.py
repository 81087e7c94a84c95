"""The task that was named is the one that trains."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from rig import run_here, untried
from test_api import python

import a3c
from a3c.tasks.making import make_task
from a3c.tasks.sample import sample_task
from envs import TaskError
from envs.atari.names import unknown_id_message
from envs.atari.wrapped import emulator_of


def spec_of(**settings):
    return sample_task(untried(**settings)).spec


def test_a_gymnasium_id_wins_over_a_rom_of_the_same_name(monkeypatch):
    assert spec_of(env="Tetris").atari
    monkeypatch.setitem(gymnasium.registry, "Tetris-v0", gymnasium.envs.registration.EnvSpec("Tetris-v0", CartPoleEnv))
    assert spec_of(env="Tetris-v0").shape == spec_of(env="Tetris").shape == (4,)
    assert spec_of(env="Blackjack-v1").choices == (2,)
    assert spec_of(env="ALE/Tetris-v5").atari


CALLER = """
import gymnasium, a3c
from a3c.store.files import read_rows
from gymnasium.envs.classic_control import CartPoleEnv

class Mine(CartPoleEnv):
    pass

class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

stock = "gymnasium.envs.classic_control:CartPoleEnv"
gymnasium.register("CartPole-v1", stock, max_episode_steps=3)
gymnasium.register("Mine-v2", "__main__:Mine", max_episode_steps=4)
for settings in ({"env": "CartPole-v1", "workers": 0}, {"env": "Mine", "wrappers": "__main__:Doubled", "workers": 1}):
    result = a3c.run(a3c.Config(steps=100, **settings))
    print(result.score, result.best_evaluation)
"""


def test_a_run_from_python_plays_what_gymnasium_would_give_its_caller(tmp_path):
    assert python("-c", CALLER, cwd=tmp_path).split() == ["3.0", "3.0", "8.0", "8.0"]


class OneLife(gymnasium.Wrapper):
    """As is usual, its `reset` restarts only a game that is over, and otherwise drops the seed."""

    def __init__(self, env):
        super().__init__(env)
        self.over = True

    def step(self, action):
        stepped = self.env.step(action)
        self.over = stepped[2] or stepped[3]
        return stepped

    def reset(self, **options):
        started = self.env.reset(**options) if self.over else self.env.step(0)[::4]
        self.over = False
        return started


class Serve(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(1)[::4]


class Seedless(gymnasium.Wrapper):
    def reset(self, **options):
        return self.env.reset()


def started_games(count=4, **settings):
    tasks = [make_task(untried(**settings), np.random.default_rng(seed)) for seed in range(count)]
    for task in tasks:
        task.reset()
    return tasks[0].spec.pipeline, [emulator_of(task._env) for task in tasks]


@pytest.mark.parametrize("wrappers", [["OneLife", "Serve"], ["Seedless"]])
def test_lanes_have_seeds_of_their_own_and_no_ops_under_any_reset(wrappers):
    pipeline, games = started_games(env="BreakoutNoFrameskip-v4", wrappers=[f"{__name__}:{each}" for each in wrappers])
    assert pipeline.count("no-ops") == 1
    assert len({game.getInt("random_seed") for game in games}) == 4
    assert len({game.getEpisodeFrameNumber() for game in games}) > 1


def test_a_game_whose_mode_takes_a_varying_time_to_select_has_no_ops():
    assert "no-ops" in started_games(1, env="DemonAttack", env_kwargs="mode=5")[0]


class Named(CartPoleEnv):
    def __init__(self, env_id):
        super().__init__()
        assert env_id == "x"


gymnasium.register("Named-v0", Named)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Q*bert", "env_kwargs": "max_episode_steps=3"},
        {"env": "Named-v0", "env_kwargs": "env_id=x,max_episode_steps=3"},
    ],
)
def test_awkward_names_and_keywords_work(settings):
    task = make_task(untried(**settings), np.random.default_rng(0))
    task.reset()
    assert [task.step(0).truncated for _ in range(3)] == [False, False, True]


class Bonus(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


class Signs(gymnasium.Wrapper):
    """It changes none of CartPole's rewards of 1, but would change others."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, np.sign(reward), *rest


@pytest.mark.parametrize(("wrapper", "warns"), [("Bonus", True), ("Signs", True), ("Seedless", False)])
def test_any_wrapper_that_changes_rewards_is_named(wrapper, warns):
    caveats = spec_of(env="CartPole-v1", wrappers=f"{__name__}:{wrapper}").caveats
    assert any(f"the rewards that {wrapper} gives" in caveat for caveat in caveats) == warns


@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        ("MiniGrid-Empty-5x5-v0", "--env minigrid:MiniGrid-Empty-5x5-v0"),
        ("Warehouse-v3", "--env module:Warehouse-v3"),
        ("Pong-ram-v4", "--env Pong-v4 --env-kwargs obs_type=ram"),
    ],
)
def test_an_unknown_id_gets_its_remedy(env, remedy):
    assert remedy in unknown_id_message(env)
    assert "the nearest is Fishing" not in unknown_id_message(env)


def test_a_task_of_the_old_gym_is_sent_to_shimmy():
    class Old(CartPoleEnv):
        def reset(self, **options):
            return super().reset(**options)[0]

    for env_fn in (Old, type("Env", (), {"__module__": "gym.core"})):
        with pytest.raises((a3c.BadInput, TaskError), match="shimmy"):
            spec_of(env_fn=env_fn)


class Small(torch.nn.Linear):
    def forward(self, observations):
        return super().forward(observations).tanh().split(2, dim=1)


def test_a_compiled_model_trains_and_reloads_with_or_without_compiling(tmp_path):
    def compiled(shape, size):
        return torch.compile(Small(4, 3), backend="aot_eager")

    run_here(tmp_path, env="CartPole-v1", model_fn=compiled, steps=80, envs_per_worker=2)
    plain = a3c.load(tmp_path, model_fn=lambda shape, size: Small(4, 3))
    assert plain.evaluate(2) == a3c.load(tmp_path, model_fn=compiled).evaluate(2)


def register_envs():
    gymnasium.register("Plugin/Late-v0", CartPoleEnv)


def test_a_plug_in_that_registers_in_a_hook_is_found():
    assert spec_of(env=f"{__name__}:Plugin/Late-v0").shape == (4,)
