"""Both engines, with the real actor and learner on the real emulator, against the float64 oracle."""

import copy
import functools

import numpy as np
import pytest
import torch
from oracle import Oracle

from a3c.config import Config
from a3c.engines import make_engine
from a3c.engines.native.loading import instruction_sets
from a3c.runtime.actor import Actor
from a3c.runtime.learner import Learner
from a3c.runtime.parts import initialise, make_algorithm, make_network, make_optimizer, make_task, sample_task

ENGINES = ["torch", *instruction_sets()]
CASES = {
    # Random play loses a life in Breakout every 35 steps or so. The constants are chosen so that some lanes are
    # clipped, and so that the weights move by much more than float32 rounds them.
    "deepmind": ({"env": "Breakout", "max_grad_norm": 0.5, "lr": 5e-3, "envs_per_worker": 8}, 9),
    "nature": ({"env": "Breakout", "model": "nature", "lr": 1e-4, "rmsprop_eps": 1e-6, "envs_per_worker": 8}, 7),
    # Riverraid scrolls, so that nearly every patch is fresh; the frame cap truncates its games.
    "scrolling": (
        {"env": "Riverraid", "envs_per_worker": 2, "t_max": 20, "max_frames": 200, "gae_lambda": 0.9, "init": "he"}
        | {"subtract_background": True, "pixel_scale": 3, "rmsprop_eps": 1e-3, "lr": 5e-5},
        3,
    ),
    "vectors": ({"env": "CartPole-v1", "model": "mlp", "reward_clip": None, "envs_per_worker": 3}, 12),
}


class Recorded:
    """A task that remembers its steps."""

    def __init__(self, task):
        self.task, self.steps = task, []

    def __getattr__(self, name):
        return getattr(self.task, name)

    def step(self, action):
        before = self.task.observation.copy()
        outcome = self.task.step(action)
        self.steps.append((before, action, outcome, self.task.observation.copy()))
        return outcome


def build(config, kind):
    sample, action_count = sample_task(config)
    model = make_network(config, sample.shape[1:], action_count).share_memory()
    initialise(model, config, sample)
    optimizer = make_optimizer(config, model)
    lanes = config.envs_per_worker
    tasks = [Recorded(make_task(config, rng)) for rng in np.random.default_rng(1).spawn(lanes)]
    engine = make_engine(kind, model, lanes=lanes, steps=config.t_max + 1, first_tile=0.4)
    algorithm = make_algorithm(config)
    actor = Actor(config, tasks, engine, algorithm, np.random.default_rng(2))
    return model, optimizer, tasks, engine, actor, Learner(engine, algorithm, optimizer, config.max_grad_norm)


@functools.cache
def expectation(case):
    """Play on the torch engine, and have the oracle learn from what was played."""
    settings, rollouts = CASES[case]
    config = Config(recipe="deepmind", **settings)
    model, _, tasks, _, actor, learner = build(config, "torch")
    oracle, history = Oracle(config, copy.deepcopy(model.state_dict())), []
    for _ in range(rollouts):
        rollout = actor.next()
        learner.take(rollout, config.lr)
        lanes = [task.steps[-config.t_max :] for task in tasks]
        with torch.no_grad():
            outputs = torch.stack([torch.stack([oracle.outputs(step[0]) for step in lane]) for lane in lanes], dim=1)
        gradients = [oracle.gradient(lane) for lane in lanes]
        clipped = sum(oracle.step(gradient, config.lr) for gradient in gradients)
        ends = [t for lane in lanes for t, (_, _, outcome, _) in enumerate(lane) if any(outcome[1:])]
        if any(t < config.t_max - 1 for t in ends) or not history:
            kept = [{name: part.float() for name, part in gradient.items()} for gradient in gradients]
        else:
            kept = None  # they are large, so only those of the most telling rollouts are compared
        history.append({"actions": rollout.actions, "outputs": outputs, "gradients": kept, "clipped": clipped})
    return config, history, oracle


def assert_near(actual, expected, tolerance, what):
    error = (torch.as_tensor(actual).double() - expected).norm() / expected.double().norm()
    assert error < tolerance, f"{what} is off by {error:.1e} of its norm"


@pytest.mark.parametrize("engine_name", ENGINES)
@pytest.mark.parametrize("case", CASES)
def test_outputs_gradients_statistics_and_weights_match_the_oracle(case, engine_name, monkeypatch):
    config, history, oracle = expectation(case)
    assert sum(past["gradients"] is not None for past in history) > 1, "no return ended in the middle of a rollout"
    monkeypatch.setenv("A3C_KERNELS", engine_name.replace("torch", ""))
    model, optimizer, _, engine, actor, learner = build(config, "torch" if engine_name == "torch" else "native")
    first = copy.deepcopy(model.state_dict())

    for past in history:
        rollout = actor.next()
        np.testing.assert_array_equal(rollout.actions, past["actions"])
        assert_near(rollout.outputs[:-1], past["outputs"], 1e-4, "the output")
        assert learner.take(rollout, config.lr)["clipped"] == past["clipped"]
        for lane, expected in enumerate(past["gradients"] or []):
            for name, actual in zip(expected, engine.gradients(lane), strict=True):
                assert_near(actual, expected[name], 1e-3, f"lane {lane}'s gradient of {name}")

    for (name, weight), local in zip(model.named_parameters(), engine.local.parameters(), strict=True):
        assert_near(weight - first[name], oracle.weights[name] - first[name], 1e-3, f"the change of {name}")
        assert_near(optimizer.state[weight]["square_avg"], oracle.squares[name], 1e-3, f"the statistic of {name}")
        assert torch.equal(local, weight)


def test_the_deepmind_case_has_both_clipped_and_unclipped_updates():
    config, history, _ = expectation("deepmind")
    assert 0 < sum(past["clipped"] for past in history) < len(history) * config.envs_per_worker


OPTIMISERS = [
    {"rmsprop_alpha": 0.5},
    {"rmsprop_eps": 1e-3},
    {"rmsprop_eps_inside_root": False},
    {"rmsprop_initial_square_avg": 1},
    {"rmsprop_alpha": 0.5, "rmsprop_centered": True},
    {"rmsprop_momentum": 0.9},
    {"rmsprop_momentum": 0.9, "rmsprop_lr_in_momentum": False},
    {"optimizer": "adam"},
    {"optimizer": "adam", "adam_beta1": 0.5},
    {"optimizer": "adam", "adam_beta2": 0.5},
    {"optimizer": "adam", "adam_eps": 1e-2},
    {"optimizer": "adam", "adam_eps": 1e-2, "adam_eps_before_correction": True},
]


def test_every_optimiser_option_changes_the_result_and_equally_on_both_engines():
    def change(kind, options):
        config = Config(env="envs.probes:Cue-v0", recipe="deepmind", envs_per_worker=2, **options)
        model, _, _, _, actor, learner = build(config, kind)
        before = model.head.weight.detach().clone()
        for lr in (1e-4, 5e-5, 2e-5):
            learner.take(actor.next(), lr)
        return (model.head.weight.detach() - before).double()

    seen = []
    for options in [{}, *OPTIMISERS]:
        expected = change("torch", options)
        assert_near(change("native", options), expected, 1e-3, f"the native update under {options}")
        assert all((expected - other).norm() > 3e-3 * expected.norm() for other in seen), f"{options} was ignored"
        seen.append(expected)
