"""`a3c.evaluate` under disturbances, on a task whose cost is just the disturbance."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from rig import run_here

from a3c import evaluate

pytestmark = pytest.mark.usefixtures("restored_signals")


class Gauge(gymnasium.Env):
    """It shows 0, and a step costs `rent` plus the action's square. An action past 5 is a failure."""

    observation_space = spaces.Dict({"x": spaces.Box(-9, 9, (1,)), "kind": spaces.Discrete(2)})
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, rent=0.0, reports=True):
        self.rent, self.reports = rent, reports

    def reset(self, *, seed=None, options=None):
        return {"x": np.zeros(1, np.float32), "kind": 0}, {}

    def step(self, action):
        cost, failed = self.rent + float(action[0]) ** 2, bool(abs(action[0]) > 5)
        if isinstance(self.reports, str):  # the key of an ending, which alone has a cost
            return self.reset()[0], 1.0, failed, False, {self.reports: True, "cost": 7} if failed else {}
        if self.reports:
            return self.reset()[0], 1.0, False, False, {"cost": cost, "failed": failed}
        return self.reset()[0], -cost, failed, False, {}


gymnasium.register("Gauge-v0", Gauge, max_episode_steps=20)
gymnasium.register("EndlessGauge-v0", Gauge)


class Echo(torch.nn.Module):
    """Its action is what it sees."""

    wants_space = True

    def __init__(self, space, policy_size):
        super().__init__()
        self.unit = torch.nn.Parameter(torch.ones(()))

    def forward(self, observations):
        x = self.unit * observations["x"]
        return x.repeat(1, 2), x


UNTRAINED = {"env": "Gauge-v0", "model": f"{__name__}:Echo", "steps": 1, "lr": 0}
UNTRAINED |= {"normalize_observations": False, "envs_per_worker": 1}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gauge")
    run_here(folder, **UNTRAINED)
    return [str(folder), "--model", UNTRAINED["model"], "--greedy", "--device", "cpu"]


def rows(capsys, *words):
    assert evaluate.main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


def column(table, name):
    return [row[name] for row in table]


def test_an_impulse_comes_once_and_past_the_bounds(agent, capsys):
    table = rows(capsys, *agent, "--impulse", "0:6:3", "--episodes", "2")
    assert (column(table, "cost"), column(table, "failures")) == ([0, 9, 36], [0, 0, 1])
    assert column(table, "score") == [20] * 3


@pytest.mark.parametrize(("flags", "steps"), [([], 11), (["--impulse-step", "3"], 4)])
def test_without_reports_the_cost_is_the_negated_reward_and_an_ending_is_no_failure(agent, capsys, flags, steps):
    table = rows(capsys, *agent, "--env-kwargs", "reports=false,rent=1", "--impulse", "1,6", "--episodes", "2", *flags)
    assert (column(table, "cost"), column(table, "terminated")) == ([20 + 1, steps + 36], [0, 1])
    assert column(table, "failures") == [None, None]


@pytest.mark.parametrize(("key", "failures"), [("is_success", [1, 0]), ("success", [1, 0]), ("failed", [0, 1])])
def test_a_key_that_is_given_only_when_true_decides_the_failures_of_all_sizes(agent, capsys, key, failures):
    table = rows(capsys, *agent, "--env-kwargs", f"reports={key}", "--impulse", "1,6", "--episodes", "1")
    assert (column(table, "failures"), column(table, "cost")) == (failures, [0, 7])


def test_agents_of_different_tasks_stand_beside_each_other_only_on_a_named_one(agent, capsys, tmp_path):
    run_here(tmp_path, env_kwargs={"rent": 1}, **UNTRAINED)
    flags = [*agent, "--beside", str(tmp_path), "--episodes", "1"]
    assert evaluate.main([*flags, "--impulse", "0"]) == 2
    assert "--env-kwargs is {} for" in capsys.readouterr().err
    assert column(rows(capsys, *flags, "--impulse", "0", "--env-kwargs", "rent=2"), "cost") == [40, 40]
    assert column(rows(capsys, *flags, "--vary", "rent=3"), "cost") == [60, 60]


@pytest.mark.parametrize("flag", ["--action-noise", "--observation-noise"])
def test_noise_has_its_deviation_and_follows_the_seed(agent, capsys, flag):
    table = rows(capsys, *agent, flag, "0,0.1,0.2,0.2")
    none, small, large, again = column(table, "cost")
    assert (none, again) == (0, large)
    assert small == pytest.approx(20 * 0.1**2, rel=0.2)
    assert large == pytest.approx(4 * small, rel=1e-4)


def test_a_constant_is_varied_for_two_agents_in_a_table_and_a_plot(agent, capsys, tmp_path):
    flags = ["--vary", "rent=-1,2.5", "--beside", f"{agent[0]}/latest.pt", "--episodes", "1"]
    assert evaluate.main([*agent, *flags, "--plot", str(tmp_path / "a.svg")]) == 0
    header, *lines = (line.split() for line in capsys.readouterr().out.splitlines())
    assert header == ["agent", "rent", "cost", "failures", "score"]
    assert [line[1:4] for line in lines] == [["-1", "-20.0", "0%"], ["2.5", "50.0", "0%"]] * 2
    assert "episodes that failed" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--impulse 1 --action-noise 1", "one of them at a time"),
        ("--impulse -1", "numbers in [0, 1e30]"),
        ("--impulse 1,000", "the one number 1000"),
        ("--impulse 0:5", "LOW:HIGH:COUNT"),
        ("--impulse 1 --impulse-step 20", "would never come"),
        ("--impulse 1 --env EndlessGauge-v0", "--impulse-step"),
        ("--vary mass=1", "mass"),
        ("--vary 1,2", "NAME=A,B,C"),
        ("--plot a.png", "need --impulse"),
        ("--impulse 1 --plot a.txt", "end its name with"),
    ],
)
def test_a_wrong_request_gets_one_message(agent, capsys, flags, message):
    assert evaluate.main([*agent, *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_discrete_actions_are_refused(tmp_path, capsys):
    run_here(tmp_path, env="CartPole-v1", steps=1, envs_per_worker=1)
    assert evaluate.main([str(tmp_path), "--action-noise", "1"]) == 2
    assert "for agents with Box actions" in capsys.readouterr().err
