"""Whole runs of SAC and LAC."""

import itertools
import statistics
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from live import command
from rig import run_here
from test_soft_updates import CutLAC

import a3c
from a3c.errors import BadInput
from a3c.evaluation.exporting import export_agent
from a3c.parity import compare
from a3c.store.files import read_rows
from a3c.trainers.lac import LAC
from a3c.trainers.sac import SAC

SMALL = {"hidden": [32, 32], "batch_size": 32, "replay_start": 100, "envs_per_worker": 4}
LEARNS = SMALL | {"steps": 1400, "lr": 5e-3, "gamma": 0.8, "tau": 0.1, "initial_temperature": 0.02}


class Slider(gymnasium.Env):
    """Bring a point back to 0. An action shows only in the next step's cost, and standing still costs 10/3."""

    observation_space = spaces.Box(-2, 2, (1,))
    action_space = spaces.Box(9, 11, (1,))  # 10 stands still

    def __init__(self, reports="never", bonus=0.0):
        self.reports, self.bonus, self.steps = reports, bonus, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.place, {}

    def step(self, action):
        cost = float(self.place[0] ** 2)
        self.place = (self.place + action - 10).clip(-2, 2)
        self.steps += 1
        costs = {"always": cost, "negative": -1, "late": 1 if self.steps < 50 else -2, "list": [1, 2]}
        info = {"cost": costs[self.reports]} if self.reports in costs else {}
        if self.reports == "sometimes" and self.steps % 2:
            info = {"cost": cost}
        return self.place, cost if self.reports == "always" else self.bonus - cost, False, False, info


gymnasium.register("Slider-v0", Slider, max_episode_steps=10)


class LeakySAC(SAC):
    @classmethod
    def update(cls, config, batch, **descents):
        actions = descents["model"].network(batch.observations)[0][:, :1]
        descents["model"].step(leak=descents["critic"].network.outputs(batch.observations, actions).mean())
        return super().update(config, batch, **descents)


def own_actor(shape, policy_size):
    return torch.nn.Sequential(torch.nn.Linear(shape[0], 16), torch.nn.Tanh(), torch.nn.Linear(16, policy_size))


def cost_after(folder, algorithm, **settings):
    run_here(folder, env="Slider-v0", algorithm=algorithm, **LEARNS | settings)
    return -statistics.fmean(a3c.load(folder, algorithm=algorithm, env_kwargs={}).evaluate(32))


def test_sac_learns_an_effect_that_comes_a_step_later_unless_it_looks_no_further(tmp_path):
    assert cost_after(tmp_path / "learner", "sac") < 1
    assert cost_after(tmp_path / "control", "sac", gamma=0) > 2


def test_lac_learns_the_reported_cost_even_against_the_reward(tmp_path, capsys):
    assert cost_after(tmp_path, "lac", env_kwargs={"reports": "always"}) < 1
    said = capsys.readouterr().err
    assert 'the cost is info["cost"]' in said
    assert "each term reaches its own network and no other: lyapunov and entropy > actor" in said
    scalars = list(read_rows(tmp_path / "progress.jsonl"))[-1]["scalars"]
    assert 0 < scalars["lyapunov/lambda"] <= 1
    assert 0 < scalars["lyapunov/share_satisfied"] < 1
    assert {"lyapunov/delta", "policy/temperature"} <= scalars.keys()


