"""An optimiser's step as one pass over each shared tensor, which also refreshes a private copy and moves a target."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.engines.native.loading import load_kernels
from a3c.models.model import trained_parameters
from shared_optim import SharedAdam, SharedRMSprop
from shared_optim.base import SharedOptimizer


def is_fused(optimizer: SharedOptimizer) -> bool:
    """Whether the kernels have this optimiser's rule. Any other goes through dense gradients and `step()`."""
    rule, *others = optimizer.param_groups
    if others or rule.get("weight_decay") or rule.get("maximize"):
        return False
    if type(optimizer) is SharedRMSprop:  # the Newton step of the kernels' root is NaN at zero
        return not (rule["centered"] or rule["momentum"]) and rule["eps_inside_root"] and rule["eps"] >= 1e-30
    return type(optimizer) is SharedAdam and not rule.get("amsgrad")


def can_update(optimizer: SharedOptimizer, shared: nn.Module, local: nn.Module) -> bool:
    """Whether the optimiser holds just the trained parameters, which lie in memory as their private copies do."""
    held = optimizer.param_groups[0]["params"]
    if list(map(id, held)) != list(map(id, trained_parameters(shared))):
        return False
    alike = (
        _lie_alike(own, tensor)
        for parameter, own in zip(held, trained_parameters(local), strict=True)
        for tensor in (parameter, *optimizer.state[parameter].values())
        if tensor.shape == own.shape
    )
    return all(alike)


class FusedUpdate:
    """The twin of `optimizer.step()`, then `local ← shared`, then `target ← target + tau·(shared − target)`.

    `is_fused` and `can_update` must hold. `start`, from 0 to 1, is where in each tensor the pass begins.
    """

    def __init__(
        self,
        optimizer: SharedOptimizer,
        local: nn.Module,
        target: nn.Module | None = None,
        tau: float = 0.0,
        start: float = 0.0,
    ) -> None:
        self._kernels = load_kernels()
        self._optimizer = optimizer
        self._is_adam = isinstance(optimizer, SharedAdam)
        self.parameters = trained_parameters(local)
        held = optimizer.param_groups[0]["params"]
        states = [optimizer.state[shared] for shared in held]
        targets = trained_parameters(target) if target else [None] * len(held)
        self._step_counts = [state["step"].numpy() for state in states] if self._is_adam else []
        self._arrays = [
            {
                "weights": _in_memory_order(shared),
                "squares": _in_memory_order(state["exp_avg_sq" if self._is_adam else "square_avg"]),
                "means": _in_memory_order(state["exp_avg"]) if self._is_adam else None,
                "local": _in_memory_order(own),
                "target": None if average is None else _in_memory_order(average),
                "tau": tau,
                "start": start,
            }
            for shared, state, own, average in zip(held, states, self.parameters, targets, strict=True)
        ]

    def arguments(self, indices: Sequence[int], scales: Sequence[float]) -> list[dict[str, Any]]:
        """Count a step of some parameters for each scale but 0. Return the kernels' arguments but the gradients."""
        group = self._optimizer.param_groups[0]
        if not self._is_adam:
            by_lane = np.array([scales, [group["lr"]] * len(scales), [group["eps"]] * len(scales)], np.float32)
            rule = {"by_lane": by_lane, "square_decay": group["alpha"], "mean_decay": 0.0}
            return [self._arrays[index] | rule for index in indices]
        steps = sum(scale != 0 for scale in scales)
        rules: dict[int, dict[str, Any]] = {}  # by the step count, which most parameters have in common
        arguments = []
        for index in indices:
            self._step_counts[index] += steps
            before = max(0, int(self._step_counts[index]) - steps)
            if before not in rules:
                rules[before] = _adam_rule(group, before, scales)
            arguments.append(self._arrays[index] | rules[before])
        return arguments

    def step(self, gradients: Sequence[Tensor | None], scale: float) -> None:
        """Step on `scale` times the gradients, which are in the order of the parameters. None leaves one out."""
        given = {index: gradient for index, gradient in enumerate(gradients) if gradient is not None}
        for (index, gradient), arguments in zip(given.items(), self.arguments(list(given), [scale]), strict=True):
            if gradient.stride() != self.parameters[index].stride():
                gradient = torch.empty_like(self.parameters[index]).copy_(gradient)
            self._kernels.update(grads=gradient.numpy().ravel("K")[None], **arguments)
        torch.autograd.graph.increment_version(self.parameters)  # which tells autograd that older passes are stale


def _adam_rule(group: dict[str, Any], step: int, scales: Sequence[float]) -> dict[str, Any]:
    """Fold each step's bias corrections into its rate and its epsilon. `step` steps have been made before."""
    beta1, beta2 = group["betas"]
    by_lane = np.zeros((3, len(scales)), np.float32)
    for lane, scale in enumerate(scales):
        if scale:
            step += 1
            correction = math.sqrt(1 - beta2**step)
            eps = group["eps"] if group["eps_before_correction"] else group["eps"] * correction
            by_lane[:, lane] = scale, group["lr"] * correction / (1 - beta1**step), eps
    return {"by_lane": by_lane, "square_decay": beta2, "mean_decay": beta1}


def _lie_alike(first: Tensor, second: Tensor) -> bool:
    """Whether two tensors of one shape have no gaps, and their elements in the same order."""
    axes = zip(first.shape, first.stride(), second.stride(), torch.empty_like(first).stride(), strict=True)
    return all(length == 1 or one == other == dense for length, one, other, dense in axes)


def _in_memory_order(tensor: Tensor) -> np.ndarray:
    """A flat view of a tensor that has no gaps, whatever the order of its axes."""
    return tensor.detach().as_strided((tensor.numel(),), (1,)).numpy()
