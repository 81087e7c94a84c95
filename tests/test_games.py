"""Games of several agents: every seat's steps are what the game's own log says, and scores mean something."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv
from rig import run_here
from test_vector_envs import Stack

import a3c
from a3c import play
from a3c.evaluation.exporting import export_agent
from a3c.rollouts.collector import Collector
from a3c.rollouts.replay import Replay
from a3c.rollouts.turns import TurnCollector
from a3c.store.files import read_rows
from a3c.tasks.sources import seat_lanes

TIC_TAC_TOE = "pettingzoo.classic.tictactoe.tictactoe:env"


class Crowd:
    """Agents come and go at random, and are paid at any moment. `lives` logs each one's stay as a list of steps.

    An observation begins with a serial number, so a step can be looked up by it.
    """

    serial = 0

    def __init__(self, listed=True):
        self.metadata = {"name": "crowd"}
        self.names = ["a", "b", "c"]
        if listed:
            self.possible_agents = self.names
        self.lives, self.totals = [], []

    def observation_space(self, agent):
        return Box(0, np.inf, (2,))

    def action_space(self, agent):
        return Discrete(3)

    def begin(self, seed):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.agents, self.waiting, self.stays, self.shown, self.total = self.names[:2], self.names[2:], {}, {}, 0.0

    def show(self, agent):
        Crowd.serial += 1
        self.shown[agent] = np.float32([Crowd.serial, self.rng.random()]), self.rng.permutation(np.int8([1, 1, 0]))
        return self.shown[agent][0], {"action_mask": self.shown[agent][1]}

    def note(self, agent, action):
        observation, mask = self.shown[agent]
        assert mask[action]
        if agent not in self.stays:
            self.lives.append(self.stays.setdefault(agent, []))
        self.stays[agent].append({"seen": observation, "action": action, "reward": 0.0, "end": None})

    def move_on(self, present):
        """Return everybody's reward, and how the stays of some have ended."""
        rewards, ends = {agent: float(self.rng.integers(1, 9)) for agent in present}, {}
        self.total += sum(rewards.values())
        for agent in present:
            if agent in self.stays:
                self.stays[agent][-1]["reward"] += rewards[agent]
            if self.rng.random() < 0.15:
                ends[agent] = self.rng.choice(["terminated", "truncated"])
        if self.waiting and len(ends) < len(present) and self.rng.random() < 0.4:
            self.agents = [*self.agents, self.waiting.pop()]
        if len(ends) == len(present):
            self.totals.append(self.total)
        return rewards, ends

    def leave(self, agent, how):
        observation, info = self.show(agent)
        if agent in self.stays:
            self.stays.pop(agent)[-1] |= {"end": how, "last": observation}
        return observation, info


