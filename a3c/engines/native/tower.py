"""One stack of native layers, from the input's tape to the head."""

from types import ModuleType

import numpy as np

from a3c.engines.native.layers import Conv, Dense, Tape
from a3c.engines.native.lstm import Lstm
from a3c.models.network import Tower


class NativeTower:
    """`layers` are in the order of the tower's `affine_maps`."""

    def __init__(self, kernels: ModuleType, tower: Tower, tape: Tape, pixel_unit: float, first_tile: float) -> None:
        maps = iter(tower.affine_maps())
        self._body: list[Conv | Dense] = []
        for conv in tower.convs:
            self._body.append(Conv(kernels, next(maps), tape, conv.stride[0], pixel_unit))  # type: ignore[index, arg-type]
            tape = self._body[-1].tape
        for _ in tower.hidden:
            self._body.append(Dense(kernels, next(maps), tape, relu=True, first_tile=first_tile))
            tape = self._body[-1].tape
        self._lstm = Lstm(kernels, next(maps), next(maps), tape) if tower.lstm else None
        self._head = Dense(kernels, next(maps), self._lstm.tape if self._lstm else tape, relu_below=not self._lstm)
        self.layers = [*self._body, *(self._lstm.layers if self._lstm else ()), self._head]

    def forward(self, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        for layer in self._body:
            layer.forward(step)
        if self._lstm:
            state = self._lstm.forward(state, step)
        self._head.forward(step)
        return self._head.outputs[step], state

    def forward_all(self, steps: int) -> np.ndarray:
        assert not self._lstm
        for layer in self.layers:
            layer.forward(0, steps)
        return self._head.outputs[:steps]

    def backward(self, output_grads: np.ndarray, carried: np.ndarray) -> np.ndarray:
        """Return the squared norm of each lane's gradient."""
        steps = len(output_grads)
        self._head.output_grads[:steps] = output_grads
        squares = self._head.backward(steps)
        if self._lstm:
            squares += self._lstm.backward(carried)
        for layer in reversed(self._body):
            squares += layer.backward(steps)
        return squares
