"""One stack of native layers, from the input's tape to the head."""

from types import ModuleType

import numpy as np
from torch import nn

from a3c.engines.native.layers import Conv, Dense
from a3c.engines.native.lstm import Lstm
from a3c.engines.native.tape import Tape
from a3c.models.network import Tower


class NativeTower:
    """The native twin of each of a tower's layers. `layers` are in the order of its `affine_maps`.

    `outputs` is a view of the head's tape as [step, lane, output].
    """

    def __init__(self, kernels: ModuleType, tower: Tower, tape: Tape, *, pixel_unit: float, first_tile: float) -> None:
        self._kernels = kernels
        self._body: list[Conv | Dense] = []
        self._lstm: Lstm | None = None
        for layer in tower.layers():
            maps = layer.affine_maps()
            if isinstance(layer.module, nn.Conv2d):
                self._body.append(Conv(kernels, maps[0], tape, stride=layer.module.stride[0], pixel_unit=pixel_unit))
                tape = self._body[-1].tape
            elif isinstance(layer.module, nn.LSTMCell):
                self._lstm = Lstm(kernels, maps[0], maps[1], tape)
                tape = self._lstm.tape
            elif layer.relu:
                self._body.append(Dense(kernels, maps[0], tape, relu=True, first_tile=first_tile))
                tape = self._body[-1].tape
            else:
                self._head = Dense(kernels, maps[0], tape, relu_below=not self._lstm)

        self.layers = [*self._body, *(self._lstm.layers if self._lstm else ()), self._head]
        self.outputs = self._head.outputs
        self._body_handles = tuple(layer.handle for layer in self._body)
        self._head_handles = (self._head.handle,)
        self._handles = self._body_handles + self._head_handles

    def forward(self, first: int, end: int) -> None:
        """Compute the steps from `first` to before `end`, as far up the tower as no state is needed."""
        self._kernels.forward(self._body_handles if self._lstm else self._handles, first, end)

    def recur(self, state: np.ndarray, step: int) -> np.ndarray:
        """Compute the rest of a recurrent tower for one step. Return the next state."""
        assert self._lstm
        state = self._lstm.forward(state, step)
        self._kernels.forward(self._head_handles, step, step + 1)
        return state

    def backward(self, output_grads: np.ndarray, carried: np.ndarray) -> np.ndarray:
        """Return the squared norm of each lane's gradient."""
        steps = len(output_grads)
        self._head.output_grads[:steps] = output_grads
        self._kernels.backward(self._head_handles, steps)
        squares = self._head.finish_backward()
        if self._lstm:
            squares += self._lstm.backward(carried)
        self._kernels.backward(self._body_handles, steps)
        for layer in reversed(self._body):
            squares += layer.finish_backward()
        return squares