class Together(Crowd, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        return tuple(
            dict(zip(self.agents, column, strict=True)) for column in zip(*map(self.show, self.agents), strict=True)
        )

    def step(self, actions):
        assert set(actions) == set(self.agents)
        for agent, action in actions.items():
            self.note(agent, action)
        rewards, ends = self.move_on(self.agents)
        views = {agent: self.leave(agent, ends[agent]) if agent in ends else self.show(agent) for agent in self.agents}
        self.agents = [agent for agent in self.agents if agent not in ends]
        flags = ({agent: ends.get(agent) == how for agent in views} for how in ("terminated", "truncated"))
        return {a: view[0] for a, view in views.items()}, rewards, *flags, {a: view[1] for a, view in views.items()}


class InTurns(Crowd, AECEnv):
    """Whose turn it is goes by chance."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.owed, self.ends = dict.fromkeys(self.names, 0.0), {}
        self.agent_selection = self.agents[0]

    def last(self):
        agent, how = self.agent_selection, self.ends.get(self.agent_selection)
        observation, info = self.leave(agent, how) if how else self.show(agent)
        return observation, self.owed[agent], how == "terminated", how == "truncated", info

    def step(self, action):
        agent = self.agent_selection
        self.owed[agent] = 0.0
        if self.ends.pop(agent, None):
            assert action is None
            self.agents = [other for other in self.agents if other != agent]
        else:
            self.note(agent, action)
            rewards, self.ends = self.move_on(self.agents)
            for other, reward in rewards.items():
                self.owed[other] += reward
        if self.agents:
            self.agent_selection = next(iter(self.ends), None) or str(self.rng.choice(self.agents))


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("game", [Together, InTurns])
def test_each_seats_steps_are_those_in_the_games_log(monkeypatch, game, listed, engine):
    raw = {"normalize_observations": False, "normalize_rewards": False}
    stack = Stack(engine, env_fn=game, t_max=4, lstm=True, hidden=[16], gamma=0.5, **raw)
    for parameter in stack.model.parameters():
        if parameter.shape[1:] == (2,):
            parameter.data[:, 0] = 0  # the network must not see the serial number, which would saturate it
    monkeypatch.setattr(Crowd, "serial", 0)
    games = [game(listed), game(listed)]
    lanes = seat_lanes(stack.config, games, np.random.default_rng(0).spawn(2))
    collector = stack.collector(lanes, TurnCollector if game is InTurns else Collector)
    replay, found = Replay(lanes.spec, lanes.count, 500, life_loss_ends_return=False), {}
    for _ in range(25):
        rollout = collector.collect(stack.algorithm)
        replay.store(rollout)
        advantages = stack.algorithm.targets(None, rollout)[1]
        valid = np.ones(advantages.shape, bool) if rollout.valid is None else rollout.valid
        assert not advantages[~valid].any()  # or they would leak into the steps before
        for t, lane in np.argwhere(valid):
            target = rollout.rewards[t, lane] + rollout.discounts[t, lane] * rollout.next_values[t, lane]
            assert rollout.observations[t, lane, 0] not in found
            found[rollout.observations[t, lane, 0]] = (rollout.actions[t, lane], rollout.outputs[t, lane, -1], target)

    stored, checked = set(), 0
    for life in (life for each in games for life in each.lives if life and life[-1]["end"]):
        seen = np.stack([*(step["seen"] for step in life), life[-1]["last"]])
        with torch.no_grad():
            state = torch.zeros(1, stack.model.state_size)
            values = stack.model.unroll(torch.from_numpy(seen)[:, None], state, torch.ones(len(seen), 1))[:, 0, -1]
        for t, step in enumerate(life):
            goes_on = step["end"] != "terminated"
            expected = step["action"], values[t], step["reward"] + 0.5 * goes_on * values[t + 1]
            np.testing.assert_allclose(found[seen[t, 0]], expected, atol=1e-4)
            stored.add((seen[t, 0], step["action"], step["reward"], goes_on, seen[t + 1, 0]))
            checked += 1
    assert checked > 150
    drawn = replay.sample((20_000,), np.random.default_rng(0))
    columns = drawn.observations[:, 0], drawn.actions, drawn.rewards, drawn.goes_on, drawn.next_observations[:, 0]
    replayed = set(zip(*columns, strict=True))
    assert stored <= replayed and len(replayed) == len(found)
    scores = [episode.score for episode in collector.take_report().episodes]
    assert sorted(scores) == sorted(total for each in games for total in each.totals)


class Duel(AECEnv):
    """The first seat picks a number, and the second sees it. The higher one wins, or in a tie the second."""

    possible_agents = ("first", "second")

    def __init__(self, team=False, render_mode=None):
        self.team, self.metadata = team, {"name": "duel"}

    def observation_space(self, agent):
        return Discrete(4)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.picks = list(self.possible_agents), "first", []

    def last(self):
        if len(self.picks) < 2:
            return (self.picks or [3])[0], 0, False, False, {}
        won = (self.picks[0] > self.picks[1]) == (self.agent_selection == "first")
        return 3, sum(self.picks) if self.team else 1 if won else -1, True, False, {}

    def step(self, action):
        if action is None:
            self.agents.remove(self.agent_selection)
        else:
            self.picks.append(action)
        self.agent_selection = "second" if self.agent_selection == "first" else "first"

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def test_a_score_is_against_random_play_and_against_the_opponent(tmp_path):
    """The best first seat beats 2 of random play's 3 picks, and the best second seat always wins."""
    run_here(tmp_path / "a", env_fn=Duel, steps=5000, eval_every=60, eval_episodes=600, eval_greedy=True)
    agent = a3c.load(tmp_path / "a", env_fn=Duel)
    best_reply = agent.act(3, greedy=True)
    (row,) = read_rows(tmp_path / "a" / "evals.jsonl")
    assert row["info"]["as/first"] == pytest.approx(2 * best_reply / 3 - 1, abs=0.15)
    assert row["info"]["as/second"] > 0.2 and row["info"]["drawn"] == 0
    assert row["mean"] == pytest.approx(row["info"]["won"] - row["info"]["lost"])

    settings = {"steps": 500, "lr": 0, "eval_every": 60, "eval_episodes": 20, "eval_greedy": True}
    run_here(tmp_path / "b", env_fn=Duel, init_from=tmp_path / "a", opponent=tmp_path / "a", **settings)
    (row,) = read_rows(tmp_path / "b" / "evals.jsonl")
    assert row["scores"] == [-1, 1] * 10
    assert row["info"]["against_random/score"] > -0.5
    assert a3c.load(tmp_path / "b", env_fn=Duel, opponent=tmp_path / "a").evaluate(4) == [-1, 1, -1, 1]


def test_a_team_learns_in_every_seat_and_reports_its_return(tmp_path, capsys):
    task = {"env_fn": Duel, "env_kwargs": {"team": True}}
    run_here(tmp_path / "run", steps=4000, **task)
    assert "score     the team's return" in "".join(capsys.readouterr())
    assert a3c.load(tmp_path / "run", **task).evaluate(2, greedy=True) == [8, 8]
    with pytest.raises(a3c.BadInput, match="this game's are a team"):
        run_here(tmp_path / "other", opponent=tmp_path / "run", **task)


@pytest.mark.parametrize("algorithm", ["a3c", "ppo", "one-step-q", "sarsa", "n-step-q", "double-dqn"])
@pytest.mark.parametrize("game", [Together, InTurns])
def test_every_algorithm_takes_seats_and_resumes(tmp_path, game, algorithm):
    settings = {"replay_start": 50, "batch_size": 8} if algorithm == "double-dqn" else {"lstm": True}
    run_here(tmp_path, env_fn=game, algorithm=algorithm, steps=200, envs_per_worker=2, hidden=[8], **settings)
    run_here(tmp_path, env_fn=game, resume=tmp_path, steps=400, eval_every=60, eval_episodes=4)
    scalars = list(read_rows(tmp_path / "progress.jsonl"))[-1]["scalars"]
    assert scalars["update/gradient_norm"] > 0 == scalars["updates_dropped/gradient"]
    assert len(next(read_rows(tmp_path / "evals.jsonl"))["scores"]) == 4


def test_sac_takes_a_team_with_continuous_actions(tmp_path):
    task = {"env": "mpe2.simple_spread_v4:parallel_env", "env_kwargs": {"continuous_actions": True}}
    run_here(tmp_path, algorithm="sac", steps=300, replay_start=50, envs_per_worker=2, hidden=[8], **task)
    assert a3c.load(tmp_path, **task).play(1).games[0].length == 25


@pytest.mark.slow
def test_a_board_game_is_played_and_exported(tmp_path, capsys):
    run_here(tmp_path, env=TIC_TAC_TOE, steps=100, envs_per_worker=2)
    agent = a3c.load(tmp_path, env=TIC_TAC_TOE)
    assert agent.spec.versus and agent.spec.masked
    assert "output action: tensor(int64) ['batch']" in export_agent(agent).signature
    assert play.main([str(tmp_path), "--env", TIC_TAC_TOE, "--video", str(tmp_path / "game.gif")]) == 0
    assert " steps" in capsys.readouterr().out


class Unlike(Together):
    def action_space(self, agent):
        return gymnasium.spaces.Discrete(3 + (agent == "c"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env_fn": Unlike}, r"action space of 'c' is Discrete\(4\), and that of 'a' is Discrete\(3\)"),
        ({"env_fn": InTurns, "algorithm": "impala"}, "seats that take turns"),
        ({"env_fn": InTurns, "frame_stack": 2}, "--frame-stack cannot apply to a game"),
        ({"env": "CartPole-v1", "opponent": "pong"}, "this task has a single agent"),
        ({"env_fn": Duel, "opponent": "pong"}, "--opponent .*pong cannot play: the checkpoint is for"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        run_here(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "steps", "chance", "learnt"),
    [
        ("batched_simulator:Pucks", 250_000, -30, -15),
        ("turn_based_game:Nim", 40_000, 0.4, 0.9),
        ("team_game:Rendezvous", 30_000, 4, 12),
    ],
)
def test_the_examples_are_learnt(tmp_path, monkeypatch, env, steps, chance, learnt):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    run_here(tmp_path / "run", env=env, steps=steps)
    run_here(tmp_path / "control", env=env, steps=1, lr=0)
    scores = [np.mean(a3c.load(tmp_path / name, env=env).evaluate(64)) for name in ("control", "run")]
    assert scores[0] < chance and scores[1] > learnt
