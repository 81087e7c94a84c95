"""No forbidden action is ever sent, and none counts in an entropy or a bootstrap."""

import contextlib
import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from rig import run_here

import a3c
from a3c.algorithms.distributions import Categorical
from a3c.store.files import read_rows
from a3c.trainers.registry import TRAINERS
from envs import TaskError


class Cards(gymnasium.Env):
    """Play each of four cards once; card 3 pays 1 if it is played last. Playing a card twice raises."""

    action_space = spaces.Discrete(4, start=1)

    def __init__(self, where="info", spoil=None):
        self.where, self.spoil = where, spoil
        self.observation_space = spaces.MultiBinary(4)
        if where == "key":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4), x=spaces.Box(0, 1, (1,)))
        if where == "method":
            self.action_masks = lambda: self.hand.astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = np.ones(4, np.int8)
        return self.look()

    def step(self, action):
        if not self.hand[action - 1]:
            raise ValueError("that card has been played")
        self.hand[action - 1] = 0
        over = not self.hand.any()
        observation, info = self.look()
        return observation, float(over and action == 4), over, False, info

    def look(self):
        hand = self.hand.copy()
        if self.where == "key":
            return {"action_mask": hand, "x": np.zeros(1, np.float32)}, {}
        name = {"info": "action_mask", "method": "other"}.get(self.where, self.where)
        return hand, {name: self.spoil(hand) if self.spoil else hand}


