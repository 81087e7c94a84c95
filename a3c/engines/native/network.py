"""Operations that are bound to the kernels, with their tapes and their gradients."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.operations import Graph, Operation, Stage

ALIGNMENT = 64
# A dense layer with this many weights never builds each lane's gradient. It would take longer to write than to use.
OUTER_WEIGHTS = 2**14


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. Pages that are never touched cost nothing."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT - 1, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


class Trained(NamedTuple):
    """A parameter that the backward pass reaches."""

    operation: Operation
    index_in_network: int
    grads: np.ndarray  # [lanes, size] in the kernel's order; the lanes' sum goes in the first row
    is_outer: bool  # then `grads` has only that row, and each lane's gradient exists only as the tapes


class BoundNetwork:
    """A graph on the kernels, for passes of up to `steps` steps in up to `lanes` lanes.

    `handle` is what the kernels know it by. The tapes that the engine reads and writes are views as [step, lane, ...].
    """

    def __init__(self, kernels: ModuleType, graph: Graph, *, lanes: int, steps: int) -> None:
        self.kernels = kernels
        self.trained: dict[Tensor, Trained] = {}
        self._lanes = lanes
        self._steps = steps
        self._values = {end: zeros(lanes, steps, *end.shape) for end in graph.ends() if end.kind != "pixels"}

        graph.arrange_weights()
        stages = graph.stages()
        kept = grad_lanes(graph, lanes)
        handles: dict[Operation, Any] = {}
        for index, operation in enumerate(graph.operations):
            inputs = tuple(handles[below] for below in operation.inputs)
            handles[operation] = self._bind(operation, index, inputs, stages[operation], kept[operation])
        ends = {"outputs": graph.outputs, "state": graph.state, "next_state": graph.next_state}
        indices = {name: end and graph.operations.index(end) for name, end in ends.items()}
        self.handle = kernels.network(operations=tuple(handles.values()), **indices)

        self.takes_bytes = graph.operations[0].kind == "pixels"
        self.inputs = self._by_step(None if self.takes_bytes else graph.operations[0])
        self.outputs = self._by_step(graph.outputs)
        self.states = self._by_step(graph.state)
        self.next_states = self._by_step(graph.next_state)

    def _by_step(self, end: Operation | None) -> np.ndarray:
        if end is None:
            return np.zeros((self._steps, self._lanes, 0), np.float32)
        return self._values[end].reshape(self._lanes, self._steps, -1).swapaxes(0, 1)

    def _bind(self, operation: Operation, index: int, inputs: tuple[Any, ...], stage: Stage, kept_lanes: int) -> Any:
        arrays: dict[str, np.ndarray | None] = dict.fromkeys(["weight", "weight_grads", "bias", "bias_grads"])
        for name, tensor in {"weight": operation.weight, "bias": operation.bias}.items():
            if tensor is None:
                continue
            arrays[name] = operation.in_kernel_order(tensor.detach(), like=tensor).view(-1).numpy()
            if tensor.requires_grad:
                outer = is_outer(operation) and name == "weight"
                arrays[f"{name}_grads"] = grads = zeros(1 if outer else self._lanes, tensor.numel())
                self.trained[tensor] = Trained(operation, index, grads, outer)
        return self.kernels.operation(
            kind=operation.kind,
            inputs=inputs,
            stage=stage,
            lanes=self._lanes,
            steps=self._steps,
            **operation.shape._asdict(),
            values=self._values.get(operation),
            grad_lanes=kept_lanes,
            activation=operation.activation,
            slope=operation.slope,
            window=np.array(operation.window, np.int32),
            constants=np.array(operation.constants, np.float32),
            table=operation.table,
            is_outer=is_outer(operation),
            **arrays,
        )

    def gradient(self, parameter: Tensor, lane: int, *, steps: int, together: bool) -> Tensor | None:
        """A copy of what the last backward pass found, in the parameter's shape."""
        if parameter not in self.trained:
            return None
        operation, index, grads, is_outer = self.trained[parameter]
        if is_outer and not together:
            self.kernels.outer_gradient(network=self.handle, index=index, steps=steps, lane=lane)
        flat = torch.tensor(grads[0 if is_outer else lane])
        shape = operation.in_kernel_order(parameter, like=parameter).shape
        return operation.in_torch_order(flat.view(shape), like=parameter)


def is_outer(operation: Operation) -> bool:
    return operation.kind == "dense" and operation.inputs[0].shape.size * operation.shape.size >= OUTER_WEIGHTS


def grad_lanes(graph: Graph, lanes: int) -> dict[Operation, int]:
    """For how many lanes each tape keeps gradients: none, all, or one at a time."""
    stages = graph.stages()
    later = [operation for operation in graph.operations if stages[operation] > Stage.BY_LANE]
    of_all_lanes = {*graph.ends(), *later, *(below for operation in later for below in operation.inputs)}
    counts: dict[Operation, int] = {}
    for operation in graph.operations:
        is_trained = any(tensor.requires_grad for tensor in operation.parameters())
        wanted = is_trained or operation is graph.state or any(counts[below] for below in operation.inputs)
        counts[operation] = (lanes if operation in of_all_lanes else 1) if wanted else 0
    return counts
