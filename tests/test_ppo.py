"""PPO's loss is Stable-Baselines3's, its minibatches hold each step once, and it learns on every kind of task."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from rig import run_here
from test_learning import score

from a3c.algorithms import Rollout
from a3c.algorithms.distributions import Categorical, Gaussian
from a3c.algorithms.ppo import AdvantageScale, Proximal, Targets
from a3c.algorithms.ppo_gradient import clipped_gradient, has_closed_form
from a3c.rollouts.minibatches import minibatches
from a3c.store.files import read_rows

RECORDED = json.loads((Path(__file__).parent / "data/ppo.json").read_text())
SMALL = {"algorithm": "ppo", "envs_per_worker": 8, "t_max": 16, "batch_size": 64, "epochs": 3, "lr": 2e-3}


@pytest.mark.parametrize("case", RECORDED, ids=["picks", "picks, raw", "controls", "controls, raw"])
def test_the_loss_and_its_gradient_are_those_of_stable_baselines3(case):
    arrays = {name: torch.tensor(value).numpy() for name, value in case.items()}
    policy = Gaussian(controls=1, min_std=0.1, max_std=2) if arrays["actions"].ndim == 3 else Categorical(2)
    weights = {"gae_lambda": 0.8, "entropy_weight": 0.05, "value_weight": 0.5, "clip_range": 0.2}
    algorithm = Proximal(policy=policy, centre_advantages=case["normalize"], **weights)
    goes_on = (~arrays["ended"]).astype(np.float32)
    played = Rollout(
        observations=arrays["played"],
        outputs=arrays["played"],
        actions=arrays["actions"],
        rewards=arrays["rewards"],
        discounts=0.9 * goes_on,
        next_values=np.concatenate([arrays["played"][1:, :, -1], arrays["last_values"][None]]),
        carried=goes_on,
    )
    outputs = torch.tensor(case["outputs"], requires_grad=True)
    targets = algorithm.fix_targets(played)
    if case["normalize"]:  # a first rollout has only its own deviation
        targets = targets._replace(advantages=AdvantageScale().divide(targets.advantages, None))
    total, sums = algorithm.clipped_loss(outputs, played, targets=targets)
    (total / goes_on.size).backward()  # theirs is a mean
    ours = np.array([total.item(), sums["ratios_clipped"], sums["divergence"]]) / goes_on.size
    assert 0.2 < case["clip_fraction"] < 0.9
    np.testing.assert_allclose(ours, [case["loss"], case["clip_fraction"], case["approx_kl"]], rtol=1e-4)
    np.testing.assert_allclose(outputs.grad, arrays["gradient"], atol=1e-6)


def test_places_that_are_not_valid_count_as_if_they_were_left_out():
    rng = np.random.default_rng(0)
    weights = {"gae_lambda": 1, "entropy_weight": 0.05, "value_weight": 0.5, "clip_range": 0.2}
    algorithm = Proximal(policy=Categorical(2), centre_advantages=True, **weights)
    outputs, valid = rng.standard_normal((9, 1, 3), np.float32), np.arange(9)[:, None] % 3 > 0
    unused = dict.fromkeys(("rewards", "discounts", "next_values", "carried"), np.zeros((9, 1), np.float32))
    padded = Rollout(observations=outputs, outputs=outputs, actions=rng.integers(2, size=(9, 1)), valid=valid, **unused)
    targets = Targets(*-rng.random((3, 9, 1), np.float32))
    index = np.flatnonzero(valid)[:, None], np.zeros((1, 1), int)
    packed = replace(padded.take(*index), valid=None)
    ours = algorithm.clipped_loss(torch.from_numpy(outputs), padded, targets=targets)
    wanted = algorithm.clipped_loss(
        torch.from_numpy(packed.outputs), packed, targets=Targets(*(each[index] for each in targets))
    )
    assert ours.sums == pytest.approx(wanted.sums, rel=1e-5) and ours.sums["loss_steps"] == 6
    torch.testing.assert_close(ours.total, wanted.total)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize(("max_std", "bounds"), [(0.8, ()), (10, ((-1, 1), (-np.inf, np.inf), (0, 0.5)))])
def test_the_closed_form_is_what_autograd_finds(padded, centre, max_std, bounds):
    rng = np.random.default_rng(0)
    policy = Gaussian(controls=3, min_std=0.2, max_std=max_std, bounds=bounds)
    weights = {"gae_lambda": 0.8, "entropy_weight": 0.05, "value_weight": 0.5, "bounds_weight": 0.1}
    algorithm = Proximal(policy=policy, clip_range=0.2, centre_advantages=centre, **weights)
    outputs = 2 * rng.standard_normal((16, 4, 7), np.float32)
    outputs[0, :2, 3] = -1000, 1000  # a variance at each of its bounds
    valid = rng.random((16, 4)) < 0.7 if padded else np.ones((16, 4), bool)
    others = {name: rng.random((16, 4), np.float32) for name in ("rewards", "discounts", "next_values", "carried")}
    actions = algorithm.choose(outputs, rng)
    played = Rollout(observations=outputs, outputs=outputs, actions=actions, valid=valid if padded else None, **others)
    targets = algorithm.fix_targets(played)
    batch = replace(played, outputs=outputs + 0.1 * rng.standard_normal(outputs.shape, np.float32))

    leaf = torch.tensor(batch.outputs, requires_grad=True)
    total, wanted = algorithm.clipped_loss(leaf, batch, targets=targets)
    total.backward()
    grads, sums = clipped_gradient(algorithm, batch, targets)
    assert 0.1 < wanted["ratios_clipped"] / batch.steps < 0.9
    assert sums == pytest.approx(wanted, rel=1e-4)
    np.testing.assert_allclose(grads[valid], leaf.grad[valid], rtol=1e-4, atol=1e-5)


def test_a_loss_that_a_subclass_may_have_changed_goes_through_autograd():
    class Changed(Proximal):
        pass

    class Squashed(Gaussian):
        pass

    shape = {"controls": 1, "min_std": 0.2, "max_std": 1}
    rest = {"gae_lambda": 1, "entropy_weight": 0, "value_weight": 1, "clip_range": 0.2, "centre_advantages": False}
    pairs = [(Proximal, Gaussian), (Changed, Gaussian), (Proximal, Squashed)]
    assert [has_closed_form(kind(policy=policy(**shape), **rest)) for kind, policy in pairs] == [True, False, False]


def test_advantages_are_divided_by_the_deviation_of_earlier_rollouts():
    scale, ramp = AdvantageScale(), np.float32([-1, 0, 1])
    divided = [scale.divide(size * ramp, None)[-1] for size in (2, np.nan, 20, 1)]
    np.testing.assert_allclose(divided, [1, np.nan, 10, (0.9 * 4 + 0.1 * 400) ** -0.5], rtol=1e-6)


@pytest.mark.parametrize("unit", ["lane", "stretch", "step"])
@pytest.mark.parametrize(("shape", "size"), [((12, 4), 16), ((7, 3), 5), ((1, 5), 1), ((9, 1), 1000)])
def test_an_epoch_holds_each_step_once(unit, shape, size):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    batches = [numbers[index] for index in minibatches(shape, size, unit, np.random.default_rng(0))]
    assert sorted(np.concatenate(batches, axis=None)) == list(range(numbers.size))
    gaps = np.concatenate([np.diff(batch, axis=0) % numbers.size for batch in batches], axis=None)
    if shape == (12, 4):
        assert (len(batches), set(gaps) == {4}) == (3, unit != "step")


def test_one_unclipped_step_on_a_whole_rollout_is_a3cs(tmp_path):
    settings = {"env": "CartPole-v1", "envs_per_worker": 2, "t_max": 20, "optimizer": "rmsprop"}
    settings |= {"init": "he", "lr": 1e-3, "gamma": 0.9, "gae_lambda": 0.9, "entropy_weight": 0.01, "value_weight": 0.5}
    settings |= {"value_bias": 0, "action_floor": 0, "reward_memory": "all", "lstm": True, "steps": 40}
    run_here(tmp_path / "a3c", update_per="worker", **settings)
    run_here(tmp_path / "ppo", algorithm="ppo", epochs=1, normalize_advantages=False, **settings)
    ours, theirs = (torch.load(tmp_path / name / "latest.pt")["model"] for name in ("ppo", "a3c"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("settings", [{"env": "CartPole-v1", "lstm": True}, {"env": "Pendulum-v1"}, {"env": "Pong"}])
def test_both_engines_make_the_same_updates(tmp_path, settings):
    small = SMALL | {"envs_per_worker": 3, "t_max": 8, "batch_size": 8, "epochs": 2, "steps": 24, "warmup_steps": 0}
    moved = []
    for engine, lr in (("native", 0), ("native", 1e-4), ("torch", 1e-4)):
        run_here(
            tmp_path / f"{engine}{lr}",
            engine=engine,
            optimizer="rmsprop",
            rmsprop_eps=1,
            **small | settings | {"lr": lr},
        )
        weights = torch.load(tmp_path / f"{engine}{lr}/latest.pt")["model"]
        moved.append(torch.cat([tensor.flatten().double() for tensor in weights.values()]))
    first, native, eager = moved
    assert (native - eager).norm() < 0.01 * (eager - first).norm()


@pytest.mark.parametrize("space", ["Discrete", "MultiDiscrete", "MultiBinary", "Box"])
def test_each_kind_of_action_is_learnt(tmp_path, space):
    assert score(tmp_path, f"Match{space}", steps=3000, **SMALL) > 0.9


def test_a_tight_clip_holds_the_policy_back(tmp_path):
    assert score(tmp_path, "MatchDiscrete", steps=1000, **SMALL | {"clip_range": 1e-6, "epochs": 8, "lr": 3e-4}) < 0.7
    assert next(read_rows(tmp_path / "progress.jsonl"))["scalars"]["ppo/share_clipped"] > 0.8


@pytest.mark.parametrize("lstm", [True, False])
def test_only_an_lstm_recalls(tmp_path, lstm):
    result = score(tmp_path, "Recall", lstm=lstm, steps=6000, **SMALL | {"t_max": 14})  # episodes span rollouts
    assert result > 0.9 if lstm else result < 0.75


def follows(outputs, rollout):
    """CartPole's position moves by its speed, which holds only if each step has kept its own successor."""
    moved = rollout.next_observations[..., 0] - rollout.observations[..., 0]
    errors = abs(moved - 0.02 * rollout.observations[..., 1]) * rollout.carried
    return {"error": 0 * outputs["value"] + torch.from_numpy(errors)}


def test_an_extra_loss_gets_each_shuffled_steps_next_observation(tmp_path):
    run_here(
        tmp_path, env="CartPole-v1", extra_loss=f"{__name__}:follows", normalize_observations=False, steps=128, **SMALL
    )
    assert next(read_rows(tmp_path / "progress.jsonl"))["scalars"]["extra_loss/error"] < 1e-7
