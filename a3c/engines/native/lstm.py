"""torch's LSTMCell. Its two matrices are dense layers, where the cost is; the gates between them are NumPy."""

from types import ModuleType

import numpy as np

from a3c.engines.native.layers import Dense, Tape, kernel_view, vectors, zeros
from a3c.models.network import Affine


class Lstm:
    def __init__(self, kernels: ModuleType, input_map: Affine, recurrent_map: Affine, below: Tape) -> None:
        lanes, steps, *_ = below.shape
        self._width = width = recurrent_map.weight.shape[1]
        h_before, h, h_grads = (zeros(lanes, steps, 1, 1, width) for _ in range(3))
        self.tape = Tape.all_fresh(h, h_grads)
        self.layers = Dense(kernels, input_map, below), Dense(kernels, recurrent_map, Tape.all_fresh(h_before))
        self._h_before, self._h, self._h_grads = map(vectors, (h_before, h, h_grads))
        self._recurrent_weights = kernel_view(recurrent_map.weight, width, 4 * width)
        self._c_before, self._squashed_c = zeros(2, steps, lanes, width)
        self._gates = zeros(steps, lanes, 4, width)  # input, forget, candidate, output
        # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four.
        self._slope = np.array([0.5, 0.5, 1, 0.5], np.float32)[:, None].repeat(width, axis=1)
        self._offset = 1 - self._slope

    def forward(self, state: np.ndarray, step: int) -> np.ndarray:
        self._h_before[step], self._c_before[step] = state[:, : self._width], state[:, self._width :]
        from_input, from_h = self.layers
        from_input.forward(step)
        from_h.forward(step)
        sums = (from_input.outputs[step] + from_h.outputs[step]).reshape(self._gates[step].shape)
        gates = np.add(np.tanh(sums * self._slope) * self._slope, self._offset, out=self._gates[step])
        admit, keep, candidate, show = gates.swapaxes(0, 1)
        c = keep * self._c_before[step] + admit * candidate
        self._h[step] = show * np.tanh(c, out=self._squashed_c[step])
        self._h_grads[step] = 0
        return np.concatenate([self._h[step], c], axis=1)

    def backward(self, carried: np.ndarray) -> np.ndarray:
        """Go back through time, but not through a reset. Return the squared norm of each lane's gradient."""
        steps, lanes = carried.shape
        admit, keep, candidate, show = np.moveaxis(self._gates[:steps], 2, 0)
        squashed, c_before = self._squashed_c[:steps], self._c_before[:steps]
        # How c moves with the sums of the first three gates, and h with the last one's.
        grads = np.stack(
            [
                candidate * admit * (1 - admit),
                c_before * keep * (1 - keep),
                admit * (1 - candidate * candidate),
                squashed * show * (1 - show),
            ],
            axis=2,
        )
        h_per_c = show * (1 - squashed * squashed)

        later_h = later_c = np.zeros((lanes, self._width), np.float32)
        for t in reversed(range(steps)):
            h_grad = self._h_grads[t] + later_h * carried[t, :, None]
            c_grad = h_grad * h_per_c[t] + later_c * carried[t, :, None]
            grads[t, :, :3] *= c_grad[:, None]
            grads[t, :, 3] *= h_grad
            if t:
                later_h, later_c = (self._recurrent_weights @ grads[t].reshape(lanes, -1).T).T, c_grad * keep[t]

        for layer in self.layers:
            layer.output_grads[:steps] = grads.reshape(steps, lanes, -1)
        return self.layers[0].backward(steps) + self.layers[1].backward(steps)
