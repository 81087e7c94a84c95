"""Both engines, with the real collector and learner on the real emulator, against the float64 oracle."""

import copy
import functools

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from oracle import Oracle
from rig import Rig

from a3c.engines.native.loading import instruction_sets

ENGINES = ["torch", *instruction_sets()]
NOISY = {"envs_per_worker": 3, "t_max": 6}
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
    "lstm": (
        {
            "env": "Breakout",
            "lstm": True,
            "max_frames": 200,
            "t_max": 8,
            "init": "he",
            "lr": 1e-3,
            "rmsprop_eps": 1e-4,
            "envs_per_worker": 2,
        },
        8,
    ),
    "rgb": ({"env_fn": lambda: Noise((3, 40, 44), np.uint8, MultiDiscrete([2, 5])), "pixel_scale": 2} | NOISY, 5),
    "frozen biases": (
        {"env_fn": lambda: Noise((36, 36), np.uint8, Discrete(3)), "freeze_conv_biases": True}
        | {"separate_critic": True, "max_grad_norm": 0.5, "lr": 5e-3}
        | NOISY,
        5,
    ),
    "floats": (
        {"env_fn": lambda: Noise((36, 36), np.float32, MultiBinary(3)), "recipe": "pixels", "init": "he", "lr": 1e-3}
        | {"layer_norm": False, "head_scale": 1}
        | NOISY,
        5,
    ),
    "flat image": ({"env_fn": lambda: Noise((20, 20), np.uint8, Discrete(3)), "model": "mlp"} | NOISY, 5),
    "vectors": ({"env": "CartPole-v1", "recipe": "control", "hidden": "50,23,9", "envs_per_worker": 3}, 8),
    "controls": (
        {"env_fn": lambda: Noise((7,), np.float32, Box(-1, 2, (3,))), "recipe": "continuous", "lstm": True} | NOISY,
        8,
    ),
}


class Noise(gymnasium.Env):
    """Random in everything, with episodes that end in both ways."""

    def __init__(self, shape, dtype, action_space):
        self.observation_space, self.action_space = Box(0, 200, shape, dtype), action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        space, rng = self.observation_space, self.np_random
        return rng.uniform(0, 200, space.shape).astype(space.dtype), rng.normal(), *(rng.random(2) < 0.1), {}


@functools.cache
def expectation(case):
    """Play on the torch engine, and have the oracle learn from what was played."""
    settings, rollouts = CASES[case]
    rig = Rig("torch", **{"recipe": "deepmind"} | settings)
    config, history = rig.config, []
    oracle = Oracle(config, rig.spec, copy.deepcopy(rig.model.state_dict()), rig.normalisers.state_dict())
    for _ in range(rollouts):
        rollout = rig.collect()
        rig.learn(rollout, config.lr)
        lanes = [task.steps[-config.t_max :] for task in rig.tasks]
        outputs, gradients = zip(*(oracle.learn(lane, steps) for lane, steps in enumerate(lanes)), strict=True)
        clipped = sum(oracle.step(gradient, config.lr) for gradient in gradients)
        ends = [t for lane in lanes for t, (_, _, outcome, _) in enumerate(lane) if any(outcome[1:])]
        if any(t < config.t_max - 1 for t in ends) or not history:
            kept = [{name: part.float() for name, part in gradient.items()} for gradient in gradients]
        else:
            kept = None  # they are large, so only those of the most telling rollouts are compared
        outputs = torch.stack(outputs, dim=1)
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
    rig = Rig("torch" if engine_name == "torch" else "native", **{"recipe": "deepmind"} | CASES[case][0])
    model, optimizer, engine = rig.model, rig.optimizer, rig.engine
    first = copy.deepcopy(model.state_dict())

    for past in history:
        rollout = rig.collect()
        np.testing.assert_allclose(rollout.actions, past["actions"], atol=1e-4)
        assert_near(rollout.outputs, past["outputs"], 1e-4, "the output")
        assert rig.learn(rollout, config.lr)["clipped"] == past["clipped"]
        for lane, expected in enumerate(past["gradients"] or []):
            of_trained = [gradient for gradient in engine.gradients(lane) if gradient is not None]
            for name, actual in zip(expected, of_trained, strict=True):
                assert_near(actual, expected[name], 1e-3, f"lane {lane}'s gradient of {name}")

    for (name, weight), local in zip(model.named_parameters(), engine.local.parameters(), strict=True):
        assert torch.equal(local, weight)
        if name not in oracle.trained:
            assert torch.equal(weight, first[name])
            continue
        assert_near(weight - first[name], oracle.weights[name] - first[name], 1e-3, f"the change of {name}")
        assert_near(optimizer.state[weight]["square_avg"], oracle.squares[name], 1e-3, f"the statistic of {name}")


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
        rig = Rig(kind, env="envs.probes:Cue-v0", recipe="deepmind", envs_per_worker=2, **options)
        before = rig.model.head.weight.detach().clone()
        for lr in (1e-4, 5e-5, 2e-5):
            rig.learn(rig.collect(), lr)
        return (rig.model.head.weight.detach() - before).double()

    seen = []
    for options in [{}, *OPTIMISERS]:
        expected = change("torch", options)
        assert_near(change("native", options), expected, 1e-3, f"the native update under {options}")
        assert all((expected - other).norm() > 3e-3 * expected.norm() for other in seen), f"{options} was ignored"
        seen.append(expected)


@pytest.mark.parametrize("kind", ["torch", "native"])
@pytest.mark.parametrize("lstm", [False, True])
@pytest.mark.parametrize("source", ["observation", "reward", "gradient"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_poisoned_lane_is_dropped_and_the_others_are_applied(kind, lstm, source, poison):
    rig = Rig(kind, env="CartPole-v1", lstm=lstm, envs_per_worker=3, t_max=4, reward_clip=1)
    task, healthy_step = rig.tasks[1], rig.tasks[1].step

    def step_once(action):
        del task.step
        outcome = healthy_step(action)
        if source == "observation":
            task.observation[0] = poison
        return outcome._replace(reward=poison) if source == "reward" else outcome

    task.step, before = step_once, rig.model.head.weight.detach().clone()
    rollout = rig.collect()
    if source == "gradient":
        rollout.rewards[2, 1] = poison
    else:
        assert not rig.collector.take_report().moments
    with np.errstate(all="ignore"):
        tally = rig.learn(rollout, 1e-3)
    assert (tally["updates"], tally[f"dropped_{source}"]) == (2, 1)
    assert not torch.equal(rig.model.head.weight, before)
    assert rig.learn(rig.collect(), 1e-3)["updates"] == 3
    for weight in rig.model.parameters():
        assert weight.isfinite().all()
        assert rig.optimizer.state[weight]["square_avg"].isfinite().all()
