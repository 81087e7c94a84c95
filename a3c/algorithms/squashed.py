"""The policy of SAC and LAC: a Gaussian that tanh squashes into the bounds (Haarnoja et al. 2018, appendix C)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributions
from torch.nn.functional import softplus

from a3c.algorithms.algorithm import Loss
from a3c.algorithms.rollout import Rollout

LOG_STD_RANGE = (-20.0, 2.0)
_LOG_CONSTANT = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


@dataclass(frozen=True)
class SquashedGaussian:
    """The network's outputs are every control's mean, then the logarithm of every deviation."""

    controls: int

    @property
    def policy_size(self) -> int:
        return 2 * self.controls

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        mean, log_std = outputs[..., : self.controls], outputs[..., self.controls :]
        if rng is None:
            return np.tanh(mean)
        return np.tanh(mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * rng.standard_normal(mean.shape, np.float32))

    def reparameterised(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return actions [N, controls] and their log-probabilities [N], both differentiable, for standard `noise`."""
        mean, log_std = outputs.chunk(2, dim=-1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        raw = torch.addcmul(mean, log_std.exp(), noise)
        # tanh's slope is 4·exp(−2·(x + softplus(−2x))), a form that stays exact where 1 − tanh² rounds to 0.
        log_probs = 2 * (raw + softplus(-2 * raw)) - log_std - (0.5 * noise.square() + _LOG_CONSTANT)
        return raw.tanh(), log_probs.sum(-1)

    def distribution(self, outputs: Tensor) -> distributions.Distribution:
        mean, log_std = outputs.chunk(2, dim=-1)
        gaussian = distributions.Independent(distributions.Normal(mean, log_std.clamp(*LOG_STD_RANGE).exp()), 1)
        return distributions.TransformedDistribution(gaussian, distributions.TanhTransform(cache_size=1))

    def value(self, *, outputs: np.ndarray, target_outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Only the critics know it, and they are no part of the network that plays."""
        return np.full(outputs.shape[:-1], np.nan, np.float32)

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        raise NotImplementedError("this policy's loss passes through the critics, so its trainer's `update` has it")
