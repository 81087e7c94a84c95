"""Running statistics of observations and of returns. They stand in front of any model, and are no part of it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

LIMIT = 10.0  # normalised observations are clipped to plus or minus this
_GLITCH = 30.0  # the most deviations that one observation counts for in the statistics
_EPS = 1e-8


class Moments(NamedTuple):
    samples: float
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """For each place on the last axis, over all the others."""
        rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
        mean = rows.mean(axis=0)
        return cls(len(rows), mean, np.square(rows - mean).mean(axis=0))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets together (Chan, Golub and LeVeque 1979)."""
        samples = self.samples + other.samples
        share, gap = other.samples / samples, other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap * gap
        return Moments(samples, self.mean + share * gap, variance)

    def plain(self) -> list[Any]:
        return [self.samples, self.mean.tolist(), self.variance.tolist()]


class RunningMoments(nn.Module):
    samples: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, memory: int | None = None) -> None:
        """The past counts for `memory` samples at most, so that it fades exponentially."""
        super().__init__()
        self._memory = memory or math.inf
        self.register_buffer("samples", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(size, dtype=torch.float64))

    def absorb(self, more: Moments) -> None:
        past = Moments(min(self.samples.item(), self._memory), self.mean.numpy(), self.variance.numpy())
        merged = past.merge(more)
        if np.isfinite(merged.variance).all():
            for buffer, value in zip((self.samples, self.mean, self.variance), merged, strict=True):
                buffer.copy_(torch.as_tensor(value, dtype=torch.float64))


class Normalisers(nn.Module):
    """Only the supervisor writes them, from the moments that workers send it. So a killed worker can tear nothing,
    and a reader at worst pairs a mean with the variance of a moment earlier.
    """

    def __init__(
        self,
        *,
        observation_size: int | None,
        rewards: bool,
        exempt: np.ndarray | None = None,
        reward_memory: int | None = None,
    ) -> None:
        """`exempt` marks the features that stay as they are, such as a mask."""
        super().__init__()
        self._exempt = exempt
        self.observations = RunningMoments(observation_size) if observation_size else None
        self.returns = RunningMoments(1, reward_memory) if rewards else None

    def absorb(self, name: str, more: Moments) -> None:
        getattr(self, name).absorb(more)

    def observation_map(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that normalises by the present statistics, whatever becomes of them."""
        if self.observations is None:
            return lambda observations: observations
        mean, scale, highest = self.observation_constants()
        lowest = -highest
        return lambda observations: np.minimum(np.maximum((observations - mean) * scale, lowest), highest)

    def observation_constants(self) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return what is subtracted from each feature, what it is then multiplied by, and its limit."""
        assert self.observations
        mean = self.observations.mean.numpy().astype(np.float32)
        scale = ((self.observations.variance.numpy() + _EPS) ** -0.5).astype(np.float32)
        if self._exempt is None:
            return mean, scale, LIMIT
        mean[self._exempt] = 0
        scale[self._exempt] = 1
        return mean, scale, np.where(self._exempt, np.inf, LIMIT).astype(np.float32)

    def without_glitches(self, observations: np.ndarray) -> np.ndarray:
        """Return them as they count in the statistics, where a single huge value would flatten all the others for good.

        A feature that really has grown widens the deviation, and so this limit, by a factor with each rollout.
        """
        assert self.observations
        deviation = np.sqrt(self.observations.variance.numpy() + _EPS)
        return _near(observations, self.observations.mean.numpy(), deviation)

    def largest_scaled_reward(self) -> float:
        """One of N values is at most √N times their root mean square, so only a scale that lags can give more."""
        assert self.returns
        return max(LIMIT, math.sqrt(self.returns.samples.item()))

    def reward_scale(self) -> float:
        """One over the discounted return's root mean square, which unlike its deviation a constant reward also has."""
        if self.returns is None:
            return 1.0
        return (self.returns.variance.item() + self.returns.mean.item() ** 2 + _EPS) ** -0.5


def without_first_glitches(observations: np.ndarray) -> np.ndarray:
    """As `Normalisers.without_glitches`, for a first few observations. The third farthest shows what is usual."""
    places = observations.reshape(len(observations), -1, observations.shape[-1])
    centre = np.median(places, axis=(0, 1))
    distances = np.sort(np.abs(places - centre).max(axis=1), axis=0)
    return _near(observations, centre, distances[max(0, len(distances) - 3)])


def _near(values: np.ndarray, centre: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    is_flag = (values == 0) | (values == 1)  # however rarely it is set, that is no glitch
    return np.where(is_flag, values, values.clip(centre - _GLITCH * deviation, centre + _GLITCH * deviation))


def without_faults(rows: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Put zeros for NaN and infinity, which an LSTM would never forget. Also return the rows that had any."""
    if rows.dtype.kind != "f":
        return rows, []
    finite = np.isfinite(rows)
    if finite.all():
        return rows, []
    sound = finite.reshape(len(rows), -1).all(axis=1)
    return np.where(finite, rows, 0), np.flatnonzero(~sound).tolist()
