"""The functions of torch that the kernels can compute, by name.

Each takes the builder and then torch's own arguments, with places in the place of traced tensors, and returns the
places of torch's result. Modules need no entry, since they call these.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.operations import Activation, Operation, Shape, Unsupported, Window
from a3c.engines.native.places import Builder, split

Sides = int | Sequence[int]
_UNSHAPED = Shape(0, 0, 0)  # `elementwise` settles it
_FEWEST_CHANNELS = 8  # of an image that a dense layer takes position by position


def conv2d(
    builder: Builder,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sides = 1,
    padding: Sides | str = 0,
    dilation: Sides = 1,
    groups: int = 1,
) -> Tensor:
    _require(dilation=_pair(dilation) == (1, 1), groups=groups == 1)
    outputs, size = len(weight), _pair(weight.shape[2:])
    if isinstance(padding, str):
        both_sides = [side - 1 if padding == "same" else 0 for side in size]
    else:
        both_sides = [2 * side for side in _pair(padding)]
    window = Window(*size, *_pair(stride), both_sides[0] // 2, both_sides[1] // 2)
    height, width = (
        (side + total - kernel) // step + 1
        for side, total, kernel, step in zip(input.shape[-2:], both_sides, size, _pair(stride), strict=True)
    )
    operation = Operation("conv", Shape(height, width, outputs), window=window, weight=weight, bias=bias)
    return _over_image(builder, operation, input)


def max_pool2d(
    builder: Builder,
    input: Tensor,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Sides = 0,
    dilation: Sides = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    _require(dilation=_pair(dilation) == (1, 1), return_indices=not return_indices)
    size, stride, padding = _pair(kernel_size), _pair(stride or kernel_size), _pair(padding)
    pooled = torch.max_pool2d(torch.zeros(1, *input.shape[-2:]), size, stride, padding, ceil_mode=ceil_mode)
    shape = Shape(pooled.shape[1], pooled.shape[2], input.shape[-3])
    return _over_image(builder, Operation("max_pool", shape, window=Window(*size, *stride, *padding)), input)


def _over_image(builder: Builder, operation: Operation, image: Tensor) -> Tensor:
    parts = split(builder.places_of(image), image.dim() - 3)
    elements = parts.elements.transpose(1, 2, 0)
    operation.inputs = [builder.as_shape(elements, Shape(*elements.shape))]
    return parts.places(builder.add(operation).transpose(2, 0, 1))


def linear(builder: Builder, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.dim() != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise Unsupported("with a weight or a bias that is broadcast")
    parts = split(builder.places_of(input), input.dim() - 1)
    source = builder.source_of(parts.elements)
    image = builder.elements_of(source)
    by_position = np.array_equal(parts.elements, image.ravel())
    by_channel = np.array_equal(parts.elements, image.transpose(2, 0, 1).ravel())
    if not (by_position or by_channel) or source.shape.channels < _FEWEST_CHANNELS:
        source = builder.as_shape(parts.elements, Shape(1, 1, parts.elements.size))
    constants = (float(by_channel), 0.0)
    operation = Operation("dense", Shape(1, 1, len(weight)), [source], weight=weight, bias=bias, constants=constants)
    return parts.places(builder.add(operation).ravel())


def layer_norm(
    builder: Builder,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    parts = split(builder.places_of(input))
    if parts.elements.ndim < len(normalized_shape):
        raise Unsupported("across the batch")
    groups = parts.elements.reshape(-1, np.prod(normalized_shape))
    shape = builder.source_of(groups).shape
    if (shape.positions, shape.channels) != groups.shape:
        shape = Shape(1, *groups.shape)
    inputs = [builder.as_shape(groups, shape)]
    operation = Operation("layer_norm", shape, inputs, weight=weight, bias=bias, constants=(eps, 0.0))
    return parts.places(builder.add(operation).reshape(parts.elements.shape))


def activate(builder: Builder, input: Tensor, activation: Activation, slope: float = 0.0) -> Tensor:
    if slope < 0:  # the output would no longer tell which side of zero the input was on
        raise Unsupported("with a negative slope")
    return builder.elementwise(
        Operation("affine", _UNSHAPED, constants=(1, 0), activation=activation, slope=slope), input
    )


def relu(builder: Builder, input: Tensor, inplace: bool = False) -> Tensor:
    return activate(builder, input, Activation.RELU)


def leaky_relu(builder: Builder, input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return activate(builder, input, Activation.LEAKY_RELU, negative_slope)


def elu(builder: Builder, input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return activate(builder, input, Activation.ELU, alpha)


tanh = partial(activate, activation=Activation.TANH)
sigmoid = partial(activate, activation=Activation.SIGMOID)


def add(builder: Builder, input: Tensor, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    if isinstance(other, Tensor):
        return builder.elementwise(Operation("sum", _UNSHAPED, constants=(1, alpha)), input, other)
    return builder.elementwise(Operation("affine", _UNSHAPED, constants=(1, alpha * other)), input)


def sub(builder: Builder, input: Tensor, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    return add(builder, input, other, alpha=-alpha)


def rsub(builder: Builder, input: Tensor, other: Tensor | float) -> Tensor:
    return add(builder, mul(builder, input, -1), other)


def mul(builder: Builder, input: Tensor, other: Tensor | float) -> Tensor:
    if isinstance(other, Tensor):
        return builder.elementwise(Operation("product", _UNSHAPED), input, other)
    return builder.elementwise(Operation("affine", _UNSHAPED, constants=(other, 0)), input)


def div(builder: Builder, input: Tensor, other: Tensor | float) -> Tensor:
    if isinstance(other, Tensor) or not other:
        raise Unsupported("with a divisor that is a tensor, or zero")
    return mul(builder, input, 1 / other)


def lstm_cell(
    builder: Builder,
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    h, c = hx
    sums = add(builder, linear(builder, input, w_ih, b_ih), linear(builder, h, w_hh, b_hh))
    input_gate, forget_gate, candidate, output_gate = sums.chunk(4, dim=-1)
    kept = mul(builder, sigmoid(builder, forget_gate), c)
    c = add(builder, kept, mul(builder, sigmoid(builder, input_gate), tanh(builder, candidate)))
    return mul(builder, sigmoid(builder, output_gate), tanh(builder, c)), c


def gru_cell(
    builder: Builder,
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    from_input = linear(builder, input, w_ih, b_ih).chunk(3, dim=-1)
    from_h = linear(builder, hx, w_hh, b_hh).chunk(3, dim=-1)
    reset, update = (sigmoid(builder, add(builder, from_input[i], from_h[i])) for i in range(2))
    candidate = tanh(builder, add(builder, from_input[2], mul(builder, reset, from_h[2])))
    return add(builder, candidate, mul(builder, update, sub(builder, hx, candidate)))


def lstm(builder: Builder, input: Tensor, hx: Sequence[Tensor], weights: Sequence[Tensor], *options: Any) -> Any:
    _require_one_cell(input, weights, *options)
    h, c = lstm_cell(builder, input.flatten(0, 1), [part[0] for part in hx], *weights)
    return h.reshape(*input.shape[:2], -1), h.reshape(hx[0].shape), c.reshape(hx[1].shape)


def gru(builder: Builder, input: Tensor, hx: Tensor, weights: Sequence[Tensor], *options: Any) -> Any:
    _require_one_cell(input, weights, *options)
    h = gru_cell(builder, input.flatten(0, 1), hx[0], *weights)
    return h.reshape(*input.shape[:2], -1), h.reshape(hx.shape)


def _require_one_cell(input: Tensor, weights: Sequence[Tensor], *options: Any) -> None:
    has_biases, layers, _, _, bidirectional, batch_first = options
    _require(num_layers=layers == 1, bidirectional=not bidirectional, proj_size=len(weights) == 2 + 2 * has_biases)
    if input.shape[1 if batch_first else 0] != 1:
        raise Unsupported("on a sequence of more than one step")


def dropout(builder: Builder, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    _require(training=not training)
    return builder.places_of(input)


def _require(**is_plain: bool) -> None:
    for option, plain in is_plain.items():
        if not plain:
            raise Unsupported(f"with its option {option}")


def _pair(sides: Sides) -> tuple[int, int]:
    return (sides, sides) if isinstance(sides, int) else (sides[0], sides[-1])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "conv2d": conv2d,
    "max_pool2d": max_pool2d,
    "linear": linear,
    "layer_norm": layer_norm,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "elu": elu,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "add": add,
    "sub": sub,
    "rsub": rsub,
    "neg": partial(mul, other=-1),
    "mul": mul,
    "div": div,
    "lstm_cell": lstm_cell,
    "gru_cell": gru_cell,
    "lstm": lstm,
    "gru": gru,
    "dropout": dropout,
    "dropout2d": dropout,
}
