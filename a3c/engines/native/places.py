"""Build operations from where values come from.

Beside each of the model's tensors the tracer keeps one of the same shape, whose integers are places: each names an
operation, an element of its output and a row of the batch. A function that only moves values, such as a view, a
permutation, a slice or a concatenation, is simply run on the places too. Only a function that computes looks at them.
If they are an operation's whole output, in an order that the kernel reads, nothing is moved at all.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.operations import MOST_INPUTS, Operation, Shape, Unsupported

ROWS = 2  # in the batch that is traced
_EVERY_ROW = 3  # stands for the row of a value that is the same in all, such as a parameter's
_ROW_BITS, _ELEMENT_BITS = 2, 32


class Split(NamedTuple):
    """Places, taken apart at an axis: the batch's row for each index before it, and the elements for those after."""

    rows: np.ndarray
    elements: np.ndarray

    def places(self, elements: np.ndarray) -> Tensor:
        """Put other elements behind the same rows."""
        return torch.from_numpy(np.asarray(np.add.outer(self.rows, elements << _ROW_BITS)))


def split(places: Tensor, axis: int | None = None) -> Split:
    """With no axis, split after that of the batch."""
    array = places.numpy()
    rows = array & _EVERY_ROW
    if axis is None:
        leading = ROWS if (rows != _EVERY_ROW).any() else 1
        axis = next((k for k in range(array.ndim + 1) if math.prod(array.shape[:k]) == leading), 0)
    rows = rows.reshape(math.prod(array.shape[:axis]), -1)
    elements = array.reshape(rows.shape) >> _ROW_BITS
    own = rows.min(axis=1, keepdims=True)
    if (elements != elements[0]).any() or ((rows != own) & (rows != _EVERY_ROW)).any():
        raise Unsupported("along other axes than one observation's")
    return Split(own.reshape(array.shape[:axis]), elements[0].reshape(array.shape[axis:]))


class Builder:
    """The operations so far. `own` are the model's parameters and buffers."""

    def __init__(self, own: Iterable[Tensor]) -> None:
        self.operations: list[Operation] = []
        self._own = {id(tensor) for tensor in own}
        self._parameter_places: dict[int, Tensor] = {}

    def owns(self, tensor: Tensor) -> bool:
        return id(tensor) in self._own and tensor.dtype == torch.float32

    def add(self, operation: Operation) -> np.ndarray:
        """Return its elements, as [height, width, channels]."""
        if not all(map(self.owns, operation.parameters())):
            raise Unsupported("with weights that are computed, and not parameters")
        self.operations.append(operation)
        return self.elements_of(operation)

    def elements_of(self, operation: Operation) -> np.ndarray:
        first = self.operations.index(operation) << _ELEMENT_BITS
        return np.arange(first, first + operation.shape.size).reshape(operation.shape)

    def batch_of(self, operation: Operation, shape: tuple[int, ...]) -> Tensor:
        """Add an operation whose values the engine gives, and return the places of a batch of them."""
        elements = self.add(operation).reshape(shape)
        return Split(np.arange(ROWS), elements).places(elements)

    def places_of(self, tensor: Tensor) -> Tensor:
        """Places stay as they are. A parameter that is used as a value becomes an operation."""
        if not self.owns(tensor):
            return tensor
        if id(tensor) not in self._parameter_places:
            elements = self.add(Operation("parameter", Shape(1, 1, tensor.numel()), weight=tensor)).reshape(
                tensor.shape
            )
            self._parameter_places[id(tensor)] = Split(np.array(_EVERY_ROW), elements).places(elements)
        return self._parameter_places[id(tensor)]

    def source_of(self, elements: np.ndarray) -> Operation:
        """The operation of the first element."""
        return self.operations[elements.flat[0] >> _ELEMENT_BITS]

    def as_shape(self, elements: np.ndarray, shape: Shape) -> Operation:
        """Return an operation of this shape whose output is these elements, in this order."""
        source = self.source_of(elements)
        if source.shape == shape and np.array_equal(elements.ravel(), self.elements_of(source).ravel()):
            return source
        return self.select(elements, shape)

    def select(self, elements: np.ndarray, shape: Shape) -> Operation:
        elements = elements.ravel()
        used, inputs = np.unique(elements >> _ELEMENT_BITS, return_inverse=True)
        if len(used) > MOST_INPUTS:
            raise Unsupported(f"on parts of more than {MOST_INPUTS} tensors")
        sources = [self.operations[index] for index in used]
        channel_counts = np.array([source.shape.channels for source in sources])[inputs]
        positions, channels = np.divmod(elements & (2**_ELEMENT_BITS - 1), channel_counts)
        starts = np.flatnonzero((np.diff(elements, prepend=-2) != 1) | (channels == 0))
        lengths = np.diff(starts, append=len(elements))
        pieces = np.stack([inputs[starts], positions[starts], channels[starts], lengths], axis=1)
        self.add(Operation("select", shape, sources, table=pieces.astype(np.int32).ravel()))
        return self.operations[-1]

    def elementwise(self, operation: Operation, *inputs: Tensor) -> Tensor:
        """Add an operation on each element by itself, giving it its inputs and its shape. Return its places."""
        places = torch.broadcast_tensors(*map(self.places_of, inputs))
        # All are split where the one with the batch is, since a parameter has no batch of its own.
        axis = max(split(each).rows.ndim for each in places)
        parts = [split(each, axis) for each in places]
        rows = np.min([part.rows for part in parts], axis=0)
        if any(((part.rows != rows) & (part.rows != _EVERY_ROW)).any() for part in parts):
            raise Unsupported("on different observations")

        sources = [self.source_of(part.elements) for part in parts]
        orders = [part.elements - self.elements_of(source).flat[0] for part, source in zip(parts, sources, strict=True)]
        order, shape = orders[0], sources[0].shape
        is_whole = np.array_equal(np.sort(order, axis=None), np.arange(shape.size))
        if not (is_whole and all(s.shape == shape for s in sources) and all(np.array_equal(o, order) for o in orders)):
            shape = Shape(1, 1, order.size)
            order = np.arange(order.size).reshape(order.shape)
            sources = [self.as_shape(part.elements, shape) for part in parts]
        elements = self.add(replace(operation, shape=shape, inputs=sources))
        return Split(rows, order).places(elements.ravel()[order])
