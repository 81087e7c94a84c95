"""The built-in networks: convolutions, dense layers, perhaps an LSTM, then one linear head."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from a3c.models.model import Model

# (channels, kernel, stride) of each convolution, and the width of each dense layer.
ARCHITECTURES: dict[str, tuple[list[tuple[int, int, int]], list[int]]] = {
    "paper": ([(16, 8, 4), (32, 4, 2)], [256]),
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], [512]),
    "mlp": ([], [64, 64]),
}


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


class Tower(nn.Module):
    """One stack of layers. The LSTM is as wide as the layer below it, and its state is h, then c."""

    def __init__(
        self, architecture: str, input_shape: tuple[int, ...], outputs: int, hidden: Sequence[int] | None, lstm: bool
    ) -> None:
        super().__init__()
        convolutions, widths = ARCHITECTURES[architecture]
        *image, channels = input_shape
        if convolutions and not image:
            raise BadInput(f"the {architecture} model takes images, not vectors of {channels}: use --model mlp")
        self.convs, self.hidden = nn.ModuleList(), nn.ModuleList()
        for out_channels, kernel, stride in convolutions:
            if min(image) < kernel:
                raise BadInput(
                    f"images of shape {list(input_shape)} are too small for {architecture}: use --model paper"
                )
            self.convs.append(nn.Conv2d(channels, out_channels, kernel, stride))
            image, channels = [(side - kernel) // stride + 1 for side in image], out_channels
        sizes = [channels * math.prod(image), *(hidden or widths)]
        self.hidden.extend(map(nn.Linear, sizes, sizes[1:]))
        self.lstm = nn.LSTMCell(sizes[-1], sizes[-1]) if lstm else None
        self.head = nn.Linear(sizes[-1], outputs)

        for weight, _ in self.affine_maps():  # shapes stay torch's, while memory takes the order that the kernels read
            weight.data = torch_order(kernel_order(weight.data).contiguous())

    def affine_maps(self) -> list[Affine]:
        """From the input to the head; an LSTM has two, for its input and then for its h."""
        pairs = [(layer.weight, layer.bias) for layer in (*self.convs, *self.hidden)]
        if self.lstm:
            pairs += [(self.lstm.weight_ih, self.lstm.bias_ih), (self.lstm.weight_hh, self.lstm.bias_hh)]
        return [Affine(*pair) for pair in (*pairs, (self.head.weight, self.head.bias))]

    def activations(self, x: Tensor) -> Iterator[Tensor]:
        """Yield the output of each ReLU in turn."""
        x = x.permute(0, 3, 1, 2) if self.convs else x
        for conv in self.convs:
            yield (x := conv(x).relu())
        for dense in self.hidden:
            yield (x := dense(x.flatten(1)).relu())

    def finish(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.lstm:
            return self.head(features), state
        h, c = self.lstm(features, state.chunk(2, dim=1))
        return self.head(h), torch.cat([h, c], dim=1)


class Network(Tower, Model):
    """A tower, and with `separate_critic` a second one that gives the value.

    Floats go in as they are. Bytes become each pixel's distance from `background`, where there is one, scaled so
    that 255 is `pixel_scale`.
    """

    background: Tensor | None

    def __init__(
        self,
        architecture: str,
        input_shape: tuple[int, ...],
        policy_size: int,
        *,
        hidden: Sequence[int] | None = None,
        lstm: bool = False,
        with_value: bool = True,  # a Q network has none
        separate_critic: bool = False,
        pixel_scale: float | None = None,  # None for inputs that are floats
        with_background: bool = False,
    ) -> None:
        super().__init__(architecture, input_shape, policy_size + (with_value and not separate_critic), hidden, lstm)
        self.critic = Tower(architecture, input_shape, 1, hidden, lstm) if separate_critic else None
        self.input_shape = input_shape
        self.state_size = 2 * self.head.in_features * len(self.towers()) * lstm
        self.pixel_unit = None if pixel_scale is None else pixel_scale / 255
        self.register_buffer("background", torch.zeros(input_shape, dtype=torch.uint8) if with_background else None)

    def towers(self) -> list[Tower]:
        return [self, self.critic] if self.critic else [self]

    def inputs(self, observations: Tensor) -> Tensor:
        x = observations.to(self.head.weight.dtype)
        if self.background is not None:
            x = (x - self.background).abs()
        return x if self.pixel_unit is None else x * self.pixel_unit

    def encode(self, observations: Tensor) -> Tensor:
        x = self.inputs(observations)
        return torch.stack([[*tower.activations(x)][-1] for tower in self.towers()], dim=1)

    def decide(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.critic:
            return self.finish(features[:, 0], state)
        halves = map(Tower.finish, self.towers(), features.unbind(1), state.tensor_split(2, dim=1))
        outputs, states = zip(*halves, strict=True)
        return torch.cat(outputs, dim=1), torch.cat(states, dim=1)

    @torch.no_grad()
    def activation_bytes(self) -> int:
        """The size of all the activations of one observation."""
        activations = self.activations(torch.zeros(1, *self.input_shape))
        return len(self.towers()) * sum(activation.nbytes for activation in activations) + 40 * self.state_size

    @torch.no_grad()
    def initialise(self, scheme: str, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for tower in self.towers():
            before_relu = len(tower.convs) + len(tower.hidden)
            for depth, (weight, bias) in enumerate(tower.affine_maps()):
                unit = weight[0].numel() ** -0.5
                if scheme == "uniform":
                    weight.uniform_(-unit, unit, generator=generator)
                    bias.uniform_(-unit, unit, generator=generator)
                else:  # a small head starts the policy near uniform
                    gain = math.sqrt(2) if depth < before_relu else 0.1 if weight is tower.head.weight else 1
                    weight.normal_(0, unit * gain, generator=generator)
                    bias.zero_()
            if tower.lstm:  # start by remembering
                tower.lstm.bias_hh.chunk(4)[1].add_(1)


def kernel_order(weight: Tensor) -> Tensor:
    """View a weight with its outputs last: [height, width, in, out] or [in, out]."""
    return weight.permute(2, 3, 1, 0) if weight.dim() == 4 else weight.t()


def torch_order(weight: Tensor) -> Tensor:
    """The inverse of `kernel_order`."""
    return weight.permute(3, 2, 0, 1) if weight.dim() == 4 else weight.t()
