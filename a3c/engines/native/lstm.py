"""torch's LSTMCell. Its two matrices are dense layers, where the cost is; the gates between them are NumPy."""

from types import ModuleType

import numpy as np

from a3c.engines.native.layers import Dense
from a3c.engines.native.tape import Tape, kernel_view, vectors, zeros
from a3c.models.network import Affine


class Lstm:
    """`tape` holds its output h. A state is h, then the cell c."""

    def __init__(self, kernels: ModuleType, input_map: Affine, recurrent_map: Affine, below: Tape) -> None:
        lanes, steps, *_ = below.shape
        width = recurrent_map.weight.shape[1]
        h_before = zeros(lanes, steps, 1, 1, width)
        h = zeros(lanes, steps, 1, 1, width)
        h_grads = zeros(lanes, steps, 1, 1, width)
        self.tape = Tape.all_fresh(h, h_grads)
        self.layers = (Dense(kernels, input_map, below), Dense(kernels, recurrent_map, Tape.all_fresh(h_before)))
        self._kernels = kernels
        self._handles = tuple(layer.handle for layer in self.layers)
        self._width = width
        self._recurrent_weights = kernel_view(recurrent_map.weight, width, 4 * width)

        # These are [step, lane, ...].
        self._h_before = vectors(h_before)
        self._h = vectors(h)
        self._h_grads = vectors(h_grads)
        self._c_before = zeros(steps, lanes, width)
        self._tanh_c = zeros(steps, lanes, width)
        self._gates = zeros(steps, lanes, 4, width)  # input, forget, candidate, output

        # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four.
        self._slope = np.array([0.5, 0.5, 1, 0.5], np.float32)[:, None].repeat(width, axis=1)
        self._offset = 1 - self._slope

    def forward(self, state: np.ndarray, step: int) -> np.ndarray:
        """Compute one step from the tape below, and return the next state."""
        self._h_before[step] = state[:, : self._width]
        self._c_before[step] = state[:, self._width :]
        self._kernels.forward(self._handles, step, step + 1)
        from_input, from_h = self.layers
        sums = (from_input.outputs[step] + from_h.outputs[step]).reshape(self._gates[step].shape)
        gates = np.add(np.tanh(sums * self._slope) * self._slope, self._offset, out=self._gates[step])
        input_gate, forget_gate, candidate, output_gate = gates.swapaxes(0, 1)
        c = forget_gate * self._c_before[step] + input_gate * candidate
        self._h[step] = output_gate * np.tanh(c, out=self._tanh_c[step])
        self._h_grads[step] = 0
        return np.concatenate([self._h[step], c], axis=1)

    def backward(self, carried: np.ndarray) -> np.ndarray:
        """Go back through time, but not through a reset. Return the squared norm of each lane's gradient."""
        steps, lanes = carried.shape
        input_gate, forget_gate, candidate, output_gate = np.moveaxis(self._gates[:steps], 2, 0)
        tanh_c = self._tanh_c[:steps]
        # How c moves with the sums of the first three gates, and h with the output gate's.
        grads = np.stack(
            [
                candidate * input_gate * (1 - input_gate),
                self._c_before[:steps] * forget_gate * (1 - forget_gate),
                input_gate * (1 - candidate * candidate),
                tanh_c * output_gate * (1 - output_gate),
            ],
            axis=2,
        )
        h_per_c = output_gate * (1 - tanh_c * tanh_c)

        later_h_grad = later_c_grad = np.zeros((lanes, self._width), np.float32)
        for t in reversed(range(steps)):
            h_grad = self._h_grads[t] + later_h_grad * carried[t, :, None]
            c_grad = h_grad * h_per_c[t] + later_c_grad * carried[t, :, None]
            grads[t, :, :3] *= c_grad[:, None]
            grads[t, :, 3] *= h_grad
            if t:
                later_h_grad = (self._recurrent_weights @ grads[t].reshape(lanes, -1).T).T
                later_c_grad = c_grad * forget_gate[t]

        for layer in self.layers:
            layer.output_grads[:steps] = grads.reshape(steps, lanes, -1)
        self._kernels.backward(self._handles, steps)
        from_input, from_h = self.layers
        return from_input.finish_backward() + from_h.finish_backward()
