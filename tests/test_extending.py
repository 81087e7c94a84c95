"""Research without a fork: first weights, terms of the loss, trainers, numbers and rules of the user's own."""

import sys

import gymnasium
import numpy as np
import pytest
import torch
from rig import run_here
from test_api import EXAMPLES

import a3c
from a3c.store.files import read_rows

sys.path.append(str(EXAMPLES))
CARTPOLE = {"env": "CartPole-v1"}
PREDICTOR = {"model": "auxiliary_loss:Predictor", **CARTPOLE}


def saved(folder, part="model"):
    return torch.load(folder / "latest.pt", weights_only=True)[part]


def scalars(folder, tag):
    return [row["scalars"][tag] for row in read_rows(folder / "progress.jsonl") if tag in row["scalars"]]


@pytest.fixture(scope="module")
def donor(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("donor"), steps=1000, **CARTPOLE).run_dir


def test_a_new_run_starts_from_saved_weights_and_normalisers(tmp_path, donor, capsys):
    run_here(tmp_path, init_from=donor, lr=0, steps=1, t_max=1, optimizer="adam", seed=3, **CARTPOLE)
    torch.testing.assert_close(saved(tmp_path), saved(donor), rtol=0, atol=0)
    samples = [saved(folder, "normalisers")["observations.samples"] for folder in (tmp_path, donor)]
    assert samples[0] == samples[1] + 16
    assert "made anew: nothing" in capsys.readouterr().err
    run_here(tmp_path, resume=tmp_path, steps=100)  # which must not take them again
    assert "taken from" not in capsys.readouterr().err


def test_another_game_gets_a_new_head_and_background(tmp_path, capsys):
    run_here(tmp_path, env="Breakout", init_from="pong", lr=0, steps=1, envs_per_worker=1)
    pong = a3c.load("pong").model.state_dict()
    assert {name for name, ours in saved(tmp_path).items() if not torch.equal(ours, pong[name])} == {
        "head.weight",
        "head.bias",
        "background",
    }
    assert "made anew: background, head.weight, head.bias" in capsys.readouterr().err


@pytest.mark.parametrize("named", [{}, {"model": "paper"}])
def test_an_agent_brings_its_layers_where_the_recipe_has_others(tmp_path, named):
    run_here(tmp_path, env="Pong", init_from="pong-2", lr=0, steps=1, envs_per_worker=1, **named)
    screens = np.random.default_rng(0).integers(256, size=(3, 84, 84, 4), dtype=np.uint8)
    ours, theirs = (a3c.load(agent).model(torch.from_numpy(screens))[0] for agent in (tmp_path, "pong-2"))
    assert torch.equal(ours, theirs)


def test_layer_norms_that_the_agent_lacked_are_warned_of(tmp_path, donor, capsys):
    run_here(tmp_path, init_from=donor, layer_norm=True, steps=1, **CARTPOLE)
    assert "trained with --layer-norm False" in capsys.readouterr().err


def test_a_target_network_starts_from_the_same_weights(tmp_path, donor):
    run_here(tmp_path, init_from=donor, algorithm="sarsa", lr=0, steps=1, **CARTPOLE)
    assert torch.equal(saved(tmp_path, "target")["hidden.0.weight"], saved(donor)["hidden.0.weight"])


def test_an_agent_of_which_only_biases_fit_is_refused(donor, tmp_path):
    with pytest.raises(a3c.BadInput, match=r"no weight of .* this is mlp with --hidden 7 for"):
        run_here(tmp_path / "run", init_from=donor, **CARTPOLE | {"hidden": 7})


def test_an_agent_that_fits_nowhere_is_refused(tmp_path):
    with pytest.raises(a3c.BadInput, match=r"no weight of .*pong\.pt fits"):
        run_here(tmp_path / "run", init_from="pong", **CARTPOLE)
    assert not (tmp_path / "run").exists()


def towards_the_first_action(outputs, rollout):
    return {"first": -outputs["policy"].log_softmax(-1)[..., 0] * 10}


@pytest.mark.parametrize("settings", [{"engine": "native"}, {"engine": "torch"}, {"algorithm": "impala"}])
def test_an_extra_term_trains_the_built_in_network(tmp_path, settings):
    run_here(tmp_path, extra_loss=f"{__name__}:towards_the_first_action", steps=3000, lr=3e-3, **CARTPOLE, **settings)
    assert a3c.load(tmp_path).predict(np.zeros((1, 4), np.float32)).distribution.probs[0, 0] > 0.9
    assert 0 < scalars(tmp_path, "extra_loss/first")[-1] < 10 * np.log(2)


def detached(outputs, rollout):
    return {"prediction": outputs["changes"].detach().square().sum()}


@pytest.mark.parametrize("loss", ["auxiliary_loss:prediction", f"{__name__}:detached"])
def test_the_auxiliary_example_learns_to_predict_and_a_dead_term_is_named(tmp_path, capsys, loss):
    run_here(tmp_path, extra_loss=loss, steps=6400, lr=3e-3, report_every=1e-4, envs_per_worker=4, **PREDICTOR)
    first, *_, last = scalars(tmp_path, "extra_loss/prediction")
    is_dead = "detached" in loss
    assert (last < first / 5) != is_dead
    assert ("the extra prediction loss reaches none" in capsys.readouterr().err) == is_dead


def swapped(outputs, rollout):
    return {"term": outputs["value"].T}


def unnamed(outputs, rollout):
    return outputs["value"].sum()


