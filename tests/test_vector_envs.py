"""A vector environment's rows give what single environments give, in every autoreset mode."""

import functools
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from rig import run_here, untried

import a3c
from a3c.algorithms import ActorCritic
from a3c.engines import make_engine
from a3c.rollouts.collector import Collector
from a3c.rollouts.replay import Replay
from a3c.store.files import read_rows
from a3c.tasks.making import task_of
from a3c.tasks.sample import sample_task
from a3c.tasks.sources import vector_lanes
from a3c.tasks.stages import add_stages
from a3c.trainers.learner import Learner
from a3c.trainers.parts import make_normalisers, make_optimizer
from envs.atari.wrapped import Pipeline
from envs.gym_task import GymLanes

ROWS = 3


class Scripted(gymnasium.Env):
    """What it shows depends on its number, its count of episodes and the actions. It raises at a forbidden one."""

    action_space = Discrete(3, start=1)

    def __init__(self, number=0, where="info"):
        self.number, self.where, self.episode = number, where, 0
        parts = {"x": Box(-9, 9, (2,)), "room": Discrete(4)}
        self.observation_space = Dict(parts | ({"action_mask": MultiBinary(3)} if where == "key" else {}))
        if where == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        self.rng = np.random.default_rng([self.number, self.episode])
        self.left = self.rng.integers(1, 6)
        return self.show(0)

    def step(self, action):
        assert self.mask[action - 1]
        self.left -= 1
        observation, info = self.show(action)
        is_cut = not self.left and self.episode % 2 == 0
        return (
            observation,
            self.rng.random() + action,
            not self.left and not is_cut,
            is_cut,
            info | {"left": self.left + 7},
        )

    def show(self, action):
        self.mask = self.rng.permutation(np.int8([1, 1, 0]))
        observation = {"x": np.float32([self.rng.random(), action]), "room": int(self.rng.integers(4))}
        shown = {"action_mask": self.mask}
        return observation | (shown if self.where == "key" else {}), shown if self.where == "info" else {}


class Greedy(ActorCritic):
    def choose(self, outputs, rng):
        return super().choose(outputs, None)


class Stack:
    """A network, and a collector of any lanes for it."""

    def __init__(self, engine="native", **settings):
        self.sample = sample_task(untried(**settings))
        self.config = config = a3c.Config(**settings).record_for(self.sample.spec)
        self.normalisers = make_normalisers(config, self.sample)
        self.model = config.trainer.make_model(config, self.sample, self.normalisers).share_memory()
        self.algorithm = config.trainer.make_algorithm(config, self.sample.spec)
        self.kind = engine

    def collector(self, lanes, kind=Collector):
        self.engine = make_engine(self.kind, self.model, lanes=lanes.count, steps=self.config.t_max + 1)
        return kind(self.config, lanes, self.engine, self.normalisers, np.random.default_rng(0))


def rows_of(mode, where="info"):
    makers = [functools.partial(Scripted, number, where) for number in range(ROWS)]
    return SyncVectorEnv(makers, autoreset_mode=mode, copy=False)


def played(stack, lanes):
    """Return each lane's valid steps, each lane's replay, and the episodes."""
    collector, steps = stack.collector(lanes), [[] for _ in range(ROWS)]
    replay = Replay(lanes.spec, ROWS, 100, life_loss_ends_return=False)
    for _ in range(8):
        rollout = collector.collect(Greedy(**vars(stack.algorithm)))
        replay.store(rollout)
        for t, lane in np.argwhere(np.ones((4, ROWS)) if rollout.valid is None else rollout.valid):
            names = ("observations", "masks", "actions", "rewards", "discounts", "carried")
            step = [getattr(rollout, name)[t, lane] for name in names]
            step += [rollout.outputs[t, lane, -1], rollout.next_values[t, lane] * rollout.discounts[t, lane]]
            steps[lane].append(np.hstack(step))
    slots = [replay.slots_of(lane)[:16] for lane in range(ROWS)]
    return np.array([lane[:16] for lane in steps]), slots, collector.take_report().episodes


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("where", "stack"), [("info", 1), ("key", 3), ("method", 1)])
def test_rows_give_the_steps_that_single_environments_give(mode, where, stack):
    settings = {"env_fn": Scripted, "env_kwargs": {"where": where}, "frame_stack": stack, "normalize_rewards": False}
    stack = Stack(t_max=4, lstm=True, init="he", hidden=[16], **settings)
    rng, config = np.random.default_rng(0), stack.config
    singles = [add_stages(Pipeline(Scripted(number, where), []), config) for number in range(ROWS)]
    expected = played(stack, GymLanes([task_of(config, single, rng, training=True) for single in singles]))
    steps, slots, episodes = played(stack, vector_lanes(config, rows_of(mode, where), rng))
    np.testing.assert_allclose(steps, expected[0], atol=1e-5)
    for ours, theirs in zip(slots, expected[1], strict=True):
        knows_last_mask = (mode, where) != (AutoresetMode.SAME_STEP, "method")
        for name in ("frames", "actions", "rewards", "goes_on", "usable", *["masks"] * knows_last_mask):
            np.testing.assert_array_equal(ours[name], theirs[name])
    assert len(episodes) > 15 and all(episode in expected[2] for episode in episodes)


