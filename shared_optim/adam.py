"""Adam with shared moments."""

from math import inf, sqrt
from typing import ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from shared_optim.base import Group, SharedOptimizer, State, require


class SharedAdam(SharedOptimizer):
    """Adam (Kingma and Ba 2015) whose moments and step count are shared. By default it is torch's and optax's.

    Args:
        eps_before_correction: add ε to √v before the bias correction, as TensorFlow and Keras do. That equals
            torch's rule with ε/√(1−β₂ᵗ).
        weight_decay: add this times the weights to the gradient, as torch's Adam does.
        amsgrad: divide by the largest v so far (Reddi et al. 2018).
    """

    _torchs_rule: ClassVar[Group] = {"eps_before_correction": False}
    _optional: ClassVar[Group] = _torchs_rule | {"weight_decay": 0.0, "amsgrad": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        eps_before_correction: bool = False,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "eps_before_correction": eps_before_correction}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "amsgrad": amsgrad})

    def _check(self, group: Group) -> None:
        betas = group["betas"]
        for name in ("lr", "weight_decay"):
            require(0 <= group[name] < inf, name, group[name], "0 or more")
        require(len(betas) == 2 and all(0 <= beta < 1 for beta in betas), "betas", betas, "two numbers in [0, 1)")
        require(0 < group["eps"] < inf, "eps", group["eps"], "above 0")

    def _initial_state(self, parameter: Tensor, group: Group) -> State:
        state = {
            "step": torch.zeros((), dtype=torch.int64),  # a float32 count would stop at 2**24
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }
        if group["amsgrad"]:
            state["max_exp_avg_sq"] = torch.zeros_like(parameter)
        return state

    def _exported(self, state: State, group: Group) -> State:
        step = state["step"]
        return state | {"step": step.float() if step < 2**24 else step.double()}  # torch's foreach takes no integer

    def _update(self, parameter: Tensor, grad: Tensor, state: State, group: Group) -> None:
        beta1, beta2 = group["betas"]
        if group.get("weight_decay"):
            grad = grad.add(parameter, alpha=group["weight_decay"])
        step = int(state["step"].add_(1))
        mean = state["exp_avg"].lerp_(grad, 1 - beta1)
        square = state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        if group.get("amsgrad"):
            square = torch.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])

        correction = sqrt(1 - beta2**step)
        eps = group["eps"] if group["eps_before_correction"] else group["eps"] * correction
        parameter.addcdiv_(mean, square.sqrt().add_(eps), value=-group["lr"] * correction / (1 - beta1**step))