def mistaken(outputs, rollout):
    return {"term": outputs["values"]}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"extra_loss": f"{__name__}:swapped"}, r"'term' .* has the shape \[3, 5\]"),
        ({"extra_loss": f"{__name__}:unnamed"}, "must return a dict of named terms"),
        ({"extra_loss": f"{__name__}:mistaken"}, r"raised KeyError: 'values' \(in mistaken"),
        ({"algorithm": f"{__name__}:mistaken"}, "must name a subclass of a3c.trainers.Trainer"),
        ({"algorithm": "optimist:Optimist", "regrets": 1}, "no setting --regrets; the nearest is --regret"),
        (
            {"algorithm": "optimist:Optimist", "algorithm_kwargs": "regret=1"},
            "each field of a trainer's `Options` is a flag",
        ),
        ({"algorithm": "optimist:Optimist", "target_every": 5}, "would be ignored"),
    ],
)
def test_bad_code_is_named_before_a_folder_is_made(tmp_path, settings, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path / "run", **CARTPOLE, **settings)
    assert not (tmp_path / "run").exists()


def test_the_example_trainer_runs_natively_resumes_and_is_a3c_at_a_weight_of_1(tmp_path, capsys):
    mine = {"algorithm": "optimist:Optimist"}
    for name, settings in {"a3c": {}, "same": mine | {"regret": 1}, "other": mine}.items():
        run_here(tmp_path / name, steps=640, **CARTPOLE, **settings)
    assert capsys.readouterr().err.count("engine    native") == 3
    torch.testing.assert_close(saved(tmp_path / "same"), saved(tmp_path / "a3c"), rtol=0, atol=0)
    assert not torch.equal(saved(tmp_path / "other")["head.weight"], saved(tmp_path / "a3c")["head.weight"])
    with pytest.raises(a3c.BadInput, match="pass --algorithm optimist:Optimist again"):
        a3c.load(tmp_path / "other")
    run_here(tmp_path / "other", resume=tmp_path / "other", steps=960, **mine)
    assert a3c.load(tmp_path / "other", **mine).steps == 960


class Reporting(gymnasium.Wrapper):
    def step(self, action):
        *stepped, _ = self.env.step(action)
        return *stepped, {"won": np.True_, "cost": {"fuel": 2.5}, "name": "x", "path": np.zeros(3), "nan": np.nan}


def test_numbers_in_info_are_logged_with_lengths_values_and_the_schedule(tmp_path):
    settings = {"entropy_weight": 0.1, "final_entropy_weight": 0.02, "entropy_steps": 3000, "eval_every": 1e6}
    run_here(tmp_path, env="Pendulum-v1", wrappers=f"{__name__}:Reporting", steps=3328, eval_episodes=1, **settings)
    (row,) = read_rows(tmp_path / "progress.jsonl")
    assert {tag: row["scalars"][tag] for tag in row["scalars"] if tag.startswith("info/")} == {
        "info/won": 1,
        "info/cost/fuel": 2.5,
    }
    assert next(read_rows(tmp_path / "evals.jsonl"))["info"] == {"won": 1, "cost/fuel": 2.5}
    assert b"evaluation_info/cost/fuel" in next(tmp_path.glob("events*")).read_bytes()
    assert row["scalars"]["episode_length/training"] == 200
    assert row["scalars"]["update/entropy_weight"] == pytest.approx(0.02)
    assert 0.2 < row["scalars"]["policy/deviation"] < 2
    assert row["scalars"]["policy/mean_value"] < 0


def test_the_entropy_schedule_reaches_the_loss(tmp_path):
    settings = {
        "entropy_weight": 0,
        "steps": 3200,
        "lr": 3e-3,
        "rmsprop_eps": 0.1,
        "env": "envs.probes:MatchDiscrete-v0",
    }
    run_here(tmp_path / "constant", **settings)
    run_here(tmp_path / "rising", final_entropy_weight=10, entropy_steps=1, **settings)
    assert scalars(tmp_path / "constant", "loss/entropy")[-1] < 0.6
    assert scalars(tmp_path / "rising", "loss/entropy")[-1] > 1


def test_a_hook_that_raises_stops_the_run_with_a_checkpoint(tmp_path):
    rows = []

    def hook(row):
        rows.append(row)
        return 1 / (3 - len(rows))

    config = a3c.Config(workers=0, steps="1G", report_every=0.05, run_dir=tmp_path, **CARTPOLE)
    with pytest.raises(ZeroDivisionError) as raised:
        a3c.run(config, on_report=hook, quiet=True)
    logged = list(read_rows(tmp_path / "progress.jsonl"))
    assert (rows, logged[-1]["stopped"]) == (logged[:3], "on_report")
    assert a3c.load(tmp_path).steps == logged[-1]["steps"]
    assert "on_report" in raised.value.__notes__[0]


def test_a_batch_is_predicted_as_each_observation_is_acted_on(donor):
    agent = a3c.load(donor)
    observations = np.random.default_rng(0).normal(0, 0.1, (9, 4)).astype(np.float32)
    prediction = agent.predict(observations, greedy=True)
    assert prediction.actions.tolist() == [agent.act(observation, greedy=True) for observation in observations]
    normalisers = saved(donor, "normalisers")
    standard = (torch.from_numpy(observations) - normalisers["observations.mean"]) / normalisers[
        "observations.variance"
    ].sqrt()
    outputs, _ = agent.model(standard.float())
    np.testing.assert_allclose(prediction.values, outputs[:, 2].detach(), atol=1e-4)
    torch.testing.assert_close(prediction.distribution.probs, outputs[:, :2].softmax(1))
    with pytest.raises(a3c.BadInput, match="make_env"):
        agent.predict(observations[0])
