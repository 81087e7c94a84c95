"""What was asked for, what it resolves to, and what a run's config.toml gives when it is used again."""

import copy
import gc
import json
import pickle
import shlex
import tomllib
from dataclasses import asdict, replace

import pytest
from released import DATA, command
from rig import record, run_here

import a3c
from a3c import BadInput, Config
from a3c.store.config_file import read_table, to_toml
from a3c.trainers import A3C, option

pytestmark = pytest.mark.usefixtures("restored_signals")


def differences(a, b):
    return {name for name in a.declared if getattr(a, name) != getattr(b, name)}


def test_a_config_shows_no_value_that_the_task_may_still_change():
    config = Config(env="Pendulum-v1", t_max=7)
    assert (config.recipe, config.t_max, config.report_every, Config(env="Pong").lr) == ("auto", 7, 10, 2e-3)
    with pytest.raises(AttributeError, match="waits for the task"):
        _ = config.lr


@pytest.mark.parametrize(
    ("first", "changes"),
    [
        ({"env": "Pong", "lr": 0.5}, {"recipe": "deepmind"}),
        ({"env": "Pong"}, {"algorithm": "double-dqn", "replay_size": "1k"}),
        ({"env": "Pong"}, {"env": "CartPole-v1"}),
        ({"env": "Pong"}, {"recipe": "deepmind", "t_max": 20}),
    ],
    ids=["recipe", "algorithm", "task", "the old recipe's value"],
)
def test_replace_makes_the_config_of_the_changed_call(first, changes):
    replaced = replace(Config(**first), **changes)
    assert (replaced, replaced.named.keys()) == (Config(**first | changes), {*first, *changes})


def test_replace_keeps_a_function_until_another_task_is_named():
    config = Config(env_fn=dict)
    assert replace(config, seed=1).code.keys() == {"env_fn"}
    assert replace(config, env="CartPole-v1") == Config(env="CartPole-v1")


def test_a_config_is_a_plain_value():
    config = Config(env="CartPole-v1", env_kwargs={"a": 1}, hidden=[3])
    assert len({config, Config(**asdict(config)), pickle.loads(pickle.dumps(config)), copy.deepcopy(config)}) == 1
    assert config != replace(config, env_kwargs={"a": 2})


def test_an_agents_config_trains_it_again(tmp_path):
    run_here(tmp_path, env="Pendulum-v1", steps=100, entropy_weight=0.5)
    agent = a3c.load(tmp_path)
    assert (agent.config.recipe, agent.config.lr) == ("continuous", 4e-4)
    assert differences(replace(agent.config, seed=1).first_guess(), agent.settings) <= {"seed", "resume"}


@pytest.fixture(params=["today's", "format 1", "format 2"])
def stored(request, tmp_path):
    """A config.toml of A3C on Pendulum or Taxi, in which `steps` was named."""
    if request.param == "today's":
        return to_toml(record(env="Pendulum-v1", steps=600))
    run = "release-af11eb2/gaussian-adam" if request.param == "format 1" else "release-1a22fa1/unmasked"
    return (DATA / run / "config.toml").read_text()


def test_editing_the_recipe_in_a_runs_config_changes_its_values(stored):
    table = tomllib.loads(stored)
    config = Config(**table | {"recipe": "deepmind", "entropy_steps": "auto"})
    assert (config.t_max, config.gae_lambda, config.model, config.steps) == (5, 1, "paper", 600)
    assert Config(**table).first_guess().t_max == table["t_max"] != 5


def test_an_edited_line_counts_whatever_the_recipe(stored):
    assert Config(**tomllib.loads(stored) | {"recipe": "deepmind", "gamma": 0.5, "entropy_steps": "auto"}).gamma == 0.5


def test_another_algorithm_beside_a_runs_config_gets_its_own_defaults(stored, tmp_path):
    (tmp_path / "config.toml").write_text(stored.replace("entropy_steps = 300\n", ""))
    algorithm, t_max = ("sac", 2) if "Pendulum" in stored else ("sarsa", 5)
    flags = ["--config", tmp_path / "config.toml", "--algorithm", algorithm, "--workers", 0, "--eval-every", 0]
    assert command("train", *flags, "--steps", 1100, "--run-dir", tmp_path / "run") == 0
    again = read_table(tmp_path / "run/config.toml")
    assert (again["t_max"], again["env"], "gae_lambda" in again) == (t_max, tomllib.loads(stored)["env"], False)


def test_what_a_run_chose_for_its_algorithm_stays_behind(tmp_path, capsys):
    (file := tmp_path / "config.toml").write_text(to_toml(record(env="Pendulum-v1", algorithm="sac", tau=0.5, lr=0.1)))
    flags = ["--algorithm", "a3c", "--workers", 0, "--eval-every", 0, "--steps", 300, "--run-dir", tmp_path / "run"]
    assert command("train", "--config", file, *flags) == 0
    assert read_table(tmp_path / "run/config.toml")["lr"] == 0.1
    file.write_text("tau = 0.5")  # in a file of the user's, it is a mistake
    assert command("train", "--config", file, *flags) == 2
    assert f"it needs --algorithm sac or lac (it is set in {file})" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["named", "code", "main", "env-spec"])
