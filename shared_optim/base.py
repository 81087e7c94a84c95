"""What every shared optimiser has in common: state that is born in shared memory and stays there."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from shared_optim.flat import flat_like

Group = dict[str, Any]
State = dict[str, Tensor]
_TORCHS_OPTIONS = {"weight_decay", "amsgrad", "maximize", "momentum", "nesterov", "centered", "alpha", "betas"}


class SharedOptimizer(Optimizer):
    """A torch optimiser that any number of processes may step at once, with no lock.

    The parameters and their statistics are shared. `param_groups`, and so the learning rate, belong to each
    process. A subclass says how to check a group's constants, what state it needs, and how to update.
    """

    # torch wraps these methods in a decorator that imports its compiler: 1.6 s and 70 MiB in every process.
    zero_grad = inspect.unwrap(Optimizer.zero_grad)
    state_dict = inspect.unwrap(Optimizer.state_dict)
    _register_group = inspect.unwrap(Optimizer.add_param_group)

    def _check(self, group: Group) -> None:
        raise NotImplementedError

    def _initial_state(self, parameter: Tensor, group: Group) -> State:
        raise NotImplementedError

    def _update(self, parameter: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, and share them and their state. Call it before the workers start."""
        if foreign := sorted(name for name in _TORCHS_OPTIONS - self.defaults.keys() if param_group.get(name)):
            raise ValueError(f"{type(self).__name__} has no option {foreign[0]}, and would ignore it")
        self._check(self.defaults | param_group)
        self._register_group(param_group)
        group = self.param_groups[-1]
        initial = []
        for parameter in group["params"]:
            if parameter.device.type != "cpu":
                raise ValueError(f"shared parameters live on the CPU, but one is on {parameter.device}")
            parameter.share_memory_()
            initial += [(parameter, *item) for item in self._initial_state(parameter.detach(), group).items()]
        views = flat_like([value for _, _, value in initial], shared=True)
        for (parameter, name, value), view in zip(initial, views, strict=True):
            self.state[parameter][name] = view.copy_(value)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy saved state into the shared tensors, or raise and change nothing.

        torch's own method replaces the tensors, which silently ends the sharing.
        """
        saved_groups = state_dict["param_groups"]
        if [len(group["params"]) for group in saved_groups] != [len(group["params"]) for group in self.param_groups]:
            raise ValueError("the saved state is for another number of parameters or groups")
        copies = []
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            # torch adds "differentiable" to the defaults of an optimiser that it unpickles.
            if missing := sorted(self.defaults.keys() - saved_group.keys() - {"differentiable"}):
                raise ValueError(f"the saved state is not a {type(self).__name__}'s: it lacks {missing}")
            self._check(saved_group)
            for parameter, index in zip(group["params"], saved_group["params"], strict=True):
                ours, theirs = self.state[parameter], state_dict["state"].get(index, {})
                if _shapes(ours) != _shapes(theirs):
                    raise ValueError(
                        f"parameter {index} was saved with the state {_shapes(theirs)} but has {_shapes(ours)} "
                        "here: build the optimiser with the model and the options that it was saved with"
                    )
                copies += [(ours[name], theirs[name]) for name in ours]

        for target, source in copies:
            target.copy_(source)
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            group.update({key: value for key, value in saved_group.items() if key != "params"})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply this process's gradients to the shared parameters."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        work = [(p, group) for group in self.param_groups for p in group["params"] if p.grad is not None]
        if not work:
            warnings.warn("step() found no gradient: call link_grads(local, shared) before it", stacklevel=3)
        with torch.no_grad():
            for parameter, group in work:
                self._update(parameter, parameter.grad.to_dense(), self.state[parameter], group)
        return loss


def _shapes(state: State) -> dict[str, list[int]]:
    return {name: list(value.shape) for name, value in state.items()}


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {expected}, not {value!r}")
