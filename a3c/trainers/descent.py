"""Lock-free gradient steps on one shared network, for methods whose loss passes through several."""

import copy
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from a3c.engines.engine import copy_weights
from a3c.engines.native.perceptrons import on_kernels
from a3c.engines.native.updates import FusedUpdate, can_update, is_fused
from a3c.models.model import Model, trained_parameters
from a3c.trainers.learner import LARGEST_NORM
from shared_optim import link_grads
from shared_optim.base import SharedOptimizer


class NotFinite(ArithmeticError):
    """A gradient held a NaN or an infinity, and was not applied."""


class Descent:
    """`network` computes with a private copy, `local`, and `step` applies its gradient to the shared original.

    `target` computes with the shared Polyak average, if there is one. That is read in place, since no gradient passes
    through it. After a step, `terms`, `gradients`, their `norm` and the clip's `scale` describe it.
    """

    def __init__(
        self,
        shared: Model,
        optimizer: SharedOptimizer,
        *,
        target: Model | None,
        tau: float,
        max_grad_norm: float | None,
        native: bool,
    ) -> None:
        self.shared = shared
        self.shared_target = target
        self.local = copy.deepcopy(shared)
        self.network = on_kernels(self.local) if native else self.local
        self.target = on_kernels(target) if native and target else target
        self.optimizer = optimizer
        self._tau = tau
        self._max_norm = max_grad_norm or math.inf
        self._trained = trained_parameters(self.local)
        fuses = native and is_fused(optimizer) and can_update(optimizer, shared, self.local)
        self._fused = FusedUpdate(optimizer, self.local, target, tau) if fuses else None
        self.terms: Mapping[str, Tensor] = {}
        self.gradients: Sequence[Tensor | None] = [None] * len(self._trained)
        self.norm = 0.0
        self.scale = 1.0

    def step(self, **terms: Tensor) -> None:
        """Descend on the sum of the terms, move the target, and refresh the private copy."""
        self.terms = terms
        live = [term for term in terms.values() if term.requires_grad]  # the audit has warned of any other
        if not live:
            return
        self.gradients = torch.autograd.grad(live, self._trained, allow_unused=True)
        self.norm = math.sqrt(sum(_square_norm(gradient) for gradient in self.gradients if gradient is not None))
        if not self.norm < LARGEST_NORM:
            raise NotFinite
        self.scale = self._max_norm / self.norm if self.norm > self._max_norm else 1.0
        if self._fused:
            self._fused.step(self.gradients, self.scale)
        else:
            self._plain_step()

    @torch.no_grad()
    def _plain_step(self) -> None:
        for parameter, gradient in zip(self._trained, self.gradients, strict=True):
            parameter.grad = None if gradient is None else gradient * self.scale
        link_grads(self.local, self.shared)
        self.optimizer.step()
        copy_weights(source=self.shared, target=self.local)
        if self.shared_target:
            for average, parameter in zip(self.shared_target.parameters(), self.local.parameters(), strict=True):
                average.lerp_(parameter, self._tau)


def _square_norm(gradient: Tensor) -> float:
    values = gradient.numpy().ravel("K")
    return float(values @ values)
