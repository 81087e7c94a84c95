"""Returns, the loss, distributions and running moments, against arithmetic and torch.distributions."""

import math

import numpy as np
import pytest
import torch

from a3c.algorithms import ActorCritic, Rollout
from a3c.algorithms.distributions import Categorical, Gaussian, MultiCategorical
from a3c.algorithms.returns import generalised_advantages
from a3c.models.normalisers import Moments, Normalisers
from a3c.seeds import Stream, stream


def column(*values):
    return np.array(values, np.float32)[:, None]


@pytest.mark.parametrize(
    ("gae_lambda", "expected"),
    [
        (1, [1 + 0.5 * 2 - 10, 2 - 20, 3 + 0.5 * 40 - 30]),  # n-step returns, with an ending at the second step
        (0, [1 + 0.5 * 20 - 10, 2 - 20, 3 + 0.5 * 40 - 30]),  # one-step errors
        (0.5, [1 + 0.25 * -18, -18, -7]),
    ],
)
def test_advantages_by_hand(gae_lambda, expected):
    advantages = generalised_advantages(
        rewards=column(1, 2, 3), discounts=column(0.5, 0, 0.5), values=column(10, 20, 30, 40), gae_lambda=gae_lambda
    )
    assert advantages[:, 0].tolist() == expected


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="expected"):
        generalised_advantages(rewards=np.ones(3), discounts=column(1, 1, 1), values=column(1, 1, 1, 1), gae_lambda=1)


def test_the_loss_and_its_gradient_by_hand():
    # Probabilities 1/4 and 3/4, action 0, a value of 1 and a return of 2 + 0.5 * 4.
    outputs = np.array([[[0, math.log(3), 1]]], np.float32)
    steps = {"rewards": column(2), "discounts": column(0.5), "next_values": column(4), "carried": column(1)}
    rollout, leaf = (
        Rollout(observations=outputs, outputs=outputs, actions=np.array([[0]]), **steps),
        torch.tensor(outputs, requires_grad=True),
    )
    algorithm = ActorCritic(policy=Categorical(2), gae_lambda=1, entropy_weight=0.1, value_weight=0.25)
    total = algorithm.loss(leaf, rollout).total
    total.backward()
    entropy = math.log(4) - 0.75 * math.log(3)
    assert total.item() == pytest.approx(3 * math.log(4) - 0.1 * entropy + 0.25 * 9)
    push = -3 * 0.75 + 0.1 * 0.25 * (math.log(0.25) + entropy)
    assert leaf.grad[0, 0].tolist() == pytest.approx([push, -push, -1.5])  # the value gets none of the policy's term


def test_samples_follow_the_logits():
    logits = np.log(np.array([0.1, 0.9, 0.5, 0.3, 0.2], np.float32))
    picks = MultiCategorical([2, 3]).sample(np.tile(logits, (20_000, 1)), np.random.default_rng(0))
    assert np.bincount(picks[:, 0]) / len(picks) == pytest.approx([0.1, 0.9], abs=0.01)
    assert np.bincount(picks[:, 1]) / len(picks) == pytest.approx([0.5, 0.3, 0.2], abs=0.01)
    assert MultiCategorical([2, 3]).sample(logits, None).tolist() == [1, 0]


def test_a_forbidden_action_gives_no_nan():
    logits = torch.tensor([0.0, -math.inf, 0.0], requires_grad=True)
    log_prob, entropy = Categorical(3).log_prob_and_entropy(logits, torch.tensor(0))
    (log_prob + entropy).backward()
    assert (entropy.item(), logits.grad.tolist()) == (pytest.approx(math.log(2)), pytest.approx([0.5, 0, -0.5]))


@pytest.mark.parametrize(("x", "std"), [(-1e9, 0.1), (1e9, 2), (-3, (0.01 + math.log1p(math.exp(-3)) - 9.2e-4) ** 0.5)])
def test_the_gaussian_samples_what_it_scores_within_its_bounds(x, std):
    gaussian, outputs = Gaussian(controls=1, min_std=0.1, max_std=2), np.array([0.5, x], np.float32)
    samples = gaussian.sample(np.tile(outputs, (20_000, 1)), np.random.default_rng(0))
    assert (samples.mean(), samples.std()) == pytest.approx((0.5, std), rel=0.06)
    expected = torch.distributions.Normal(0.5, std)
    log_prob, entropy = gaussian.log_prob_and_entropy(torch.tensor(outputs), torch.tensor([0.7]))
    assert log_prob.item() == pytest.approx(expected.log_prob(torch.tensor(0.7)).item(), abs=1e-3)
    assert entropy.item() == pytest.approx(expected.entropy().item(), abs=1e-3)
    assert gaussian.sample(outputs, None).tolist() == [0.5]


def test_moments_taken_in_pieces_are_those_of_the_whole():
    values = np.random.default_rng(0).normal([1e4, -3], [0.5, 20], (1000, 2))
    normalisers = Normalisers(observation_size=2, rewards=False)
    for piece in np.split(values, [1, 10, 700]):
        normalisers.absorb("observations", Moments.of(piece))
    normalise = normalisers.observation_map()
    normalisers.absorb("observations", Moments.of(values + 50))  # which a map taken earlier must not see
    np.testing.assert_allclose(normalise(values), (values - values.mean(0)) / values.std(0), atol=2e-3)


def test_no_two_seeds_or_workers_share_a_stream():
    places = [(seed, rank, attempt) for seed in range(4) for rank in range(4) for attempt in range(2)]
    assert len({stream(seed, Stream.WORKER, *rest).integers(2**62) for seed, *rest in places}) == len(places)