class Pairs(gymnasium.Env):
    """Two picks, each with a random mask. Its episodes are cut short, so their last observations are valued."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look()

    def step(self, action):
        assert all(mask[pick] for mask, pick in zip(self.masks, action, strict=True))
        observation, info = self.look()
        return observation, 1.0, False, self.np_random.random() < 0.3, info

    def look(self):
        self.masks = [self.np_random.permutation([1, 0]), self.np_random.permutation([1, 1, 0])]
        return np.zeros(1, np.float32), {"action_mask": tuple(self.masks)}


def last_scalars(folder):
    return list(read_rows(folder / "progress.jsonl"))[-1]["scalars"]


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("algorithm", TRAINERS)
def test_every_algorithm_learns_within_the_mask(tmp_path, algorithm, engine):
    if algorithm in ("sac", "lac"):
        pytest.skip("its actions are continuous")
    settings = {"algorithm": algorithm, "engine": engine, "steps": 2400, "envs_per_worker": 4, "t_max": 6, "lr": 3e-3}
    if algorithm not in ("a3c", "ppo", "impala"):
        settings |= {"target_every": 100, "epsilon_steps": 300}
    if algorithm == "double-dqn":
        settings |= {"replay_start": 100}
    result = run_here(tmp_path, env_fn=Cards, action_mask="auto", eval_every=1e6, eval_greedy=True, **settings)
    assert result.best_evaluation == 1  # where chance has 0.25
    assert last_scalars(tmp_path)["updates_dropped/gradient"] == 0


@pytest.mark.parametrize("where", ["info", "method", "key"])
def test_a_mask_is_obeyed_by_default(tmp_path, where):
    task = {"env_fn": Cards, "env_kwargs": {"where": where}, "steps": 320}
    assert run_here(tmp_path / "default", **task).episodes == 80
    with pytest.raises(a3c.BadInput, match=r"has been played.*--action-mask auto would obey"):
        run_here(tmp_path / "off", **task, action_mask="off")


def test_a_mask_may_be_named_before_the_task_is(tmp_path):
    config = a3c.Config(action_mask="legal", steps=320, workers=0, eval_every=0, run_dir=tmp_path / "run")
    with pytest.raises(a3c.BadInput, match="--action-mask would be ignored"):
        a3c.run(config)  # on the default game
    assert a3c.run(config, env_fn=lambda: Cards("legal")).episodes == 80


class Lenient(Cards):
    def step(self, action):
        self.hand[action - 1] = 1
        return super().step(action)


def test_an_agent_that_learnt_with_a_mask_does_not_lose_it_unnoticed(tmp_path):
    run_here(tmp_path, env_fn=Cards, steps=1)
    with pytest.raises(a3c.BadInput, match="trained with an action mask, but this task offers none"):
        a3c.load(tmp_path, env_fn=lambda: Lenient("legal"))


class Late(Cards):
    def reset(self, **options):
        return super().reset(**options)[0], {}


def test_a_run_that_finds_an_unused_mask_says_so(tmp_path, capsys):
    run_here(
        tmp_path, env=next(name for name in gymnasium.registry if name.startswith("Taxi")), steps=1, action_mask="off"
    )
    assert "info['action_mask']: --action-mask auto" in capsys.readouterr().err


@pytest.mark.parametrize(("where", "flag"), [("method", "auto"), ("key", "auto"), ("legal", "legal")])
def test_an_agent_acts_within_a_mask_and_needs_one(tmp_path, where, flag):
    run_here(tmp_path, env_fn=Cards, env_kwargs={"where": where}, action_mask=flag, steps=320, lstm=True)
    agent = a3c.load(tmp_path, env_fn=Cards)
    env = agent.make_env()
    observation, _ = env.reset()
    if where == "key":
        observation["action_mask"] = np.array([0, 0, 1, 0], np.int8)
        assert {agent.act(observation) for _ in range(20)} == {3}
        assert agent.normalisers.observation_map()(np.array([0, 0, 1, 0, 0], np.float32))[:4].tolist() == [0, 0, 1, 0]
    else:
        with pytest.raises(a3c.BadInput, match="trained with an action mask"):
            agent.act(observation)
    assert {agent.act(observation, mask=[1, 0, 0, 1]) for _ in range(50)} == {1, 4}
    assert agent.predict([observation], mask=[[0, 1, 0, 0]]).distribution.probs.tolist() == [[0, 1, 0, 0]]
    for mask, cause in [([1, 1], "has the shape"), ([0] * 4, "allows no action"), ([0.5] * 4, "must hold booleans")]:
        with pytest.raises(a3c.BadInput, match=cause):
            agent.act(observation, mask=mask)


@pytest.mark.parametrize("algorithm", ["a3c", "impala"])
def test_the_entropy_of_several_picks_counts_the_legal_options(tmp_path, algorithm):
    run_here(tmp_path, env_fn=Pairs, action_mask="auto", steps=960, lr=0, init="he", algorithm=algorithm)
    assert last_scalars(tmp_path)["loss/entropy"] == pytest.approx(math.log(1) + math.log(2), abs=1e-3)


def test_a_forbidden_action_gets_no_gradient():
    logits = torch.tensor([[1.0, -math.inf, 2.0]], requires_grad=True)
    sum(Categorical(3).log_prob_and_entropy(logits, torch.tensor([0]))).backward()
    legal = torch.tensor([[1.0, 2.0]], requires_grad=True)
    oracle = torch.distributions.Categorical(logits=legal)
    (oracle.log_prob(torch.tensor([0])) + oracle.entropy()).backward()
    torch.testing.assert_close(logits.grad, torch.tensor([[legal.grad[0, 0], 0, legal.grad[0, 1]]]))


@pytest.mark.parametrize(
    ("env_fn", "cause"),
    [
        (lambda: Cards(spoil=lambda hand: hand[:3]), r"has the shape \[3\], but the actions have 4 options"),
        (lambda: Cards(spoil=lambda hand: hand * (hand.sum() > 2)), "allows no action, but the episode has not ended"),
        (lambda: Cards(where="legal"), "found no action_mask"),
        (Late, r"step\(\) gives info\['action_mask'\], but reset\(\) does not"),
        (lambda: gymnasium.make("Pendulum-v1"), "needs discrete actions"),
    ],
)
def test_a_bad_mask_is_named_before_a_folder_is_made(tmp_path, env_fn, cause):
    with pytest.raises((a3c.BadInput, TaskError), match=cause):
        run_here(tmp_path / "run", env_fn=env_fn, action_mask="auto" if env_fn is Late else "action_mask")
    assert not (tmp_path / "run").exists()


def squares(outputs, rollout):
    return {"term": 0.01 * outputs["policy"].square().sum(-1)}


def p_log_p(outputs, rollout):
    chances = outputs["policy"].softmax(-1)
    return {"term": (chances * chances.log()).sum(-1)}


def root_of_zero(outputs, rollout):
    return {"term": (outputs["value"] - outputs["value"].detach()).sqrt()}


@pytest.mark.parametrize("term", ["squares", "p_log_p"])
def test_an_extra_loss_is_finite_under_a_mask(tmp_path, term):
    run_here(tmp_path, env_fn=Cards, extra_loss=f"test_masks:{term}", steps=640, lr=0)
    scalars = list(read_rows(tmp_path / "progress.jsonl"))[-1]["scalars"]
    assert not any(count for tag, count in scalars.items() if tag.startswith("updates_dropped"))
    assert {"extra_loss/term", "loss/entropy"} <= scalars.keys()
    if term == "p_log_p":  # an untrained policy is even over the 4, 3, 2 and 1 cards that are left
        assert scalars["extra_loss/term"] == pytest.approx(-np.log(24) / 4, abs=0.04)


def test_a_nan_from_an_extra_loss_is_blamed_on_it(tmp_path, capsys):
    with contextlib.suppress(a3c.RunFailed):
        run_here(tmp_path, env_fn=Cards, extra_loss="test_masks:root_of_zero", steps=640)
    said = capsys.readouterr().err
    assert "infinity in the extra loss: 32" in said and "lower --lr" not in said
