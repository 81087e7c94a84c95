"""A network as a list of operations. kernels/network.h says what the kernels make of it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from torch import Tensor

from a3c.models.network import kernel_order, torch_order

MOST_INPUTS = 8  # as in network.h


class Unsupported(Exception):
    """The kernels cannot compute a model. The message says why, as a clause."""


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    LEAKY_RELU = 2
    ELU = 3
    TANH = 4
    SIGMOID = 5


class Stage(IntEnum):
    BY_LANE = 0
    AT_ONCE = 1
    BY_STEP = 2


class Shape(NamedTuple):
    """Of one observation's values. A vector is an image of one position."""

    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return math.prod(self)

    @property
    def positions(self) -> int:
        return self.height * self.width


class Window(NamedTuple):
    height: int = 1
    width: int = 1
    stride_y: int = 1
    stride_x: int = 1
    pad_y: int = 0  # above and to the left; the output's shape settles the other two sides
    pad_x: int = 0


@dataclass(eq=False)
class Operation:
    """`kind` is a name in kernels/all.h, and its kernels say what the constants and the table mean."""

    kind: str
    shape: Shape
    inputs: list["Operation"] = field(default_factory=list)
    window: Window = field(default_factory=Window)
    weight: Tensor | None = None
    bias: Tensor | None = None
    constants: tuple[float, float] = (0.0, 0.0)
    table: np.ndarray | None = None
    activation: Activation = Activation.IDENTITY
    slope: float = 0.0

    def parameters(self) -> list[Tensor]:
        return [tensor for tensor in (self.weight, self.bias) if tensor is not None]

    def in_kernel_order(self, tensor: Tensor, like: Tensor) -> Tensor:
        """View a tensor that is shaped `like` one of the parameters with its axes in the order of the kernel's."""
        return kernel_order(tensor) if self.is_matrix(like) else tensor

    def in_torch_order(self, tensor: Tensor, like: Tensor) -> Tensor:
        return torch_order(tensor) if self.is_matrix(like) else tensor

    def is_matrix(self, parameter: Tensor) -> bool:
        return parameter is self.weight and self.kind in ("conv", "dense")


@dataclass
class Graph:
    """The first operation holds the observations, and each of the others comes after its inputs."""

    operations: list[Operation]
    outputs: Operation
    state: Operation | None
    next_state: Operation | None

    def ends(self) -> list[Operation]:
        """Those whose tapes the engine reads or writes itself."""
        return [end for end in (self.operations[0], self.outputs, self.state, self.next_state) if end]

    def simplify(self) -> None:
        self._drop_unused()
        self._fold_activations()
        self._drop_unused()

    def _drop_unused(self) -> None:
        used = set(self.ends())
        for operation in reversed(self.operations):
            if operation in used:
                used.update(operation.inputs)
        self.operations = [operation for operation in self.operations if operation in used]

    def _fold_activations(self) -> None:
        """An activation works in place on its input's tape, if nothing else reads that."""
        readers = Counter([*self.ends(), *(below for operation in self.operations for below in operation.inputs)])
        folded: dict[Operation, Operation] = {}
        for operation in self.operations:
            if operation.kind == "affine" and operation.constants == (1, 0):
                (below,) = operation.inputs
                if readers[below] == 1 and not below.activation:
                    below.activation = operation.activation
                    below.slope = operation.slope
                    folded[operation] = below
            operation.inputs = [folded.get(below, below) for below in operation.inputs]

    def keep_bytes(self, unit: float) -> None:
        """Leave the observations as bytes if a convolution reads them, so that it can find the unchanged patches."""
        first, *others = self.operations
        if not any(operation.kind == "conv" and operation.inputs == [first] for operation in others):
            return
        first.kind = "pixels"
        first.constants = (unit, 0.0)
        floats = Operation("floats", first.shape, [first])
        for operation in others:
            if operation.kind != "conv":
                operation.inputs = [floats if below is first else below for below in operation.inputs]
        self.operations.insert(1, floats)
        self._drop_unused()

    def stages(self) -> dict[Operation, Stage]:
        own = {"dense": Stage.AT_ONCE, "state": Stage.BY_STEP}
        stages: dict[Operation, Stage] = {}
        for operation in self.operations:
            stages[operation] = max([own.get(operation.kind, Stage.BY_LANE), *(stages[i] for i in operation.inputs)])
        return stages

    def arrange_weights(self) -> None:
        """Lay the parameters out in memory as the kernels read them. Their shapes and values stay torch's."""
        for operation in self.operations:
            for tensor in operation.parameters():
                if not operation.in_kernel_order(tensor, like=tensor).is_contiguous():
                    laid_out = operation.in_kernel_order(tensor.data, like=tensor).contiguous()
                    tensor.data = operation.in_torch_order(laid_out, like=tensor)
