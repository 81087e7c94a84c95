"""The built-in networks: convolutions, dense layers, perhaps an LSTM, then one linear head."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from a3c.models.model import Model


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int


class Architecture(NamedTuple):
    convolutions: list[Convolution]
    widths: list[int]  # of the dense layers


ARCHITECTURES = {
    "paper": Architecture([Convolution(16, 8, 4), Convolution(32, 4, 2)], [256]),
    "nature": Architecture([Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)], [512]),
    "small": Architecture([Convolution(16, 3, 1)], [128]),
    "mlp": Architecture([], [64, 64]),
}


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


class Layer(NamedTuple):
    """A module, its name in the tower's state dict, and whether a ReLU follows it."""

    name: str
    module: nn.Module
    relu: bool

    def affine_maps(self) -> list[Affine]:
        """Most layers have one. An LSTM has two, for its input and then for its h."""
        suffixes = ["_ih", "_hh"] if isinstance(self.module, nn.LSTMCell) else [""]
        return [Affine(getattr(self.module, f"weight{end}"), getattr(self.module, f"bias{end}")) for end in suffixes]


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
        if not _fits(architecture, image):
            remedy = next(name for name in ("paper", "small", "mlp") if _fits(name, image))
            raise BadInput(
                f"images of shape {list(input_shape)} are too small for {architecture}: use --model {remedy}"
            )

        self.convs = nn.ModuleList()
        for convolution in convolutions:
            self.convs.append(nn.Conv2d(channels, convolution.channels, convolution.kernel, convolution.stride))
            channels = convolution.channels
        features = channels * math.prod(_sides_after(convolutions, image))
        self.hidden = nn.ModuleList()
        for width in hidden or widths:
            self.hidden.append(nn.Linear(features, width))
            features = width
        self.lstm = nn.LSTMCell(features, features) if lstm else None
        self.head = nn.Linear(features, outputs)

        for weight, _ in self.affine_maps():  # shapes stay torch's, while memory takes the order that the kernels read
            weight.data = torch_order(kernel_order(weight.data).contiguous())

    def layers(self) -> list[Layer]:
        """The tower's definition, from the input to the head. Both engines compute this list and nothing else."""
        layers = [Layer(f"convs.{i}", conv, relu=True) for i, conv in enumerate(self.convs)]
        layers += [Layer(f"hidden.{i}", dense, relu=True) for i, dense in enumerate(self.hidden)]
        if self.lstm:
            layers.append(Layer("lstm", self.lstm, relu=False))
        return [*layers, Layer("head", self.head, relu=False)]

    def affine_maps(self) -> list[Affine]:
        return [affine for layer in self.layers() for affine in layer.affine_maps()]

    def activations(self, x: Tensor) -> Iterator[Tensor]:
        """Run the layers that have a ReLU, which come first and need no state. Yield the output of each."""
        if self.convs:
            x = x.permute(0, 3, 1, 2)
        for layer in self.layers():
            if layer.relu:
                x = layer.module(x if layer.name.startswith("convs") else x.flatten(1)).relu()
                yield x

    def finish(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run the other layers on the last activations. Return the outputs and the next state."""
        x = features
        for layer in self.layers():
            if layer.module is self.lstm:
                x, cell = layer.module(x, state.chunk(2, dim=1))
                state = torch.cat([x, cell], dim=1)
            elif not layer.relu:
                x = layer.module(x)
        return x, state


class Network(Tower, Model):
    """A tower, and with `separate_critic` a second one that gives the value."""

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
        outputs = policy_size + 1 if with_value and not separate_critic else policy_size
        super().__init__(architecture, input_shape, outputs, hidden, lstm)
        self.critic = Tower(architecture, input_shape, 1, hidden, lstm) if separate_critic else None
        self.state_size = sum(2 * tower.lstm.hidden_size for tower in self.towers() if tower.lstm)
        self.set_input_stage(input_shape, pixel_scale, with_background)

    def towers(self) -> list[Tower]:
        """The network's outputs are theirs end to end, and so is its state."""
        return [self, self.critic] if self.critic else [self]

    def inputs(self, observations: Tensor) -> Tensor:
        return super().inputs(observations.to(next(self.parameters()).dtype))

    def encode(self, observations: Tensor) -> Tensor:
        x = self.inputs(observations)
        last_activations = [list(tower.activations(x))[-1] for tower in self.towers()]
        return torch.stack(last_activations, dim=1)

    def decide(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.critic:
            return self.finish(features[:, 0], state)
        actor_features, critic_features = features.unbind(1)
        actor_state, critic_state = state.tensor_split(2, dim=1)
        policy, actor_state = self.finish(actor_features, actor_state)
        value, critic_state = self.critic.finish(critic_features, critic_state)
        return torch.cat([policy, value], dim=1), torch.cat([actor_state, critic_state], dim=1)

    @torch.no_grad()
    def activation_bytes(self) -> int:
        """The size of all the activations of one observation."""
        activations = self.activations(torch.zeros(1, *self.input_shape))
        lstm_bytes = 40 * self.state_size  # its gates, their sums and its states: ten floats for each of the state's
        return len(self.towers()) * sum(activation.nbytes for activation in activations) + lstm_bytes

    @torch.no_grad()
    def initialise(self, scheme: str, seed: int) -> None:
        """Draw the first weights: "uniform" within ±1/√fan_in, as the paper does, or else by He's normal scheme."""
        generator = torch.Generator().manual_seed(seed)
        for tower in self.towers():
            for layer in tower.layers():
                for weight, bias in layer.affine_maps():
                    unit = weight[0].numel() ** -0.5
                    if scheme == "uniform":
                        weight.uniform_(-unit, unit, generator=generator)
                        bias.uniform_(-unit, unit, generator=generator)
                    else:
                        weight.normal_(0, unit * _gain(layer), generator=generator)
                        bias.zero_()
            if tower.lstm:
                _, forget_bias, _, _ = tower.lstm.bias_hh.chunk(4)
                forget_bias.add_(1)  # start by remembering


def first_dense_weights(architecture: str, input_shape: tuple[int, ...], hidden: Sequence[int] | None) -> int:
    """Return the size of the layer that grows with the input, without making it."""
    convolutions, widths = ARCHITECTURES[architecture]
    *image, channels = input_shape
    positions = math.prod(max(0, side) for side in _sides_after(convolutions, image))
    return positions * (convolutions[-1].channels if convolutions else channels) * (hidden or widths)[0]


def _gain(layer: Layer) -> float:
    if layer.name == "head":
        return 0.1  # which starts the policy near uniform
    return math.sqrt(2) if layer.relu else 1


def _sides_after(convolutions: Sequence[Convolution], sides: Sequence[int]) -> Sequence[int]:
    for convolution in convolutions:
        sides = [(side - convolution.kernel) // convolution.stride + 1 for side in sides]
    return sides


def _fits(architecture: str, sides: Sequence[int]) -> bool:
    return all(side > 0 for side in _sides_after(ARCHITECTURES[architecture].convolutions, sides))


def kernel_order(weight: Tensor) -> Tensor:
    """View a weight with its outputs last: [height, width, in, out] or [in, out]."""
    return weight.permute(2, 3, 1, 0) if weight.dim() == 4 else weight.t()


def torch_order(weight: Tensor) -> Tensor:
    """The inverse of `kernel_order`."""
    return weight.permute(3, 2, 0, 1) if weight.dim() == 4 else weight.t()
