"""Turn a rollout into lock-free updates, one for each lane or one for all together."""

import math
from time import perf_counter

import numpy as np
import torch

from a3c.algorithms import Algorithm, Rollout
from a3c.engines import Engine
from shared_optim import SharedOptimizer

_LARGEST_NORM = 1e18  # past this a gradient's square overflows float32, and would poison the statistics


class Learner:
    def __init__(
        self,
        engine: Engine,
        algorithm: Algorithm,
        optimizer: SharedOptimizer,
        max_grad_norm: float | None,
        *,
        together: bool = False,
    ) -> None:
        self._together = together
        self._engine, self._algorithm, self._optimizer = engine, algorithm, optimizer
        self._max_norm = max_grad_norm or math.inf

    def take(self, rollout: Rollout, lr: float) -> dict[str, float]:
        """Learn from the rollout that the engine has just been shown. Return what was counted."""
        began = perf_counter()
        outputs = torch.from_numpy(rollout.outputs).requires_grad_()
        loss = self._algorithm.loss(outputs, rollout)
        (output_grads,) = torch.autograd.grad(loss.total, outputs)
        norms = self._engine.backward(output_grads.numpy(), rollout.carried, together=self._together)

        tally = dict.fromkeys(("updates", "clipped", "grad_norm"), 0.0)
        scales = np.zeros(len(norms))
        for lane, norm in enumerate(norms.tolist()):
            if lane in rollout.faults or not norm < _LARGEST_NORM:  # also true of a NaN
                counter = f"dropped_{rollout.faults.get(lane, 'gradient')}"
                tally[counter] = tally.get(counter, 0) + 1
                continue
            scales[lane] = self._max_norm / norm if norm > self._max_norm else 1
            tally["updates"] += 1
            tally["clipped"] += norm > self._max_norm
            tally["grad_norm"] += norm
        self._optimizer.param_groups[0]["lr"] = lr
        self._engine.apply(self._optimizer, scales)

        if tally["updates"] == len(norms) and math.isfinite(sum(loss.sums.values())):
            tally |= loss.sums
        tally["update_seconds"] = perf_counter() - began
        return tally