@pytest.mark.parametrize("algorithm", ["a3c", "n-step-q"])
def test_a_rows_reset_gives_no_gradient_and_counts_nowhere(algorithm):
    stack = Stack("torch", env_fn=Scripted, t_max=8, algorithm=algorithm)
    collector = stack.collector(vector_lanes(stack.config, rows_of(AutoresetMode.NEXT_STEP), np.random.default_rng(0)))
    rollout = collector.collect(stack.algorithm)
    report = collector.take_report()
    assert report.counts["steps"] == rollout.valid.sum() == dict(report.moments)["observations"].samples < 8 * ROWS

    learner = Learner(stack.engine, make_optimizer(stack.config, stack.model), None)
    gradient = learner.gradient(stack.algorithm.loss, rollout)
    spoilt = replace(rollout, rewards=np.where(rollout.valid, rollout.rewards, np.float32(100)))
    again = learner.gradient(stack.algorithm.loss, spoilt)
    np.testing.assert_allclose(again.norms, gradient.norms)
    assert again.sums == pytest.approx(gradient.sums)
    everywhere = learner.gradient(stack.algorithm.loss, replace(spoilt, valid=None))
    assert (everywhere.norms > 2 * gradient.norms).any()


def cart_poles(num_envs, render_mode=None):
    return CartPoleVectorEnv(num_envs, render_mode=render_mode)


def test_a_batch_learns_resumes_and_plays(tmp_path):
    run_here(tmp_path, env="test_vector_envs:cart_poles", steps=150_000, anneal_lr=False)
    run_here(tmp_path, env="test_vector_envs:cart_poles", resume=tmp_path, steps=200_000, eval_every=60)
    assert [row["lanes"] for row in read_rows(tmp_path / "launches.jsonl")] == [[256], [256]]
    (evaluation,) = read_rows(tmp_path / "evals.jsonl")
    agent = a3c.load(tmp_path, env="test_vector_envs:cart_poles")
    assert evaluation["mean"] > 100
    assert agent.evaluate(3, seed=evaluation["seed"]) == evaluation["scores"][:3]
    assert agent.make_env("rgb_array").reset(seed=0)[0].shape == (4,)


def pendulums(num_envs):
    return gymnasium.make_vec("Pendulum-v1", num_envs, max_episode_steps=7)


@pytest.mark.parametrize("algorithm", ["a3c", "ppo", "one-step-q", "sarsa", "n-step-q", "double-dqn", "sac", "lac"])
@pytest.mark.parametrize("engine", ["native", "torch"])
def test_every_algorithm_takes_rows(tmp_path, algorithm, engine):
    env_fn = pendulums if algorithm in ("sac", "lac") else functools.partial(rows_of, AutoresetMode.NEXT_STEP)
    settings = {"replay_start": 50, "batch_size": 8} if algorithm in ("sac", "lac", "double-dqn") else {}
    result = run_here(tmp_path, env_fn=env_fn, algorithm=algorithm, engine=engine, steps=200, hidden=[8], **settings)
    lengths = sum(row["length"] for row in read_rows(tmp_path / "episodes.jsonl"))
    assert result.steps - 7 * 16 < lengths <= result.steps
    assert len(a3c.load(tmp_path, env_fn=env_fn).evaluate(5)) == 5