def test_the_keywords_that_carry_code_are_no_flags(name, capsys):
    assert command("train", f"--{name}", "x") == 2
    assert f"there is no setting --{name}" in capsys.readouterr().err


def test_a_grid_overrides_a_runs_config(stored, tmp_path, capsys):
    (tmp_path / "config.toml").write_text(stored)
    flags = ["--config", tmp_path / "config.toml", "--grid", "lr=0.1,0.2", "--run-dir", tmp_path / "sweep"]
    assert command("sweep", *flags, "--print-commands") == 0
    for line, lr in zip(capsys.readouterr().out.splitlines(), (0.1, 0.2), strict=True):
        settings = dict(word[2:].split("=", 1) for word in shlex.split(line)[6:])
        trial, original = record(**settings), record(**tomllib.loads(stored))
        assert trial.lr == lr
        assert differences(trial, original) <= {"lr", "workers", "eval_every", "eval_episodes", "final_eval_limit"}


def test_a_runs_config_outlasts_a_retuned_default_but_not_the_machine(retune):
    original = replace(record(env="CartPole-v1"), workers=5)
    table = tomllib.loads(to_toml(original))
    retune("control", t_max=3)
    assert record(env="CartPole-v1").t_max == 3
    assert differences(record(**table), original) == {"workers"}


class Mine(A3C):
    class Options(A3C.Options):
        boldness: float = option(0.5, "how bold it is", within="[0, 1]")
        layers: tuple[int, ...] = (1, 2)
        shy: bool = True

    defaults = {"all": {"frame_stack": 2}, "control": {"boldness": 0.25, "lr": 0.125}}  # noqa: RUF012


MINE = f"{__name__}:Mine"


def test_a_users_options_are_flags_keys_help_and_grids(tmp_path, capsys):
    flags = ["--env", "CartPole-v1", "--algorithm", MINE, "--workers", 0, "--steps", 100, "--eval-every", "1h"]
    assert command("train", *flags, "--layers", "3,4", "--no-shy", "--run-dir", tmp_path / "run") == 0
    table = read_table(tmp_path / "run/config.toml")
    assert [table[name] for name in ("boldness", "layers", "shy", "lr", "gamma")] == [0.25, [3, 4], False, 0.125, 0.995]
    assert a3c.load(tmp_path / "run", algorithm=MINE).spec.shape == (8,)  # a default that changes the task counts too
    gc.collect()  # the run holds its folder's lock for as long as it exists
    assert command("train", "--resume", tmp_path / "run", "--algorithm", MINE, "--boldness", 1) == 2
    assert "--boldness cannot change" in capsys.readouterr().err
    assert command("train", *flags, "--help") == 0
    assert "how bold it is [0.25]" in capsys.readouterr().out
    assert command("sweep", *flags, "--grid", "boldness=0,1", "--print-commands", "--run-dir", tmp_path / "s") == 0
    trials = json.loads((tmp_path / "s/sweep.json").read_text())["trials"]
    assert [trial["varied"] for trial in trials] == [{"boldness": 0}, {"boldness": 1}]
    with pytest.raises(BadInput, match=r"(?s)--boldness must be a number in \[0, 1\].*the nearest is --layers"):
        Config(algorithm=MINE, boldness=2, layer=1)


@pytest.mark.parametrize(
    ("annotations", "values"),
    [
        pytest.param({"lr": float}, {"lr": 1}, id="taken"),
        pytest.param({}, {"lr": 1}, id="a default that would be ignored"),
        pytest.param({}, {"x": option(1, "")}, id="no type"),
        pytest.param({"x": int}, {}, id="no default"),
        pytest.param({"config": int}, {"config": 1}, id="reserved"),
        pytest.param({"K_epochs": int}, {"K_epochs": 1}, id="no flag could name it"),
        pytest.param({"x": set}, {"x": ()}, id="no plain type"),
    ],
)
def test_an_option_that_cannot_work_is_refused_where_it_is_declared(annotations, values):
    with pytest.raises(TypeError):
        type("Options", (A3C.Options,), {"__annotations__": annotations} | values)


class Misspelt(A3C):
    defaults = {"contrl": {"lr": 0.5}, "all": {"gama": 1}}  # noqa: RUF012


def test_defaults_that_would_be_ignored_are_refused():
    with pytest.raises(BadInput, match=r"(?s)no setting gama.*no recipe contrl"):
        Config(algorithm=f"{__name__}:Misspelt")
