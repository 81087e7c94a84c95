"""Returns and advantages."""

import numpy as np


def generalised_advantages(
    *, rewards: np.ndarray, discounts: np.ndarray, values: np.ndarray, gae_lambda: float
) -> np.ndarray:
    """Aₜ = δₜ + γₜλAₜ₊₁ with δₜ = rₜ + γₜVₜ₊₁ − Vₜ (Schulman et al. 2016). At λ = 1, Aₜ + Vₜ is the n-step return.

    `rewards`, `discounts` and the result are [T, B]; `values` is [T + 1, B].
    """
    if not rewards.shape == discounts.shape == values[1:].shape:
        raise ValueError(
            f"expected [T, B], [T, B] and [T + 1, B], not {rewards.shape}, {discounts.shape} and {values.shape}"
        )
    advantages = rewards + discounts * values[1:] - values[:-1]
    carried = discounts * gae_lambda
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def n_step_returns(*, rewards: np.ndarray, discounts: np.ndarray, last_value: np.ndarray) -> np.ndarray:
    """Rₜ = rₜ + γₜRₜ₊₁, with `last_value` [B] after the last step. The others and the result are [T, B]."""
    values = np.zeros((len(rewards) + 1, *last_value.shape), rewards.dtype)
    values[-1] = last_value
    return generalised_advantages(rewards=rewards, discounts=discounts, values=values, gae_lambda=1)


def lambda_returns(*, rewards: np.ndarray, discounts: np.ndarray, next_values: np.ndarray, decay: float) -> np.ndarray:
    """Rₜ = rₜ + γₜ((1 − λ)Vₜ₊₁ + λRₜ₊₁), with λ as `decay` and the last value for the last R. All are [T, B]."""
    values = np.concatenate([np.zeros_like(next_values[:1]), next_values])
    return generalised_advantages(rewards=rewards, discounts=discounts, values=values, gae_lambda=decay) + values[:-1]
