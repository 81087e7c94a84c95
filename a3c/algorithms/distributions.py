"""Policies over actions. Sampling is NumPy, where torch's overhead would cost 100 times more; the loss is torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, distributions
from torch.nn.functional import softplus


class Distribution(Protocol):
    @property
    def size(self) -> int:
        """How many of a network's outputs describe it."""

    def sample(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Return an action for each row of outputs [..., size]; with no generator, the likeliest."""

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Both have the shape of `outputs` without its last axis."""

    def as_torch(self, outputs: Tensor) -> distributions.Distribution: ...


@dataclass(frozen=True)
class Categorical:
    """One pick, from a logit for each option."""

    size: int

    def sample(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return (outputs if rng is None else outputs + rng.gumbel(size=outputs.shape)).argmax(-1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        # A forbidden action's logit may be -inf, and its share of the entropy must be 0, not NaN.
        log_probs = outputs.log_softmax(-1).clamp(min=-1e30)
        return log_probs.gather(-1, actions[..., None])[..., 0], -(log_probs.exp() * log_probs).sum(-1)

    def log_probs(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def as_torch(self, outputs: Tensor) -> distributions.Distribution:
        return distributions.Categorical(logits=outputs)


class MultiCategorical:
    """Independent picks. Their logits lie end to end, and are padded to a table with options that are never picked."""

    def __init__(self, choices: Sequence[int]) -> None:
        self.size = sum(choices)
        self._each = Categorical(max(choices))
        real = np.arange(max(choices)) < np.array(choices)[:, None]
        self._table = real.cumsum().reshape(real.shape) - 1
        self._padding = np.where(real, 0, -np.inf).astype(np.float32)

    def sample(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        picks = self._each.sample(outputs[..., self._table] + self._padding, rng)
        return np.where(self._padding[np.arange(len(self._table)), picks] == 0, picks, 0)  # a NaN can win anywhere

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs, entropies = self._each.log_prob_and_entropy(self._as_table(outputs), actions)
        return log_probs.sum(-1), entropies.sum(-1)

    def log_probs(self, outputs: Tensor) -> Tensor:
        """Each option's, within its own pick."""
        return self._as_table(outputs).log_softmax(-1)[..., torch.from_numpy(self._padding == 0)]

    def as_torch(self, outputs: Tensor) -> distributions.Distribution:
        return distributions.Independent(distributions.Categorical(logits=self._as_table(outputs)), 1)

    def _as_table(self, outputs: Tensor) -> Tensor:
        return outputs[..., torch.from_numpy(self._table)] + torch.from_numpy(self._padding)


@dataclass(frozen=True, kw_only=True)
class Gaussian:
    """Independent controls with a linear mean and a softplus variance (Mnih et al. 2016, supplement 9).

    The outputs are every mean, then every x. The variance is min² + softplus(x) − softplus(x − max² + min²), which
    levels off smoothly at both bounds, so a gradient can always bring it back.
    """

    controls: int
    min_std: float
    max_std: float
    bounds: tuple[tuple[float, float], ...] = ()  # where the task clips each control; none means -1 and 1

    @property
    def size(self) -> int:
        return 2 * self.controls

    def sample(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        mean = outputs[..., : self.controls]
        return mean if rng is None else mean + self.deviations(outputs) * rng.standard_normal(mean.shape, np.float32)

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        x = outputs[..., self.controls :].clip(None, self._span + 20)  # where it is level, and before rounding eats it
        return np.sqrt(self.min_std**2 + (np.logaddexp(0, x) - np.logaddexp(0, x - self._span)))

    def variance_slopes(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative of each variance with respect to its x."""
        half_x = 0.5 * outputs[..., self.controls :]
        return 0.5 * (np.tanh(half_x) - np.tanh(half_x - 0.5 * self._span))

    def as_torch(self, outputs: Tensor) -> distributions.Distribution:
        deviations = torch.from_numpy(self.deviations(outputs.detach().numpy()))
        return distributions.Independent(distributions.Normal(outputs[..., : self.controls], deviations), 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, x = outputs.chunk(2, dim=-1)
        x = x.clamp(max=self._span + 20)
        variance = self.min_std**2 + (softplus(x) - softplus(x - self._span))
        log_norm = 0.5 * (2 * math.pi * variance).log()
        return -(log_norm + 0.5 * (actions - mean).square() / variance).sum(-1), (log_norm + 0.5).sum(-1)

    def square_excess(self, outputs: Tensor) -> Tensor:
        """Return the sum of the squared distances by which the means lie beyond their bounds.

        Out there every sample is clipped to the same action, so no reward would ever bring a mean back.
        """
        mean = outputs[..., : self.controls]
        within = torch.from_numpy(self._within_bounds(mean.detach().numpy()))
        return torch.nn.functional.mse_loss(mean, within, reduction="sum")

    def excess(self, means: np.ndarray) -> np.ndarray:
        return means - self._within_bounds(means)

    def _within_bounds(self, means: np.ndarray) -> np.ndarray:
        low, high = self._lows_and_highs
        return np.minimum(np.maximum(means, low), high)

    @cached_property
    def _lows_and_highs(self) -> tuple[np.ndarray, ...]:
        return tuple(np.array(self.bounds or ((-1.0, 1.0),), np.float32).T.copy())

    @property
    def _span(self) -> float:
        return self.max_std**2 - self.min_std**2


@dataclass(frozen=True)
class Mixed:
    """Picks and controls that are independent. The picks come first, in the outputs and in the action."""

    picks: MultiCategorical
    controls: Gaussian

    @property
    def size(self) -> int:
        return self.picks.size + self.controls.size

    def sample(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        logits, rest = np.split(outputs, [self.picks.size], axis=-1)
        parts = self.picks.sample(logits, rng), self.controls.sample(rest, rng)
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        logits, rest = outputs.tensor_split([self.picks.size], dim=-1)
        picks, controls = actions.tensor_split([-self.controls.controls], dim=-1)
        picks_log_prob, picks_entropy = self.picks.log_prob_and_entropy(logits, picks.long())
        log_prob, entropy = self.controls.log_prob_and_entropy(rest, controls)
        return picks_log_prob + log_prob, picks_entropy + entropy

    def as_torch(self, outputs: Tensor) -> distributions.Distribution:
        logits, rest = outputs.tensor_split([self.picks.size], dim=-1)
        return _Joint(self.picks.as_torch(logits), self.controls.as_torch(rest))

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return self.controls.deviations(outputs[..., self.picks.size :])

    def square_excess(self, outputs: Tensor) -> Tensor:
        return self.controls.square_excess(outputs[..., self.picks.size :])


class _Joint(distributions.Distribution):
    def __init__(self, picks: distributions.Distribution, controls: distributions.Distribution) -> None:
        self.picks, self.controls = picks, controls
        size = picks.event_shape[0] + controls.event_shape[0]
        super().__init__(picks.batch_shape, torch.Size([size]), validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = torch.Size(sample_shape)
        return torch.cat([self.picks.sample(shape), self.controls.sample(shape)], dim=-1)

    def log_prob(self, value: Tensor) -> Tensor:
        picks, controls = value.tensor_split([self.picks.event_shape[0]], dim=-1)
        return self.picks.log_prob(picks.long()) + self.controls.log_prob(controls)

    def entropy(self) -> Tensor:
        return self.picks.entropy() + self.controls.entropy()

    def __repr__(self) -> str:
        return f"Joint({self.picks}, {self.controls})"
