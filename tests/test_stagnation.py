"""The warning about a run that does not learn."""

import gymnasium
import pytest
from rig import run_here

from a3c.supervisor import stagnation

QUICK = {"steps": 3000, "envs_per_worker": 8, "t_max": 8, "report_every": 0.01}
LEARNABLE = "envs.probes:MatchDiscrete-v0"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(stagnation, "LEAST_STEPS", 1000)


def endless():
    return gymnasium.make("MountainCar-v0").unwrapped


def test_improvement_is_two_standard_errors():
    first = [0, 2, 0, 2]  # a variance of 4/3, so the difference of two such means has a standard error of 0.816
    assert stagnation.has_improved(first=first, last=[score + 1.64 for score in first])
    assert not stagnation.has_improved(first=first, last=[score + 1.62 for score in first])
    assert stagnation.has_improved(first=[1, 1], last=[2, 2])


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"env": LEARNABLE, "lr": 0}, "close to random play"),
        (
            {"env": "MountainCar-v0", "steps": 4000},
            "all scored -200.0; go on with more --steps, or start again with "
            "a reward for getting nearer to the goal (--train-wrappers), a higher --entropy-weight or another --lr",
        ),
        ({"env": "MountainCar-v0", "steps": 4000, "algorithm": "sarsa"}, "more --epsilon-steps or another --lr"),
        ({"env_fn": endless}, "no episode has ended"),
    ],
)
def test_each_kind_gets_one_warning(tmp_path, capsys, settings, warning):
    run_here(tmp_path, **QUICK | settings)
    said = capsys.readouterr().err
    assert (said.count(warning), said.count("warning:")) == (1, 1)


def test_a_run_that_has_learnt_gets_none_even_when_it_goes_on_at_a_level(tmp_path, capsys):
    run_here(tmp_path / "a", env=LEARNABLE, lr=2e-3, **QUICK)
    run_here(tmp_path / "a", resume=tmp_path / "a", env=LEARNABLE, steps=4000)
    run_here(tmp_path / "b", env=LEARNABLE, lr=0, init_from=tmp_path / "a", **QUICK)
    assert "not learning" not in capsys.readouterr().err


def test_a_resumed_run_remembers_its_random_play(tmp_path, capsys):
    run_here(tmp_path, env=LEARNABLE, lr=0, **QUICK | {"steps": 640})
    assert "not learning" not in capsys.readouterr().err
    run_here(tmp_path, resume=tmp_path, env=LEARNABLE, steps=1280)
    assert "not learning" in capsys.readouterr().err


def test_the_remedy_for_an_endless_task_works(tmp_path):
    wrapper = "gymnasium.wrappers:TimeLimit(max_episode_steps=10)"
    assert run_here(tmp_path, env_fn=endless, wrappers=wrapper, **QUICK | {"steps": 128}).episodes == 8