def test_a_lyapunov_term_that_is_cut_from_the_graph_is_caught_and_does_not_learn(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(LAC, "next_lyapunov", CutLAC.next_lyapunov)
    assert cost_after(tmp_path, "lac") > 2
    assert "warning: the lyapunov term does not reach the actor" in capsys.readouterr().err


def test_a_term_that_reaches_another_network_is_caught(tmp_path, capsys):
    run_here(tmp_path, env="Slider-v0", algorithm=f"{__name__}:LeakySAC", steps=100, **SMALL)
    assert "the actor's leak term also reaches the critic" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPole-v1"}, "discrete ones: use --algorithm a3c, ppo, impala or a Q method, such as n-step-q"),
        ({"env": "envs.probes:MatchMultiDiscrete-v0"}, "discrete ones: use --algorithm a3c, ppo or impala"),
        ({"env_kwargs": {"bonus": 9}}, "which is the negated reward, was -"),
        ({"env_kwargs": {"reports": "negative"}}, r'which is info\["cost"\], was -1'),
        ({"env_kwargs": {"reports": "sometimes"}}, "at some steps but not at others"),
        ({"lstm": True}, "a network with a memory"),
        ({"recipe": "deepmind"}, "continuous recipe"),
        ({"entropy_weight": 0.1}, "--entropy-weight would be ignored"),
        ({"algorithm": "sac", "alpha3": 0.5}, "--alpha3 would be ignored: it needs --algorithm lac"),
    ],
)
def test_what_cannot_be_learnt_is_refused_before_a_folder_is_made(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        run_here(tmp_path / "run", **{"env": "Slider-v0", "algorithm": "lac"} | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("reports", "message"), [("late", "was -2"), ("list", "never one finite number")])
def test_a_bad_cost_in_training_ends_the_run_by_name(tmp_path, reports, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        run_here(tmp_path, env="Slider-v0", env_kwargs={"reports": reports}, algorithm="lac", steps=999, **SMALL)


def updates_in(folder):
    return int(torch.load(folder / "latest.pt")["optimizers"]["critic"]["state"][0]["step"])


@pytest.mark.parametrize("lanes", [1, 4])
def test_the_updates_follow_the_steps_whatever_the_lanes(tmp_path, lanes):
    settings = SMALL | {"envs_per_worker": lanes, "replay_start": 1, "updates_per_step": 0.3}
    run_here(tmp_path, env="Slider-v0", algorithm="sac", steps=96, **settings)
    assert updates_in(tmp_path) == int(0.3 * 96)


@pytest.mark.slow
def test_two_workers_share_every_network_and_make_as_many_updates_as_one(tmp_path):
    flags = "--env Pendulum-v1 --algorithm lac --workers 2 --steps 1600 --replay-start 1 --hidden 16 --eval-every 0"
    finished = command("train", *flags.split(), "--run-dir", tmp_path / "run")
    assert finished.returncode == 0, finished.stderr
    assert updates_in(tmp_path / "run") == pytest.approx(0.25 * 1600, abs=12)
    saved = torch.load(tmp_path / "run" / "latest.pt")
    assert saved["networks"]["temperature"]["logarithm"].exp() < 0.29
    assert not torch.equal(saved["networks"]["model_target"]["head.bias"], saved["model"]["head.bias"])


@pytest.mark.parametrize("algorithm", ["sac", "lac"])
def test_a_resume_and_a_warm_start_get_every_network_back(tmp_path, algorithm):
    run_here(tmp_path / "a", env="Slider-v0", algorithm=algorithm, steps=160, **SMALL)
    before = torch.load(tmp_path / "a" / "latest.pt")
    run_here(tmp_path / "a", resume=tmp_path / "a", steps=160)
    warm = {"env": "Slider-v0", "algorithm": algorithm, "seed": 1, "init_from": tmp_path / "a", **SMALL}
    with pytest.raises(a3c.RunFailed, match="before its first update"):
        run_here(tmp_path / "b", time_limit=1e-6, **warm)
    resumed, started = (torch.load(tmp_path / name / "latest.pt") for name in "ab")
    for part in ("model", "networks"):
        torch.testing.assert_close(resumed[part], before[part], rtol=0, atol=0)
        torch.testing.assert_close(started[part], before[part], rtol=0, atol=0)
    for name, optimizer in before["optimizers"].items():
        torch.testing.assert_close(resumed["optimizers"][name]["state"], optimizer["state"], rtol=0, atol=0)
    assert updates_in(tmp_path / "a") > 0


def test_a_stored_lac_agent_plays_as_it_did():
    """It was written by `a3c.train --env envs.control:CartPoleCost-v0 --algorithm lac --hidden 16 --steps 20k`."""
    agent = a3c.load(Path(__file__).parent / "data" / "checkpoint-lac.pt")
    assert agent.play(8).info["failed"] == 0


@pytest.mark.parametrize("algorithm", ["sac", "lac"])
def test_a_traced_run_is_the_same_on_both_engines(tmp_path, algorithm):
    for engine in ("torch", "native"):
        settings = SMALL | {"engine": engine, "trace_updates": 8}
        run_here(tmp_path / engine, env="Slider-v0", algorithm=algorithm, steps=160, **settings)
    report = compare(tmp_path / "torch", tmp_path / "native")
    assert report.key is None, report
    assert max(report.growth) == 8


def test_an_actor_of_your_own_trains_with_any_optimiser_and_is_exported_with_its_tanh(tmp_path):
    model = f"{__name__}:own_actor"
    settings = {"model": model, "optimizer": "rmsprop", "lr": 0.01, "batch_size": 16, "replay_start": 16}
    run_here(tmp_path, env="Slider-v0", algorithm="sac", steps=96, **settings)
    agent = a3c.load(tmp_path, model=model)
    places = np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    (actions,) = onnxruntime.InferenceSession(export_agent(agent).content).run(None, {"observation": places})
    means = agent.predict(places).outputs[:, :1]
    np.testing.assert_allclose(actions, 10 + np.tanh(means), atol=1e-5)
    assert np.abs(means - np.tanh(means)).max() > 1e-3


class Tolled(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, high=1.0, costs=(1.0,)):
        self.action_space = gymnasium.spaces.Box(np.float32([0, 0]), np.float32([1, high]))
        self.costs = itertools.cycle(costs)

    def reset(self, **options):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {"cost": next(self.costs)}


@pytest.mark.parametrize(
    ("algorithm", "task", "cause"),
    [
        ("sac", {"high": np.inf}, "action 1 lacks one"),
        ("lac", {"high": 3e38}, "action 1 lacks one"),
        ("lac", {"costs": [np.nan]}, "never one finite number"),
        ("lac", {"costs": ["dear"]}, "never one finite number"),
    ],
)
def test_what_they_cannot_learn_is_refused(tmp_path, algorithm, task, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path / "run", env_fn=lambda: Tolled(**task), algorithm=algorithm)
    assert not (tmp_path / "run").exists()


def test_a_cost_that_is_nan_is_counted(tmp_path, capsys):
    run_here(tmp_path, env_fn=lambda: Tolled(costs=[1] * 9 + [np.nan]), algorithm="lac", steps=160, **SMALL)
    assert "infinity in the cost: 16;" in capsys.readouterr().err
