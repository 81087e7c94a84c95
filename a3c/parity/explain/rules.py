"""The update rules that a trace can be fitted with, written for a whole history of gradients at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_SHARED = ("weight_decay", "decoupled", "schedule")
SETTINGS = {
    "SGD": ("momentum", "nesterov", "lr_in_momentum", *_SHARED),
    "RMSProp": (
        "eps_inside_root",
        "initial_square_avg",
        "centered",
        "momentum",
        "lr_in_momentum",
        "alpha",
        "eps",
        *_SHARED,
    ),
    "Adam": ("eps_before_correction", "beta1", "beta2", "eps", *_SHARED),
}
DECAYS = ("alpha", "beta1", "beta2", "momentum")


@dataclass(frozen=True)
class Rule:
    """The names are `shared_optim`'s. `rates` are the learning rate at each step, or empty if it is to be found."""

    family: str
    alpha: float = 0.99
    eps: float = 1e-8
    eps_inside_root: bool = False
    initial_square_avg: float = 0.0
    centered: bool = False
    momentum: float = 0.0
    nesterov: bool = False
    lr_in_momentum: bool = False
    beta1: float = 0.9
    beta2: float = 0.999
    eps_before_correction: bool = False
    weight_decay: float = 0.0
    decoupled: bool = False  # the decay goes straight to the weights, as in AdamW
    schedule: str = "constant"  # or "linear", or "free"
    rates: tuple[float, ...] = ()

    def numbers(self) -> list[str]:
        """The real-valued settings that are in use."""
        return [name for name in SETTINGS[self.family] if type(getattr(self, name)) is float and getattr(self, name)]

    def predict(self, *, grads: np.ndarray, weights: np.ndarray, updates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `direction` and `carried`, such that update = lr·direction + carried.

        All are [steps, elements]. `weights` are those before each step, and an update is what is taken from them.
        """
        decay = self.weight_decay * weights
        direction = self._normalise(grads if self.decoupled else grads + decay)
        carried = np.zeros_like(updates)
        if self.momentum and self.lr_in_momentum:
            carried[1:] = self.momentum * updates[:-1]
        elif self.momentum:
            buffer = _accumulate(direction, self.momentum)
            direction = direction + self.momentum * buffer if self.nesterov else buffer
        return direction + decay if self.decoupled else direction, carried

    def _normalise(self, grads: np.ndarray) -> np.ndarray:
        step = np.arange(1, len(grads) + 1)[:, None]
        if self.family == "Adam":
            mean = (1 - self.beta1) / (1 - self.beta1**step) * _accumulate(grads, self.beta1)
            correction = np.sqrt(1 - self.beta2**step)
            root = np.sqrt((1 - self.beta2) * _accumulate(grads**2, self.beta2))
            return mean * correction / (root + self.eps * (1 if self.eps_before_correction else correction))
        if self.family == "RMSProp":
            square = (1 - self.alpha) * _accumulate(grads**2, self.alpha) + self.initial_square_avg * self.alpha**step
            if self.centered:
                square = np.maximum(square - ((1 - self.alpha) * _accumulate(grads, self.alpha)) ** 2, 0)
            return grads / (np.sqrt(square + self.eps) if self.eps_inside_root else np.sqrt(square) + self.eps)
        return grads

    def call(self) -> str:
        """The optimiser that follows this rule: `shared_optim`'s where it has one, else torch's, else none."""
        options: dict[str, Any] = {"lr": self.rates[0]}
        if self.family == "Adam":
            name = "shared_optim.SharedAdam"
            options |= {"betas": (self.beta1, self.beta2), "eps": self.eps}
            options |= {"eps_before_correction": self.eps_before_correction}
        elif self.family == "RMSProp":
            name = "shared_optim.SharedRMSprop"
            options |= {"alpha": self.alpha, "eps": self.eps, "eps_inside_root": self.eps_inside_root}
            options |= self._those_set("initial_square_avg", "centered", "momentum")
            options |= {"lr_in_momentum": self.lr_in_momentum} if self.momentum and self.schedule != "constant" else {}
        else:
            name = "torch.optim.SGD"
            options |= self._those_set("momentum", "nesterov", "weight_decay")
        lacks = []
        if self.weight_decay and (self.family != "SGD" or self.decoupled):
            options.pop("weight_decay", None)
            lacks.append(f"{'decoupled ' * self.decoupled}weight decay of {self.weight_decay:g}")
        if self.family == "SGD" and self.lr_in_momentum:
            lacks.append("the learning rate inside the momentum buffer")
        if self.schedule != "constant":
            lacks.append(f"a learning rate that {self.rate_in_words()}")
        arguments = ", ".join(f"{option}={value!r}" for option, value in options.items())
        return f"{name}(parameters, {arguments})" + (f"  # and {' and '.join(lacks)}" if lacks else "")

    def rate_in_words(self) -> str:
        first, last, steps = self.rates[0], self.rates[-1], len(self.rates)
        if self.schedule == "constant":
            return f"is {first:g}"
        return f"goes {'linearly ' * (self.schedule == 'linear')}from {first:.6g} to {last:.6g} by step {steps}"

    def _those_set(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name)}


def _accumulate(values: np.ndarray, decay: float) -> np.ndarray:
    """Return s, where s[t] = decay·s[t − 1] + values[t]."""
    ages = np.subtract.outer(*[np.arange(len(values))] * 2)
    return (decay ** np.abs(ages) * (ages >= 0)) @ values
