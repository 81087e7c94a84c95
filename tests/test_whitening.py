"""The whitening of gradients, against the eigenvectors and eigenvalues that the gradients were made from."""

import numpy as np
import pytest
import torch
from rig import Rig, run_here

from a3c import BadInput, Config
from a3c.trainers.learner import Learner
from a3c.trainers.whitening import DAMPING, RANK, Whitener

INPUTS, OUTPUTS = 100, 400
STRONG = np.array([3000.0, 500, 80])  # the energies of three directions, where each of the others has 1


def basis(seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(INPUTS, INPUTS)))[0]


def energies_after_whitening(whitener, directions, updates):
    """Along each direction, in the last 16 updates, and in the unit of `STRONG`."""
    rng, energies = np.random.default_rng(1), []
    sizes = np.sqrt(np.concatenate([STRONG, np.ones(INPUTS - len(STRONG))]))
    for _ in range(updates):
        gradient = (directions * sizes @ rng.normal(size=(INPUTS, OUTPUTS))).astype(np.float32)
        whitener.whiten(gradient)
        energies.append(np.square(directions.T @ gradient).mean(axis=1))
    return np.mean(energies[-16:], axis=0)


def expected_energies():
    before = np.concatenate([STRONG, np.ones(INPUTS - len(STRONG))])
    after = before / (before + DAMPING * before.mean())
    return after * before.sum() / after.sum()


def test_it_equals_the_full_inverse_root_if_few_directions_dominate():
    assert len(STRONG) < RANK < INPUTS
    energies = energies_after_whitening(Whitener(INPUTS), basis(0), updates=48)
    np.testing.assert_allclose(energies, expected_energies(), rtol=0.12)


def test_it_follows_directions_that_change():
    whitener = Whitener(INPUTS)
    energies_after_whitening(whitener, basis(0), updates=48)
    np.testing.assert_allclose(
        energies_after_whitening(whitener, basis(2), updates=200), expected_energies(), rtol=0.12
    )


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (70, 1), (256, 5)])
@pytest.mark.parametrize("size", [0, 1e-30, 1e-20, 1, 1e15])
def test_a_gradient_that_never_changes_keeps_its_direction_and_its_norm(shape, size):
    whitener = Whitener(shape[0])
    constant = np.full(shape, size, np.float32)
    for _ in range(300):
        whitener.whiten(gradient := constant.copy())
        assert np.isfinite(gradient).all()
    np.testing.assert_allclose(gradient, constant, rtol=0.05)


def test_a_layer_that_has_had_no_gradient_for_long_is_whitened_again():
    whitener = Whitener(INPUTS)
    energies_after_whitening(whitener, basis(0), updates=8)
    for _ in range(4000):
        whitener.whiten(np.zeros((INPUTS, 1), np.float32))
    np.testing.assert_allclose(
        energies_after_whitening(whitener, basis(0), updates=200), expected_energies(), rtol=0.12
    )


def test_a_freak_counts_as_it_is_clipped():
    whitener = Whitener(INPUTS)
    energies_after_whitening(whitener, basis(0), updates=48)
    whitener.whiten(np.full((INPUTS, OUTPUTS), 1e10, np.float32), scale=1e-10)
    np.testing.assert_allclose(energies_after_whitening(whitener, basis(0), updates=48), expected_energies(), rtol=0.12)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_each_matrix_is_stepped_along_its_whitened_gradient_and_each_bias_along_its_own(engine):
    """An epsilon of 1e6 inside the root makes RMSProp plain descent, at a thousandth of the rate."""
    rig = Rig(engine, env="Pong", envs_per_worker=2, lstm=True, rmsprop_eps=1e6)
    learner = Learner(rig.engine, rig.optimizer, None, together=True, whiten=True)
    gradient = learner.gradient(rig.algorithm.loss, rig.collect())
    raw = [None if each is None else each.clone() for each in rig.engine.gradients(0)]
    before = [parameter.detach().clone() for parameter in rig.model.parameters()]
    learner.apply(gradient, lr=1000)
    for (name, after), first, expected in zip(rig.model.named_parameters(), before, raw, strict=True):
        if expected is None:
            continue
        if expected.dim() > 1:
            plain = expected.movedim(1, -1).flatten(1).T
            Whitener(len(plain)).whiten(whitened := plain.numpy().copy())
            assert np.linalg.norm(whitened - plain.numpy()) > 0.1 * plain.norm()
            expected = torch.from_numpy(whitened).T.reshape(expected.movedim(1, -1).shape).movedim(-1, 1)
        assert (first - after - expected).norm() < 0.01 * expected.norm(), name


def test_an_update_that_is_dropped_leaves_no_trace():
    rig = Rig("native", env="Pong", envs_per_worker=2)
    rig.learner = Learner(rig.engine, rig.optimizer, None, together=True, whiten=True)
    rollout = rig.collect()
    rollout.rewards[3, 1] = np.nan
    assert rig.learn(rollout, 1e-3)["dropped_gradient"] == 1
    assert sum(rig.learn(rig.collect(), 1e-3)["updates"] for _ in range(3)) == 3
    assert all(parameter.isfinite().all() for parameter in rig.model.parameters())


@pytest.mark.parametrize("algorithm", ["a3c", "ppo", "n-step-q"])
def test_the_setting_reaches_the_learner(tmp_path, algorithm):
    summed = {} if algorithm == "ppo" else {"update_per": "worker"}
    heads = []
    for name, whiten in (("on", True), ("again", True), ("off", False)):
        run_here(tmp_path / name, env="CartPole-v1", algorithm=algorithm, whiten_gradients=whiten, steps=2000, **summed)
        heads.append(torch.load(tmp_path / name / "latest.pt")["model"]["head.weight"])
    assert torch.equal(heads[0], heads[1])
    assert not torch.allclose(heads[0], heads[2])


def test_it_is_refused_where_it_would_be_ignored():
    with pytest.raises(BadInput, match="--whiten-gradients would be ignored: it needs --update-per worker"):
        Config(whiten_gradients=True, update_per="lane")
