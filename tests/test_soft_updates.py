"""The updates of SAC and LAC against two other projects', and their kernels against torch."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from rig import untried
from torch import distributions

from a3c.algorithms.squashed import SquashedGaussian
from a3c.engines.native.loading import instruction_sets
from a3c.engines.native.perceptrons import on_kernels
from a3c.engines.native.updates import FusedUpdate
from a3c.models.critics import Critics
from a3c.models.model import trained_parameters
from a3c.models.network import Network
from a3c.parity import compare
from a3c.trainers.descent import Descent, NotFinite
from a3c.trainers.lac import LAC, lyapunov
from a3c.trainers.sac import SAC
from a3c.trainers.soft_parts import Batch
from a3c.trainers.tracing import DescentTracer
from envs import TaskSpec
from shared_optim import SharedAdam

TRACES = Path(__file__).parent / "data" / "parity"
# As in data/record_soft.py.
COMMON = {"recipe": "continuous", "hidden": [8, 8], "gamma": 0.97, "tau": 0.02, "lr": 1e-3, "initial_temperature": 0.5}
THEIRS = {
    "sac": (TRACES / "sac_sb3.npz", COMMON),
    "lac": (TRACES / "lac_slc.npz", COMMON | {"critic_lr": 3e-3, "lambda_lr": 3e-3, "alpha3": 0.1}),
}


class CutLAC(LAC):
    """The mistake that the audit is there for."""

    @classmethod
    def next_lyapunov(cls, critic, next_observations, next_actions):
        return lyapunov(critic, next_observations, next_actions.detach(), frozen=True)


def replayed(file, algorithm, trainer, native, **changes):
    """Make our updates from their first weights, their batches and their noise, and compare."""
    path, settings = THEIRS[algorithm]
    config = untried(algorithm=algorithm, **settings | changes)
    actor = Network("mlp", (3,), 4, hidden=config.hidden, with_value=False).share_memory()
    shared = trainer.share(config, TaskSpec(shape=(3,), dtype="float32", controls=2), actor, [1])
    with np.load(path) as theirs:
        for owner, network in shared.networks.items():
            for name, parameter in network.named_parameters(owner):
                parameter.data.copy_(torch.from_numpy(theirs[f"0/weight/{name}"]))
        descents = trainer.make_descents(config, shared, native=native)
        tracer = DescentTracer(file, descents, 50)
        for step in range(1, 51):
            batch = Batch(*(torch.from_numpy(theirs[f"{step}/input/{name}"]) for name in Batch._fields))
            trainer.update(config, batch, **descents)
            tracer.add(batch._asdict())
    return compare(path, file)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(("algorithm", "trainer"), [("sac", SAC), ("lac", LAC)])
def test_fifty_updates_are_those_of_another_project(tmp_path, algorithm, trainer, native):
    report = replayed(tmp_path / "ours.npz", algorithm, trainer, native)
    assert report.key is None, report
    assert max(report.growth) == 50
    assert not any(report.unmatched)
    assert max(errors["weight"] for errors in report.growth.values()) < 1e-4


@pytest.mark.parametrize(
    ("algorithm", "trainer", "changes", "where"),
    [("sac", SAC, {"tau": 0.04}, "weight/critic_target"), ("lac", CutLAC, {}, "1/grad/model")],
)
def test_that_comparison_finds_a_fault(tmp_path, algorithm, trainer, changes, where):
    assert where in str(replayed(tmp_path / "ours.npz", algorithm, trainer, True, **changes).key)


def test_the_squashed_gaussian_is_torchs_and_stays_finite_where_tanh_saturates():
    policy, generator = SquashedGaussian(3), torch.Generator().manual_seed(0)
    outputs, noise = torch.randn(50, 9, generator=generator, dtype=torch.float64).split([6, 3], dim=1)
    actions, log_probs = policy.reparameterised(outputs / 2, noise)
    normal = distributions.Normal(outputs[:, :3] / 2, (outputs[:, 3:] / 2).exp())
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    torch.testing.assert_close(log_probs, squashed.log_prob(actions).sum(1))
    torch.testing.assert_close(log_probs, policy.distribution(outputs / 2).log_prob(actions))
    assert policy.reparameterised(1e3 * outputs.float(), noise.float())[1].isfinite().all()

    played = policy.choose(outputs.numpy(), np.random.default_rng(1))
    same_noise = torch.from_numpy(np.random.default_rng(1).standard_normal((50, 3), np.float32))
    np.testing.assert_allclose(played, policy.reparameterised(outputs, same_noise.double())[0], atol=1e-12)


@pytest.fixture(params=instruction_sets())
def each_instruction_set(request, monkeypatch):
    monkeypatch.setenv("A3C_KERNELS", request.param)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("seed", range(8))
def test_the_kernels_give_autograds_outputs_and_gradients(seed):
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    rows, features, controls = (int(rng.choice(sizes)) for sizes in ([1, 37, 300], [1, 17, 270], [1, 6]))
    hidden = rng.choice([1, 7, 33, 64, 150, 260], rng.integers(1, 4)).tolist()
    actor = Network("mlp", (features,), controls, hidden=hidden, with_value=False)
    actor.initialise("uniform", seed)
    critics = Critics(1 + seed % 2, [features + controls, *hidden, int(rng.choice([1, 16]))], generator)
    observations = torch.randn(rows, features, generator=generator)

    def results(actor_call, critics_call, parameters, observations):
        actions = actor_call(observations)[0]
        outputs = critics_call.outputs(observations, actions)
        again = critics_call.outputs(-observations, actions, frozen=True)  # two passes in one graph
        return [outputs, *torch.autograd.grad(outputs.sin().sum() + again.sum(), parameters)]

    exact = [copy.deepcopy(network).double() for network in (actor, critics)]
    expected = results(*exact, [p for network in exact for p in network.parameters()], observations.double())
    native = on_kernels(actor), on_kernels(critics)
    assert not any(isinstance(each, torch.nn.Module) for each in native)
    for _ in range(2):  # the second time on tapes that have been used
        found = results(*native, [*actor.parameters(), *critics.parameters()], observations)
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours - theirs).norm() <= 1e-3 * theirs.norm() + 1e-7  # rounding may flip a ReLU


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(("eps_before_correction", "frozen_bias"), [(False, False), (True, False), (False, True)])
def test_the_fused_pass_is_adam_then_a_copy_then_polyak(eps_before_correction, frozen_bias):
    generator = torch.Generator().manual_seed(0)
    network = Network("mlp", (5,), 3, hidden=[19])
    network.hidden[0].bias.requires_grad_(not frozen_bias)
    plain, local, target, average = (copy.deepcopy(network) for _ in range(4))
    rule = {"lr": 0.01, "betas": (0.8, 0.9), "eps": 0.01, "eps_before_correction": eps_before_correction}
    optimizer, reference = (SharedAdam(trained_parameters(each), **rule) for each in (network, plain))
    fused = FusedUpdate(optimizer, local, target, tau=0.25)
    for _ in range(5):
        gradients = [torch.randn(parameter.shape, generator=generator) for parameter in trained_parameters(network)]
        fused.step(gradients, 0.5)
        for parameter, gradient in zip(trained_parameters(plain), gradients, strict=True):
            parameter.grad = 0.5 * gradient
        reference.step()
        for mean, parameter in zip(average.parameters(), plain.parameters(), strict=True):
            mean.data.copy_(0.75 * mean + 0.25 * parameter)
    for ours, expected in ((network, plain), (local, plain), (target, average)):
        torch.testing.assert_close(ours.state_dict(), expected.state_dict())
    torch.testing.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])


def small_descent(native, max_grad_norm=None):
    critics = Critics(2, [3, 8, 1], torch.Generator().manual_seed(0))
    optimizer = SharedAdam(critics.parameters(), lr=0.1)
    return Descent(critics, optimizer, target=None, tau=1, max_grad_norm=max_grad_norm, native=native)


@pytest.mark.parametrize("native", [False, True])
def test_a_gradient_with_a_nan_changes_nothing(native):
    descent = small_descent(native)
    before = copy.deepcopy(descent.shared.state_dict())
    with pytest.raises(NotFinite):
        descent.step(loss=descent.network.outputs(torch.full((4, 2), torch.nan), torch.ones(4, 1)).sum())
    torch.testing.assert_close(descent.shared.state_dict(), before)


@pytest.mark.parametrize("native", [False, True])
def test_a_gradient_is_clipped_and_a_pass_from_before_a_step_is_refused(native):
    descent = small_descent(native, max_grad_norm=0.01)
    first, stale = (descent.network.outputs(torch.ones(4, 2), torch.ones(4, 1)).sum() for _ in range(2))
    descent.step(loss=first)
    means = [state["exp_avg"] for state in descent.optimizer.state.values()]
    assert torch.nn.utils.get_total_norm(means) == pytest.approx((1 - 0.9) * 0.01, rel=1e-4)
    with pytest.raises(RuntimeError, match="inplace"):
        descent.step(loss=stale)
