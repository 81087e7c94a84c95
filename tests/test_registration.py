"""An agent stays with the task that its id meant in training."""

import functools

import gymnasium
import pytest
from gymnasium.envs import classic_control
from gymnasium.envs.registration import EnvSpec
from rig import run_here

import a3c
from a3c.tasks.registration import describe

ID = "CartPole-v1"
STOCK = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"


class CartPoleEnv(classic_control.CartPoleEnv):
    """It even has the stock task's name."""


OTHERS = {
    "class": EnvSpec(ID, CartPoleEnv, max_episode_steps=500),
    "limit": EnvSpec(ID, STOCK, max_episode_steps=50),
    "keywords": EnvSpec(ID, STOCK, max_episode_steps=500, kwargs={"sutton_barto_reward": True}),
    "partial": EnvSpec(ID, functools.partial(classic_control.CartPoleEnv, True), max_episode_steps=500),
}


@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("trained_on_stock", [False, True])
def test_an_id_with_another_meaning_is_refused_unless_it_is_named(tmp_path, monkeypatch, other, trained_on_stock):
    first, second = (gymnasium.registry[ID], OTHERS[other])[:: 1 if trained_on_stock else -1]
    monkeypatch.setitem(gymnasium.registry, ID, first)
    run_here(tmp_path, env=ID, steps=1, envs_per_worker=1)
    a3c.load(tmp_path)
    monkeypatch.setitem(gymnasium.registry, ID, second)
    with pytest.raises(a3c.BadInput, match="was registered as"):
        a3c.load(tmp_path)
    with pytest.raises(a3c.BadInput, match="was registered as"):
        run_here(tmp_path, resume=tmp_path, env=ID, steps=100)
    with pytest.warns(UserWarning, match="was registered as"):
        a3c.load(tmp_path, env=ID)


def test_the_same_task_reads_the_same_from_a_script_and_from_its_module():
    def entry(entry_point):
        return EnvSpec(ID, entry_point, kwargs={"opponent": object(), "levels": {"b", "a"}, "map": list(range(99))})

    assert describe(entry(CartPoleEnv)) == describe(entry("__main__:CartPoleEnv")) != describe(entry(STOCK))
