"""`SharedAdam`'s step as one pass over each shared tensor, which also refreshes a private copy and moves a target."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from a3c.engines.native.loading import load_kernels
from a3c.models.model import trained_parameters
from shared_optim import SharedAdam, SharedOptimizer


def is_plain_adam(optimizer: SharedOptimizer) -> bool:
    """Whether the kernel has this optimiser's rule."""
    if type(optimizer) is not SharedAdam or len(optimizer.param_groups) != 1:
        return False
    rule = optimizer.param_groups[0]
    return not (rule.get("weight_decay") or rule.get("amsgrad") or rule.get("maximize"))


class FusedAdam:
    """The twin of `optimizer.step()`, then `local ← shared`, then `target ← target + tau·(shared − target)`.

    The optimiser must hold all of the shared network's trained parameters, and `local` and `target` must be copies of
    that network.
    """

    def __init__(
        self, optimizer: SharedOptimizer, local: nn.Module, target: nn.Module | None = None, tau: float = 0.0
    ) -> None:
        self._kernels = load_kernels()
        self._group = optimizer.param_groups[0]
        self._tau = tau
        self._parameters: list[Tensor] = self._group["params"]
        self._local = trained_parameters(local)
        self._step_counts = [optimizer.state[parameter]["step"].numpy() for parameter in self._parameters]
        targets = trained_parameters(target) if target else [None] * len(self._parameters)
        self._arrays = [
            {
                "weights": _in_memory_order(shared),
                "means": _in_memory_order(optimizer.state[shared]["exp_avg"]),
                "squares": _in_memory_order(optimizer.state[shared]["exp_avg_sq"]),
                "local": _in_memory_order(own),
                "target": None if average is None else _in_memory_order(average),
            }
            for shared, own, average in zip(self._parameters, self._local, targets, strict=True)
        ]

    def step(self, gradients: Sequence[Tensor | None], scale: float) -> None:
        """Step on `scale` times the gradients, which are in the order of the parameters. None leaves one out."""
        group = self._group
        beta1, beta2 = group["betas"]
        for parameter, gradient, count, arrays in zip(
            self._parameters, gradients, self._step_counts, self._arrays, strict=True
        ):
            if gradient is None:
                continue
            if gradient.stride() != parameter.stride():
                gradient = torch.empty_like(parameter).copy_(gradient)
            count += 1
            step = int(count)
            correction = math.sqrt(1 - beta2**step)
            self._kernels.adam(
                grads=gradient.numpy().ravel("K"),
                scale=scale,
                rate=group["lr"] * correction / (1 - beta1**step),
                mean_gain=1 - beta1,
                square_gain=1 - beta2,
                eps=group["eps"] if group["eps_before_correction"] else group["eps"] * correction,
                tau=self._tau,
                **arrays,
            )
        torch.autograd.graph.increment_version(self._local)  # which tells autograd that older passes are stale


def _in_memory_order(tensor: Tensor) -> np.ndarray:
    """A flat view of a tensor that has no gaps, whatever the order of its axes."""
    return tensor.detach().as_strided((tensor.numel(),), (1,)).numpy()
