"""RMSProp with shared statistics."""

import multiprocessing
import warnings
from math import inf
from typing import ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from shared_optim.base import Group, SharedOptimizer, State, require
from shared_optim.flat import flat_like


class SharedRMSprop(SharedOptimizer):
    """By default the rule of Mnih et al. 2016: g ← αg + (1−α)d², θ ← θ − lr·d/√(g+ε), with g starting at 0.

    Args:
        eps_inside_root: divide by √(g+ε), as TensorFlow, Keras and optax do. False gives torch's √g+ε.
        initial_square_avg: where g starts. TensorFlow 1 starts it at 1.
        centered: subtract the squared running mean of d from g, as the Lua DQN does.
        momentum: the decay of a buffer that adds up the normalised steps.
        lr_in_momentum: multiply by lr on the way into that buffer, as TensorFlow, Keras and optax do. False
            multiplies on the way out, as torch does. They differ only when lr changes.
        weight_decay: add this times the weights to the gradient, as torch does.
    """

    _torchs_rule: ClassVar[Group] = {"eps_inside_root": False, "initial_square_avg": 0.0, "lr_in_momentum": False}
    _optional: ClassVar[Group] = _torchs_rule | {"weight_decay": 0.0}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 7e-4,
        alpha: float = 0.99,
        eps: float = 0.1,
        *,
        eps_inside_root: bool = True,
        initial_square_avg: float = 0.0,
        centered: bool = False,
        momentum: float = 0.0,
        lr_in_momentum: bool = True,
        weight_decay: float = 0.0,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "eps_inside_root": eps_inside_root,
            "initial_square_avg": initial_square_avg,
            "centered": centered,
            "momentum": momentum,
            "lr_in_momentum": lr_in_momentum,
            "weight_decay": weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        for name in ("lr", "initial_square_avg", "weight_decay"):
            require(0 <= group[name] < inf, name, group[name], "0 or more")
        for name in ("alpha", "momentum"):
            require(0 <= group[name] < 1, name, group[name], "in [0, 1)")
        require(0 < group["eps"] < inf, "eps", group["eps"], "above 0")

    def _initial_state(self, parameter: Tensor, group: Group) -> State:
        first = group["initial_square_avg"]
        state = {"square_avg": torch.full_like(parameter, complex(first, first) if parameter.is_complex() else first)}
        if group["centered"]:
            state["grad_avg"] = torch.zeros_like(parameter)
        if group["momentum"]:
            state["momentum_buffer"] = torch.zeros_like(parameter)
        return state

    def _exported(self, state: State, group: Group) -> State:
        exported = {"step": torch.tensor(0.0)} | state  # torch counts steps, but never reads the count
        if group["lr_in_momentum"] and "momentum_buffer" in state:
            # torch's buffer holds no learning rate. Ours goes along, since dividing rounds and lr may be 0.
            buffer = exported["momentum_times_lr"] = state["momentum_buffer"]
            exported["momentum_buffer"] = buffer / group["lr"] if group["lr"] else torch.zeros_like(buffer)
        return exported

    def _imported(self, saved: State, group: Group) -> State:
        state = {name: value for name, value in saved.items() if name not in ("step", "momentum_times_lr")}
        if group["lr_in_momentum"] and "momentum_times_lr" in saved:
            state["momentum_buffer"] = saved["momentum_times_lr"]
        return state

    def _share_late_state(self) -> None:
        """A scheduler such as OneCycleLR switches momentum on by itself."""
        groups = [group for group in self.param_groups if group["momentum"]]
        late = [p for group in groups for p in group["params"] if "momentum_buffer" not in self.state[p]]
        for parameter, buffer in zip(late, flat_like(late, shared=True), strict=True):
            self.state[parameter]["momentum_buffer"] = buffer
        if late and multiprocessing.parent_process():
            warnings.warn(
                "momentum was switched on after this worker started, so its buffer is the worker's own: "
                "to share it, build SharedRMSprop with momentum above 0",
                stacklevel=2,
            )

    def _update(self, parameter: Tensor, grad: Tensor, state: State, group: Group) -> None:
        lr, alpha, eps = group["lr"], group["alpha"], group["eps"]
        if group.get("weight_decay"):
            grad = grad.add(parameter, alpha=group["weight_decay"])
        variance = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - alpha)
            # Rounding, or another process between the two writes, can push the difference below zero.
            variance = variance.addcmul(mean, mean, value=-1).clamp_(min=0)
        scale = variance.add(eps).sqrt_() if group["eps_inside_root"] else variance.sqrt().add_(eps)

        if group["momentum"]:
            lr_in, lr_out = (lr, 1.0) if group["lr_in_momentum"] else (1.0, lr)
            buffer = state["momentum_buffer"].mul_(group["momentum"]).addcdiv_(grad, scale, value=lr_in)
            parameter.sub_(buffer, alpha=lr_out)
        else:
            parameter.addcdiv_(grad, scale, value=-lr)