@pytest.mark.slow
def test_impala_learns_from_rows(tmp_path):
    config = a3c.Config(algorithm="impala", workers=1, steps=60_000, eval_every=0, run_dir=tmp_path / "run")
    assert a3c.run(config, env_fn=cart_poles, quiet=True).score > 50


class Spoilt(CartPoleVectorEnv):
    def __init__(self, num_envs, how):
        super().__init__(num_envs + (how == "count"))
        self.how = how
        self.metadata = {} if how == "mode" else self.metadata

    def reset(self, **options):
        started = super().reset(**options)
        return started[0] if self.how == "old reset" else started

    def step(self, actions):
        observations, rewards, terminated, truncated, info = super().step(actions)
        return {
            "transposed": (observations.T, rewards, terminated, truncated, info),
            "rows": (observations[1:], rewards[1:], terminated[1:], truncated[1:], info),
            "rewards": (observations, rewards[:, None], terminated, truncated, info),
            "old step": (observations, rewards, terminated, info),
            "mode": (observations, rewards + 1, terminated, truncated, info),
        }[self.how]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("transposed", r"step\(\), the observation is float32 \[4, 3\], but 3 rows"),
        ("rows", r"step\(\) gave rewards of float32 \[2\].* each of its 3 rows"),
        ("rewards", r"step\(\) gave rewards of float32 \[3, 1\]"),
        ("old step", r"step\(\) must return"),
        ("old reset", r"reset\(\) must return"),
        ("mode", "name its mode"),
        ("count", "was given num_envs=1, but made 2 rows"),
    ],
)
def test_a_wrong_batch_names_the_call_before_a_folder_is_made(tmp_path, how, cause):
    with pytest.raises(ValueError, match=cause):
        run_here(tmp_path / "run", env_fn=Spoilt, env_kwargs={"how": how})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"frame_skip": 2}, "--frame-skip cannot apply to a vector"), ({"envs_per_worker": 5}, "always has 4 rows")],
)
def test_a_setting_that_rows_cannot_take_is_refused(tmp_path, settings, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path / "run", env_fn=lambda: cart_poles(4), **settings)
    assert not (tmp_path / "run").exists()


class Heavier(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gravity = 20


@pytest.mark.parametrize(
    ("single", "settings", "why_not"),
    [
        (CartPoleEnv, {}, ""),
        (Heavier, {}, "plays another episode"),
        (CartPoleEnv, {"frame_skip": 2}, "--frame-skip"),
        (CartPoleEnv, {"wrappers": "gymnasium.wrappers:TimeLimit(9)"}, "--wrappers"),
    ],
)
def test_an_ids_vector_entry_is_used_only_if_it_plays_the_same_task(
    tmp_path, monkeypatch, capsys, single, settings, why_not
):
    spec = gymnasium.envs.registration.EnvSpec(
        "Pole-v0", single, max_episode_steps=50, vector_entry_point=CartPoleVectorEnv
    )
    monkeypatch.setitem(gymnasium.registry, "Pole-v0", spec)
    run_here(tmp_path, env="Pole-v0", steps=100, **settings)
    assert next(read_rows(tmp_path / "launches.jsonl"))["lanes"] == ([16] if why_not else [256])
    assert why_not in capsys.readouterr().err


def test_each_envpool_plays_games_of_its_own(tmp_path):
    envpool = pytest.importorskip("envpool", reason="EnvPool is not among the development packages, for its size")

    def pool(num_envs):
        return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, num_threads=1)

    run_here(tmp_path, env_fn=pool, steps=200_000)
    agent = a3c.load(tmp_path, env_fn=pool)
    starts = [torch.tensor(agent.make_env().reset(seed=seed)[0]) for seed in (1, 1, 2)]
    assert starts[0].equal(starts[1]) and not starts[0].equal(starts[2])
    assert np.mean(agent.evaluate(8)) > 100


def test_an_old_reset_names_the_wrapper_to_use(tmp_path):
    class Old(CartPoleEnv):
        def reset(self):
            return super().reset()[0]

    with pytest.raises(ValueError, match=r"reset must take `seed`.*GymV21CompatibilityV0"):
        run_here(tmp_path, env_fn=Old)
