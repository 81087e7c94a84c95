"""An MLP or `Critics` on the kernels, as one node of autograd's graph, so that the loss around it stays plain torch."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.loading import load_kernels
from a3c.engines.native.network import zeros
from a3c.engines.native.operations import Activation, Operation, Unsupported
from a3c.engines.native.tracing import trace
from a3c.models.critics import Critics
from a3c.models.model import Model


def on_kernels(model: Model) -> Any:
    """Return what is called like the model, and computes the same from its weights; or itself, if there is none."""
    if type(model) is Critics:
        return NativeCritics(model)
    layers = _perceptron_layers(model)
    return NativeMLP(layers) if layers else model


def _perceptron_layers(model: Model) -> list[Operation]:
    """The model's dense layers, if it is nothing but those with ReLUs between them."""
    if len(getattr(model, "input_shape", ())) != 1 or model.pixel_unit is not None:
        return []
    try:
        operations = trace(model).operations
    except Unsupported:
        return []
    for below, layer in itertools.pairwise(operations):
        activation = Activation.IDENTITY if layer is operations[-1] else Activation.RELU
        if (layer.kind, layer.inputs, layer.activation) != ("dense", [below], activation):
            return []
        if layer.weight is None or layer.bias is None or not layer.weight.t().is_contiguous():
            return []
    return operations[1:]


class NativeMLP:
    def __init__(self, layers: Sequence[Operation]) -> None:
        weights, biases = zip(*(layer.parameters() for layer in layers), strict=True)
        self._perceptrons = _Perceptrons(weights, biases, count=1)

    def __call__(self, observations: Tensor) -> tuple[Tensor, None]:
        return self._perceptrons(observations, frozen=False)[0], None


class NativeCritics:
    def __init__(self, critics: Critics) -> None:
        self._perceptrons = _Perceptrons(list(critics.weights), list(critics.biases), critics.count)

    def outputs(self, observations: Tensor, actions: Tensor, *, frozen: bool = False) -> Tensor:
        return self._perceptrons(torch.cat([observations, actions], dim=1), frozen=frozen)


class _Tape(NamedTuple):
    """One pass's memory. It is reused, since fresh pages would cost more than the arithmetic."""

    hidden: list[np.ndarray]  # [count, N, width], for each layer but the last
    hidden_grads: list[np.ndarray]  # [N, width], which the perceptrons use in turn
    parameter_grads: list[Tensor]
    grad_arrays: list[np.ndarray]  # those again, as the kernels take them


class _Perceptrons:
    """Maps inputs [N, features] to outputs [count, N, outputs]. Weights lie in memory as [count, inputs, outputs]."""

    def __init__(self, weights: Sequence[Tensor], biases: Sequence[Tensor], count: int) -> None:
        self._kernels = load_kernels()
        self._count = count
        self._depth = len(weights)
        self.parameters = [*weights, *biases]
        self._arrays = self._as_arrays(self.parameters)
        self._spare_tapes: defaultdict[int, list[_Tape]] = defaultdict(list)  # by their rows

    def __call__(self, inputs: Tensor, *, frozen: bool) -> Tensor:
        if torch.is_grad_enabled():
            return _Node.apply(self, inputs, *(() if frozen else self.parameters))
        outputs, tape = self.forward(inputs)
        self._spare_tapes[len(inputs)].append(tape)
        return outputs

    def forward(self, inputs: Tensor) -> tuple[Tensor, _Tape]:
        spare = self._spare_tapes[len(inputs)]
        tape = spare.pop() if spare else self._new_tape(len(inputs))
        weights, biases = self._arrays[: self._depth], self._arrays[self._depth :]
        outputs = np.empty((self._count, len(inputs), biases[-1].shape[1]), np.float32)
        first = _as_array(inputs)
        for member in range(self._count):
            below = first
            for weight, bias, above in zip(weights, biases, (*tape.hidden, outputs), strict=True):
                self._kernels.batch_forward(
                    inputs=below,
                    weights=weight[member],
                    bias=bias[member],
                    outputs=above[member],
                    relu=above is not outputs,
                )
                below = above[member]
        return torch.from_numpy(outputs), tape

    def backward(
        self, tape: _Tape, inputs: Tensor, output_grads: Tensor, *, of_inputs: bool, of_parameters: bool
    ) -> Tensor | None:
        """Return the inputs' gradient. The parameters' are left on the tape, until another pass has used it."""
        first, last_grads = _as_array(inputs), _as_array(output_grads)
        input_grads = np.empty((self._count, *first.shape), np.float32)
        for member in range(self._count):
            grads_above = last_grads[member]
            for layer in reversed(range(self._depth)):
                grads_below = tape.hidden_grads[layer - 1] if layer else input_grads[member]
                self._kernels.batch_backward(
                    inputs=tape.hidden[layer - 1][member] if layer else first,
                    weights=self._arrays[layer][member],
                    output_grads=grads_above,
                    weight_grads=tape.grad_arrays[layer][member] if of_parameters else None,
                    bias_grads=tape.grad_arrays[self._depth + layer][member] if of_parameters else None,
                    input_grads=grads_below if layer or of_inputs else None,
                    relu_below=layer > 0,
                )
                grads_above = grads_below
        self._spare_tapes[len(inputs)].append(tape)
        return torch.from_numpy(input_grads.sum(axis=0)) if of_inputs else None

    def _new_tape(self, rows: int) -> _Tape:
        widths = [bias.shape[1] for bias in self._arrays[self._depth : -1]]
        grads = [torch.empty_like(parameter) for parameter in self.parameters]
        return _Tape(
            hidden=[zeros(self._count, rows, width) for width in widths],
            hidden_grads=[zeros(rows, width) for width in widths],
            parameter_grads=grads,
            grad_arrays=self._as_arrays(grads),
        )

    def _as_arrays(self, parameters: Sequence[Tensor]) -> list[np.ndarray]:
        """View weights as [count, inputs, outputs], and then biases as [count, outputs]."""
        weights = [w if w.dim() == 3 else w.t()[None] for w in parameters[: self._depth]]
        biases = [bias.view(self._count, -1) for bias in parameters[self._depth :]]
        return [tensor.detach().numpy() for tensor in (*weights, *biases)]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, perceptrons: _Perceptrons, inputs: Tensor, *parameters: Tensor) -> Tensor:
        outputs, ctx.tape = perceptrons.forward(inputs)
        ctx.perceptrons = perceptrons
        ctx.save_for_backward(inputs, *perceptrons.parameters)  # so that torch refuses a pass from before a step
        return outputs

    @staticmethod
    def backward(ctx: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, *_ = ctx.saved_tensors
        tape, ctx.tape = ctx.tape, None
        if tape is None or torch.is_grad_enabled():
            raise RuntimeError("the kernels differentiate a pass only once, and to the first order: use --engine torch")
        _, of_inputs, *of_parameters = ctx.needs_input_grad
        input_grads = ctx.perceptrons.backward(
            tape, inputs, output_grads, of_inputs=of_inputs, of_parameters=bool(of_parameters)
        )
        return None, input_grads, *(tape.parameter_grads if of_parameters else ())


def _as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().numpy())
