"""What was asked for and what it resolves to, today and for the runs that users have stored."""

import copy
import json
import pickle
import shlex
import shutil
from dataclasses import MISSING, asdict, field, replace
from pathlib import Path

import numpy as np
import pytest
from released import RELEASE, command

from a3c import BadInput, Config, sweep
from a3c.config import RECIPE_VERSION, SETTINGS, defaults, groups, values, with_older_values
from a3c.config.files import read_settings
from a3c.store.checkpoint import Checkpoint
from a3c.supervisor.resuming import refuse_changes
from a3c.tasks.making import make_task

DATA = Path(__file__).parent / "data"


def launched(config):
    task = make_task(config, np.random.default_rng(0))
    task.close()
    return config.for_task(task.spec)


def differences(a, b):
    return {name for name in SETTINGS if getattr(a, name) != getattr(b, name)}


def test_replace_changes_only_what_it_names():
    original = Config(env="Pendulum-v1")
    changed = launched(replace(original, seed=1))
    assert changed.recipe == "continuous"
    assert differences(changed, launched(original)) == {"seed"}
    assert changed.lr != original.lr  # which is only a stand-in


@pytest.mark.parametrize(
    ("first", "changes"),
    [
        ({"env": "Pong", "lr": 0.5}, {"recipe": "deepmind"}),
        ({"env": "Pong"}, {"algorithm": "double-dqn"}),
        ({"env": "Pong"}, {"env": "CartPole-v1"}),
        ({"env": "Pong"}, {"recipe": "deepmind", "t_max": Config(env="Pong").t_max}),
        ({"env": "Pendulum-v1"}, {"lr": Config(env="Pendulum-v1").lr}),
    ],
    ids=["recipe", "algorithm", "task", "the old recipe's value", "the stand-in's value"],
)
def test_replace_makes_the_config_of_the_changed_call(first, changes):
    replaced, direct = replace(Config(**first), **changes), Config(**first | changes)
    assert (replaced, replaced.given) == (direct, direct.given)
    assert replaced.given.keys() == {*first, *changes}


def test_replace_keeps_a_function_until_another_task_is_named():
    config = Config(env_fn=dict)
    assert replace(config, seed=1).code.keys() == {"env_fn"}
    assert replace(config, env="CartPole-v1").given == {"env": "CartPole-v1"}


def test_copies_that_would_train_with_the_wrong_recipe_are_refused():
    with pytest.raises(BadInput, match="this task's recipe is continuous"):
        launched(Config(**asdict(Config(env="Pendulum-v1"))))
    with pytest.raises(BadInput, match="--recipe would be ignored"):
        replace(Config(**Config(env="Pong").saved()), recipe="deepmind")


def test_a_config_is_still_a_plain_value():
    config = Config(env="CartPole-v1", env_kwargs={"a": 1}, hidden=[3])
    assert asdict(config).keys() == SETTINGS.keys()
    assert len({config, Config(**asdict(config))}) == 1
    assert config != replace(config, env_kwargs={"a": 2})
    for same in (pickle.loads(pickle.dumps(config)), copy.deepcopy(config)):
        assert (same, same.given) == (config, config.given)


def test_a_config_that_the_release_pickled_opens():
    config = Config.__new__(Config)
    config.__setstate__({"env": "Pong", "lr": 0.5, "t_max": 20, "_given": {"env": "Pong", "lr": 0.5}, "code": {}})
    assert config == Config(env="Pong", lr=0.5, recipe_version=1)


def test_every_new_setting_says_what_stored_runs_take(monkeypatch):
    for name, value in with_older_values({}).items():
        assert SETTINGS[name].metadata["parse"](value) == value
    monkeypatch.setitem(SETTINGS, "forgetful", field(default=1, metadata={"before": MISSING}))
    with pytest.raises(AssertionError, match=r"forgetful.*before="):
        with_older_values({})


@pytest.fixture
def later(monkeypatch):
    """A day on which a setting has been added, and a default retuned."""
    monkeypatch.setitem(SETTINGS, "added", groups.MODEL.fixed("", values.switch, default=True, before=False))
    monkeypatch.setitem(defaults._recipes(RECIPE_VERSION)["control"], "gamma", 0.5)
    monkeypatch.setitem(defaults._recipes(RECIPE_VERSION)["control"], "override", [])


def test_a_stored_run_takes_the_released_behaviour_for_what_it_lacks(later):
    today = Config(recipe="control")
    assert (today.added, today.gamma) == (True, 0.5)
    checkpoint = Checkpoint.read(RELEASE / "impala/latest.pt")
    listed = read_settings(RELEASE / "impala/config.toml")
    del checkpoint.settings["gamma"], listed["gamma"]
    for config in (checkpoint.config({}), Config(**listed)):
        assert (config.added, config.gamma) == (False, 0.99)
    with pytest.raises(BadInput, match="--added cannot change"):
        refuse_changes(checkpoint.settings, {"added": True})


def test_a_sweep_keeps_the_defaults_that_it_started_with(tmp_path, capsys, restored_signals):
    def first_trial(*words):
        assert sweep.main([*map(str, words), "--print-commands"]) == 0
        return shlex.split(capsys.readouterr().out.splitlines()[0])

    shutil.copytree(DATA / "sweep-format-1", tmp_path / "old")
    assert "--recipe-version=1" in first_trial("--resume", tmp_path / "old")
    started_with = "--env CartPole-v1 --steps 5000 --eval-episodes 3 --log-uniform lr=1e-4:1e-2 --draws 3"
    assert "--recipe-version=1" in first_trial(*started_with.split(), "--run-dir", tmp_path / "old")
    assert "--hidden=4, 128" in first_trial("--env", "CartPole-v1", "--hidden", "4 128", "--run-dir", tmp_path / "new")
    assert json.loads((tmp_path / "new/sweep.json").read_text())["settings"]["recipe_version"] == RECIPE_VERSION


def test_a_run_from_a_released_config_says_that_its_recipe_is_older(tmp_path, capsys, restored_signals):
    def first_lines(*words):
        assert command("train", *words, "--workers", 0, "--steps", 100, "--eval-every", 0) == 0
        return capsys.readouterr().err

    older = f"(version 1; the newest is {RECIPE_VERSION})"
    assert older in first_lines("--config", RELEASE / "double-dqn/config.toml", "--run-dir", tmp_path / "old")
    assert "(version" not in first_lines("--env", "CartPole-v1", "--run-dir", tmp_path / "new")


def test_version_one_has_neither_the_new_setting_nor_the_new_default(later):
    config = Config(recipe="control", recipe_version=1)
    assert (config.added, config.gamma) == (False, 0.99)
