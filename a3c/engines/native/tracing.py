"""Turn a model into operations, by watching which of torch's functions it calls on a small batch."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from a3c.engines.native.functions import FUNCTIONS
from a3c.engines.native.operations import Graph, Operation, Shape, Unsupported
from a3c.engines.native.places import ROWS, Builder, split
from a3c.models.model import Model

# Functions that say something about a tensor, but nothing about its values.
_QUESTIONS = {"shape", "size", "dim", "ndim", "len", "numel", "dtype", "device", "is_cuda", "is_floating_point"}
# Functions that only move values about, and those that at most copy them.
_MOVES = {"reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "movedim", "moveaxis"}
_MOVES |= {"swapaxes", "t", "T", "mT", "getitem", "narrow", "select", "chunk", "split", "split_with_sizes", "unbind"}
_MOVES |= {"tensor_split", "cat", "concat", "concatenate", "hstack", "stack", "expand", "expand_as", "repeat", "flip"}
_MOVES |= {"view", "view_as", "reshape_as"}
_COPIES = {"clone", "contiguous", "float", "to", "type", "type_as", "cpu"}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def trace(model: Model) -> Graph:
    """Return the operations that compute the model, on its own parameters. Raise `Unsupported` if there are none."""
    for obstacle in _obstacles(model):
        raise Unsupported(obstacle)
    tracer = _Tracer(model)
    image = model.input_shape if len(model.input_shape) == 3 else (1, 1, torch.Size(model.input_shape).numel())
    inputs = tracer.given(Operation("input", Shape(*image)), model.input_shape)
    state = Operation("state", Shape(1, 1, model.state_size)) if model.state_size else None
    first_state = tracer.given(state, (model.state_size,)) if state else torch.zeros(ROWS, 0)

    stand_in = model.stand_in()
    vars(stand_in)["inputs"] = lambda _: inputs  # the engine does the input stage itself
    before = _changeable(stand_in)
    with torch.enable_grad(), tracer:
        try:
            outputs, next_state = stand_in(torch.zeros(inputs.shape), first_state)
        except Exception as error:
            tracer.obstacle = tracer.obstacle or f"the model raises {type(error).__name__} when it is traced"
    if tracer.obstacle:  # kept, since the model might have caught an exception
        raise Unsupported(tracer.obstacle)
    if stand_in.has_extras:
        raise Unsupported("the model returns extra outputs")
    for name, value in _changeable(stand_in).items():
        if before.get(name) != value:
            raise Unsupported(f"the model changes its {name} as it runs")

    graph = Graph(
        tracer.builder.operations, tracer.result(outputs), state, tracer.result(next_state) if state else None
    )
    graph.simplify()
    _refuse_tied(graph, model)
    if model.pixel_unit is not None:
        graph.keep_bytes(model.pixel_unit)
    return graph


def _obstacles(model: Model) -> Iterator[str]:
    """What a trace would not show."""
    for method in ("inputs", "unroll"):
        if inspect.getattr_static(model, method) is not getattr(Model, method):
            yield f"the model overrides the method {method}"
    if model.tracks_buffers:
        yield "the model keeps running statistics, as batch normalisation does"
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        yield "a hook is registered for all of torch's modules"
    for name, module in [("", model), *model.saved().named_modules()]:
        if isinstance(module, torch.jit.ScriptModule):
            yield f"{_called(name)} is TorchScript"
        if any(getattr(module, hooks) for hooks in _HOOKS):
            yield f"{_called(name)} has a hook"
    for name, parameter in model.saved().named_parameters():
        if parameter.dtype != torch.float32 or parameter.device.type != "cpu":
            yield f"{_called(name)} is {parameter.dtype} on {parameter.device}, and not float32 on the CPU"
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"{_called(name)} has a hook"
    if model.background is not None and model.background.dtype != torch.uint8:
        yield "the model's background is not made of bytes"


def _called(name: str) -> str:
    return f"the model's {name}" if name else "the model"


def _changeable(model: Model) -> dict[str, object]:
    """The numbers in a model that its `forward` might count with, and how often each buffer has been written."""
    found: dict[str, object] = {name: (id(each), each._version) for name, each in model.saved().named_buffers()}
    for prefix, module in model.saved().named_modules():
        numbers = {name: repr(value) for name, value in vars(module).items() if isinstance(value, int | float)}
        found |= {f"{prefix}.{name}".lstrip("."): value for name, value in numbers.items()}
    return found


def _refuse_tied(graph: Graph, model: Model) -> None:
    names = {id(parameter): name for name, parameter in model.saved().named_parameters()}
    seen = set()
    for tensor in (tensor for operation in graph.operations for tensor in operation.parameters()):
        if tensor.data_ptr() in seen and id(tensor) in names:
            raise Unsupported(f"{_called(names[id(tensor)])} is used twice")
        seen.add(tensor.data_ptr())


class _Traced(NamedTuple):
    tensor: Tensor  # kept, so that its id stays its own
    places: Tensor
    version: int


class _Tracer(TorchFunctionMode):
    """`obstacle` describes the first call that the kernels cannot follow."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._own = [*model.parameters(), *model.buffers()]
        self._traced: dict[int, _Traced] = {}
        self.builder = Builder(self._own)
        self.obstacle: str | None = None

    def given(self, operation: Operation, shape: tuple[int, ...]) -> Tensor:
        tensor = torch.zeros(ROWS, *shape)
        self._note(tensor, self.builder.batch_of(operation, shape))
        return tensor

    def result(self, tensor: Tensor) -> Operation:
        """An operation with a row for each step, which holds one of the model's results."""
        try:
            parts = split(self.builder.places_of(self._places(tensor)), 1)
            if parts.rows.tolist() != list(range(ROWS)):
                raise Unsupported("that do not follow its batch")
            shape = Shape(1, 1, parts.elements.size)
            source = self.builder.as_shape(parts.elements, shape)
            return source if source.kind in ("dense", "select") else self.builder.select(parts.elements, shape)
        except Unsupported as how:
            raise Unsupported(f"the model builds its results {how}") from None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = _name_of(func)
        tensors = list(_tensors_in([args, list(kwargs.values())]))
        is_ours = any(id(tensor) in self._traced or any(tensor is own for own in self._own) for tensor in tensors)
        if self.obstacle or not is_ours or name in _QUESTIONS:
            return func(*args, **kwargs)
        try:
            places = self._follow(name, func, args, kwargs)
            result = func(*args, **kwargs)
            self._note(result, places)
        except Unsupported as how:
            self.obstacle = f"the model calls {name} {how}".strip()
            raise
        return result

    def _follow(self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Return the places of a call's result."""
        if name not in FUNCTIONS and name not in _MOVES | _COPIES:
            raise Unsupported
        if not torch.is_grad_enabled():
            raise Unsupported("under no_grad, or inside an autograd.Function")
        if name in _COPIES:
            return self.builder.places_of(self._places(args[0] if args else kwargs["input"]))

        def convert(tensor: Tensor) -> Tensor:
            places = self._places(tensor)
            return self.builder.places_of(places).contiguous() if name in _MOVES else places

        args = _replaced(args, convert)
        kwargs = {key: _replaced(value, convert) for key, value in kwargs.items()}
        if name in _MOVES:
            return func(*args, **kwargs)
        try:
            inspect.signature(FUNCTIONS[name]).bind(self.builder, *args, **kwargs)
        except TypeError:
            raise Unsupported("with arguments that the kernels lack") from None
        if args and not isinstance(args[0], Tensor):
            raise Unsupported("with a number first")
        return FUNCTIONS[name](self.builder, *args, **kwargs)

    def _places(self, tensor: Tensor) -> Tensor:
        """A parameter stays as it is, since it may be a layer's weight."""
        if self.builder.owns(tensor):
            return tensor
        if id(tensor) not in self._traced:
            raise Unsupported("on a tensor that comes from neither its input nor its float32 parameters")
        if self._traced[id(tensor)].version != tensor._version:
            raise Unsupported("on a tensor that was changed in place through another view")
        return self._traced[id(tensor)].places

    def _note(self, result: Any, places: Any) -> None:
        if isinstance(result, tuple | list):
            for each, its_places in zip(result, places, strict=True):
                self._note(each, its_places)
        elif isinstance(result, Tensor) and result.dtype == torch.float32 and result.shape == places.shape:
            self._traced[id(result)] = _Traced(result, places, result._version)
        else:
            raise Unsupported("for something other than float32")


def _name_of(func: Any) -> str:
    """A function, its method, its operator and their in-place forms all have one name."""
    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    return name.strip("_")


def _tensors_in(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, tuple | list):
        for each in thing:
            yield from _tensors_in(each)


def _replaced(thing: Any, convert: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(thing, Tensor):
        return convert(thing)
    if type(thing) in (tuple, list):
        return type(thing)(_replaced(each, convert) for each in thing)
    return thing
