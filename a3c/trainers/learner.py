"""Turn a loss into lock-free updates of the shared weights."""

import math
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms import Loss, Rollout
from a3c.engines import Engine
from a3c.engines.eager import TorchEngine
from a3c.trainers.extra_loss import ExtraLoss, extra_counts
from a3c.trainers.metrics import Counts
from a3c.trainers.whitening import Whitener
from shared_optim.base import SharedOptimizer

LossFunction = Callable[[Tensor, Rollout], Loss]

LARGEST_NORM = 1e18  # past this a gradient's square overflows float32, and would poison the statistics
_FORBIDDEN_GAP = 30.0  # in logits, which leaves a probability of 1e-13 at most


class Gradient(NamedTuple):
    """What is known of a gradient. Its values stay in the engine, which may never build them."""

    norms: np.ndarray  # of each update: one for each lane, or one for their sum
    sums: dict[str, float]  # the loss's, for the metrics
    rollout: Rollout
    loss: LossFunction
    seconds: float
    culprit: str = "gradient"  # where a NaN or an infinity in it comes from, unless that is the task


class Learner:
    """Makes one update for each lane of a rollout, as if each were a thread of the paper's, or one for all together."""

    def __init__(
        self,
        engine: Engine,
        optimizer: SharedOptimizer,
        max_grad_norm: float | None,
        *,
        together: bool = False,
        whiten: bool = False,
        extra_loss: ExtraLoss | None = None,
    ) -> None:
        self.engine = engine
        self.optimizer = optimizer
        self._max_norm = max_grad_norm or math.inf
        self._together = together
        self._whiten = whiten and together  # the lanes' own gradients of a large layer are never built
        self._whiteners: dict[Tensor, Whitener] = {}
        self._extra_loss = extra_loss

    def gradient(self, loss: LossFunction, rollout: Rollout) -> Gradient:
        """Differentiate the loss of `rollout.outputs`, which must come from the engine's last pass.

        Autograd goes only as far as the network's few outputs, and the engine takes it from there.
        """
        began = perf_counter()
        outputs = torch.from_numpy(rollout.outputs).requires_grad_()
        legal = outputs if rollout.masks is None else _only_legal(outputs, rollout.masks)
        own, sums = loss(legal, rollout)
        total = own
        backward = partial(self.engine.backward, carried=rollout.carried, together=self._together)
        extras: dict[str, Tensor] = {}
        if self._extra_loss:
            if self.engine.local.has_extras and isinstance(self.engine, TorchEngine):
                extras = {name: t.requires_grad_() for name, t in self.engine.extra_outputs(rollout.carried).items()}
            terms = self._extra_loss.terms(legal, extras, rollout)
            total = own + sum(terms.values())
            sums = sums | extra_counts(terms, rollout.steps)
        output_grads, *extra_grads = torch.autograd.grad(total, [outputs, *extras.values()], materialize_grads=True)
        if rollout.valid is not None:  # whatever the loss made of the other places
            output_grads = output_grads.contiguous()
            output_grads.numpy()[~rollout.valid] = 0
            extra_grads = [
                grad.index_put((torch.from_numpy(~rollout.valid),), grad.new_zeros(())) for grad in extra_grads
            ]
        if extras:
            backward = partial(backward, extra_grads=dict(zip(extras, extra_grads, strict=True)))
        is_extras_fault = (
            self._extra_loss and own.isfinite() and not all(g.isfinite().all() for g in (output_grads, *extra_grads))
        )
        norms = backward(output_grads.numpy())
        return Gradient(
            norms, sums, rollout, loss, perf_counter() - began, "extra_loss" if is_extras_fault else "gradient"
        )

    def known_gradient(
        self, loss: LossFunction, rollout: Rollout, output_grads: np.ndarray, sums: dict[str, float]
    ) -> Gradient:
        """The same as `gradient`, given what autograd would find. No extra loss is added."""
        began = perf_counter()
        if rollout.valid is not None:
            output_grads[~rollout.valid] = 0
        norms = self.engine.backward(output_grads, carried=rollout.carried, together=self._together)
        return Gradient(norms, sums, rollout, loss, perf_counter() - began)

    def apply(self, gradient: Gradient, lr: float) -> Counts:
        """Clip, update the shared weights without a lock, and copy them back. An update with a NaN is dropped."""
        began = perf_counter()
        counts = {"updates": 0.0, "clipped": 0.0, "grad_norm": 0.0, "lr": lr, "lr_uses": 1}
        scales = np.zeros(len(gradient.norms))
        valid = gradient.rollout.valid
        has_steps = np.ones(len(scales), bool) if valid is None else valid.reshape(-1, len(scales)).any(axis=0)
        for update in np.flatnonzero(has_steps).tolist():
            norm = float(gradient.norms[update])
            fault = self._fault(gradient, update, norm)
            if fault:
                counts[f"dropped_{fault}"] = counts.get(f"dropped_{fault}", 0) + 1
                continue
            scales[update] = self._max_norm / norm if norm > self._max_norm else 1
            counts["updates"] += 1
            counts["clipped"] += norm > self._max_norm
            counts["grad_norm"] += norm
        if self._whiten and scales.all():
            self._whiten_gradients(scales.item())
        self.optimizer.param_groups[0]["lr"] = lr
        self._update(gradient, scales)

        if scales[has_steps].all() and math.isfinite(sum(gradient.sums.values())):
            counts |= gradient.sums
        counts["update_seconds"] = gradient.seconds + perf_counter() - began
        return counts

    def _fault(self, gradient: Gradient, update: int, norm: float) -> str | None:
        """Say where an update met a NaN or an infinity, if it did."""
        faults = gradient.rollout.faults
        source = next(iter(faults.values()), None) if self._together else faults.get(update)
        return source or (None if norm < LARGEST_NORM else gradient.culprit)

    def _whiten_gradients(self, scale: float) -> None:
        for parameter, gradient in self.engine.matrix_gradients().items():
            if parameter not in self._whiteners:
                self._whiteners[parameter] = Whitener(inputs=len(gradient))
            self._whiteners[parameter].whiten(gradient, scale)

    def _update(self, gradient: Gradient, scales: np.ndarray) -> None:
        self.engine.apply(self.optimizer, scales)


def _only_legal(outputs: Tensor, masks: np.ndarray) -> Tensor:
    """Put a constant far below the others in each forbidden action's place. With -inf, p·log p would be NaN."""
    forbidden = torch.zeros(outputs.shape, dtype=torch.bool)
    forbidden[..., : masks.shape[-1]] = torch.from_numpy(~masks)
    lowest = outputs.detach()[..., : masks.shape[-1]].nan_to_num(neginf=0.0).amin(-1, keepdim=True)
    return torch.where(forbidden, lowest - _FORBIDDEN_GAP, outputs)
