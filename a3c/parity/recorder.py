"""Trace any torch model and optimiser through their hooks."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from a3c.parity.trace import File, Key, TraceWriter


class Recorder:
    """Writes a step of the trace for each `optimizer.step()`.

        with Recorder("ours.npz", model, optimizer) as trace:
            for batch in batches:
                loss = ...
                trace.add("loss", "total", loss)
                optimizer.zero_grad(); loss.backward(); optimizer.step()

    Args:
        model: or several, by name. Every parameter is recorded, with its gradient as the optimiser gets it.
        optimizer: or several, and then the last one ends the step.
        steps: stop after this many.
        watch: the modules, by name, whose inputs and outputs are recorded; by default the model. Calls under
            `no_grad`, such as those for acting, are left out.
    """

    def __init__(
        self,
        file: File,
        model: nn.Module | Mapping[str, nn.Module],
        optimizer: Optimizer | Iterable[Optimizer],
        *,
        steps: int | None = None,
        watch: Mapping[str, nn.Module] | None = None,
    ) -> None:
        models = dict(model.items()) if isinstance(model, Mapping | nn.ModuleDict) else {"": model}
        self._optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
        self._names: dict[Tensor, str] = {}
        for prefix, module in models.items():
            for name, parameter in module.named_parameters(prefix):
                self._names.setdefault(parameter, name)
        if not self._optimizers or any(p not in self._names for each in self._optimizers for p in _parameters(each)):
            raise ValueError(
                "the optimiser must update only parameters of the model: pass every module that it updates"
            )
        if any(isinstance(parameter, nn.UninitializedParameter) for parameter in self._names):
            raise ValueError("the model has lazy layers without weights yet: call it once before recording")
        if steps is not None and steps < 1:
            raise ValueError(f"steps must be 1 or more, not {steps}")

        self._writer: TraceWriter | None = TraceWriter(file)
        self._step, self._last_step = 0, steps
        self._pending: dict[tuple[str, str], np.ndarray] = {}
        self._added_by_hand = False
        self._hooks: list[RemovableHandle] = []
        for prefix, module in (models if watch is None else watch).items():
            self._watch(prefix, module)
        for each in self._optimizers:
            self._hooks += [
                each.register_step_pre_hook(self._before_step),
                each.register_step_post_hook(self._after_step),
            ]
        self._end_step()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._added_by_hand &= error_type is None  # the exception says enough
        self.close()

    def add(self, kind: str, name: str, value: Any) -> None:
        """Put a tensor, an array or a number in the step that the next `optimizer.step()` ends."""
        Key.parse(f"{self._step}/{kind}/{name}")
        self._keep(kind, name, value)
        self._added_by_hand = self._writer is not None

    def close(self) -> None:
        """Finish the file and remove the hooks. A step with no update is left out."""
        for hook in self._hooks:
            hook.remove()
        if self._writer:
            self._writer.close()
        if self._added_by_hand:
            warnings.warn("values added after the last optimizer.step() are not in the trace", stacklevel=2)
        self._writer, self._pending, self._added_by_hand = None, {}, False

    def _keep(self, kind: str, name: str, value: Any) -> None:
        if not self._writer:
            return
        repeat, free = 1, name
        while (kind, free) in self._pending:
            free = f"{name}#{(repeat := repeat + 1)}"
        self._pending[kind, free] = _to_array(value)

    def _watch(self, prefix: str, module: nn.Module) -> None:
        # A deep copy of the module, such as a target network, takes these hooks along, and must not be recorded.
        def on_call(called: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if called is module and torch.is_grad_enabled():
                for name, tensor in _tensors(prefix, _name_arguments(module, args, kwargs)):
                    self._keep("input", name, tensor)

        def on_return(called: nn.Module, args: tuple[Any, ...], result: Any) -> None:
            if called is module and torch.is_grad_enabled():
                for name, tensor in _tensors(prefix or "output", result):
                    self._keep("output", name, tensor)

        self._hooks.append(module.register_forward_pre_hook(on_call, with_kwargs=True))
        self._hooks.append(module.register_forward_hook(on_return))

    def _before_step(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not _has_closure(args, kwargs):  # which would make the gradients during the step
            self._keep_gradients(optimizer)

    def _after_step(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if _has_closure(args, kwargs):
            self._keep_gradients(optimizer)
        if optimizer is self._optimizers[-1]:
            self._end_step()

    def _keep_gradients(self, optimizer: Optimizer) -> None:
        for parameter in _parameters(optimizer):
            if parameter.grad is not None:
                self._keep("grad", self._names[parameter], parameter.grad)

    def _end_step(self) -> None:
        if not self._writer:
            return
        for (kind, name), array in self._pending.items():
            self._writer.add(self._step, kind, name, array)
        for parameter, name in self._names.items():
            self._writer.add(self._step, "weight", name, _to_array(parameter))
        self._pending, self._added_by_hand = {}, False
        if self._step == self._last_step:
            # torch is going through the optimiser's hooks just now, so they must stay until `close`.
            self._writer.close()
            self._writer = None
        self._step += 1


def _to_array(value: Any) -> np.ndarray:
    """A copy, which later changes in place cannot reach."""
    if not isinstance(value, Tensor):
        return np.array(value)
    value = value.detach().to_dense().cpu()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy()


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _name_arguments(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # a compiled forward has no signature, and a wrong call is torch's to report
        return {str(place): value for place, value in enumerate(args)} | kwargs


def _has_closure(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    return any(map(callable, (*args, *kwargs.values())))


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a nest of tuples, lists and dicts, with their paths."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping | tuple | list):
        labels = value.keys() if isinstance(value, Mapping) else getattr(value, "_fields", range(len(value)))
        for label, part in zip(labels, value.values() if isinstance(value, Mapping) else value, strict=True):
            yield from _tensors(f"{name}.{label}" if name else str(label), part)
