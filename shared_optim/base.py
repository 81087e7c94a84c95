"""What every shared optimiser has in common: state that is born in shared memory and stays there."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim import Optimizer

from shared_optim.flat import flat_like

Group = dict[str, Any]
State = dict[str, Tensor]
_TORCHS_OPTIONS = {"weight_decay", "amsgrad", "maximize", "momentum", "nesterov", "centered", "alpha", "betas"}
_TORCHS_OPTIONS |= {"decoupled_weight_decay"}
# How torch computes a step. Its optimisers put these into every group, also into one that they load from ours.
_TORCHS_SWITCHES = {"foreach", "fused", "capturable", "differentiable"}
_DENORMAL = 5e-324


class SharedOptimizer(Optimizer):
    """A torch optimiser that any number of processes may step at once, with no lock.

    The parameters and their statistics are shared. `param_groups`, and so the learning rate, belong to each
    process. A subclass says how to check a group's constants, what state it needs, and how to update.
    """

    # torch wraps these methods in a decorator that imports its compiler: 1.6 s and 70 MiB in every process.
    zero_grad = inspect.unwrap(Optimizer.zero_grad)
    _plain_state_dict = inspect.unwrap(Optimizer.state_dict)
    _register_group = inspect.unwrap(Optimizer.add_param_group)
    _torchs_rule: ClassVar[Group] = {}  # the options that torch lacks, at the values that make the rule torch's
    _optional: ClassVar[Group] = {}  # the options that a saved group may lack

    def _check(self, group: Group) -> None:
        raise NotImplementedError

    def _initial_state(self, parameter: Tensor, group: Group) -> State:
        raise NotImplementedError

    def _update(self, parameter: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError

    def _exported(self, state: State, group: Group) -> State:
        """Return a parameter's state in the types and units that torch's optimiser expects."""
        raise NotImplementedError

    def _imported(self, saved: State, group: Group) -> State:
        """Undo `_exported`. `saved` may also be torch's state, or a plain copy of ours."""
        return saved

    def _share_late_state(self) -> None:
        """Make the state that an option needs which was switched on after the optimiser was built."""

    def __getstate__(self) -> dict[str, Any]:
        self._share_late_state()
        return super().__getstate__()

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, and share them and their state. Call it before the workers start."""
        self._refuse_foreign_options(param_group)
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

    def state_dict(self) -> dict[str, Any]:
        """Return the state. torch's optimiser of the same name can load it too, and then applies its own rule."""
        self._share_late_state()
        saved = self._plain_state_dict()
        groups = [_without_switches(group) for group in saved["param_groups"]]
        group_of = {index: group for group in groups for index in group["params"]}
        states = {index: self._exported(state, group_of[index]) for index, state in saved["state"].items()}
        return saved | {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy saved state, which may be torch's optimiser's, into the shared tensors; or raise, and change nothing.

        torch's own method replaces the tensors, which silently ends the sharing.
        """
        self._share_late_state()
        state_dict = state_dict.copy()
        for hook in self._optimizer_load_state_dict_pre_hooks.values():
            state_dict = hook(self, state_dict) or state_dict
        saved_groups = [self._as_our_group(group) for group in state_dict["param_groups"]]
        if [len(group["params"]) for group in saved_groups] != [len(group["params"]) for group in self.param_groups]:
            raise ValueError("the saved state is for another number of parameters or groups")
        copies = []
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            for parameter, index in zip(group["params"], saved_group["params"], strict=True):
                ours = self.state[parameter]
                # torch makes a parameter's state only at its first step.
                theirs = state_dict["state"].get(index) or self._initial_state(parameter.detach(), saved_group)
                theirs = self._imported({name: torch.as_tensor(value) for name, value in theirs.items()}, saved_group)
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
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)

    def _as_our_group(self, saved: Group) -> Group:
        # A group that has been through torch's optimiser still names our options, but torch's rule made its state.
        rule = self._torchs_rule if "foreach" in saved else {}
        group = self._optional | _without_switches(saved) | rule
        # torch adds "differentiable" to the defaults of an optimiser that it unpickles.
        if missing := sorted(self.defaults.keys() - group.keys() - {"differentiable"}):
            raise ValueError(f"the saved state is not a {type(self).__name__}'s: it lacks {missing}")
        self._refuse_foreign_options(group)
        self._check(group)
        return group

    def _refuse_foreign_options(self, group: Group) -> None:
        if foreign := sorted(name for name in _TORCHS_OPTIONS - self.defaults.keys() if group.get(name)):
            raise ValueError(f"{type(self).__name__} has no option {foreign[0]}, and would ignore it")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply this process's gradients to the shared parameters."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._share_late_state()
        work = [(p, group) for group in self.param_groups for p in group["params"] if p.grad is not None]
        if not work:
            warnings.warn("step() found no gradient: call link_grads(local, shared) before it", stacklevel=3)
        with torch.no_grad(), _denormals_flushed():
            for parameter, group in work:
                grad, state = parameter.grad.to_dense(), self.state[parameter]
                if parameter.is_complex():  # its real and imaginary parts have statistics of their own, as in torch
                    parameter, grad = torch.view_as_real(parameter), torch.view_as_real(grad.resolve_conj())
                    state = {name: torch.view_as_real(t) if t.is_complex() else t for name, t in state.items()}
                self._update(parameter, grad, state, group)
        return loss


@contextlib.contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Statistics that decay without a gradient reach the denormals, on which a CPU is many times slower."""
    was_flushing = _DENORMAL * 1.0 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def _without_switches(group: Group) -> Group:
    return {name: value for name, value in group.items() if name not in _TORCHS_SWITCHES}


def _shapes(state: State) -> dict[str, list[int]]:
    return {name: list(value.shape) for name, value in state.items()}


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {expected}, not {value!r}")
