"""The built-in networks: convolutions, dense layers, perhaps an LSTM, then one linear head."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.models.residual import ResidualStages


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int

    def make(self, inputs: int) -> nn.Module:
        return nn.Conv2d(inputs, self.channels, self.kernel, self.stride)

    def side_after(self, side: int) -> int:
        return (side - self.kernel) // self.stride + 1


class Residual(NamedTuple):
    """Stands in the place of a convolution."""

    stages: Sequence[int]  # the channels of each

    @property
    def channels(self) -> int:
        return self.stages[-1]

    def make(self, inputs: int) -> nn.Module:
        return ResidualStages(inputs, self.stages)

    def side_after(self, side: int) -> int:
        return math.ceil(side / 2 ** len(self.stages))


class Architecture(NamedTuple):
    convolutions: list[Convolution | Residual]
    widths: list[int]  # of the dense layers


ARCHITECTURES = {
    "paper": Architecture([Convolution(16, 8, 4), Convolution(32, 4, 2)], [256]),
    "slim": Architecture([Convolution(16, 8, 4), Convolution(32, 4, 2), Convolution(64, 3, 2)], [256]),
    "nature": Architecture([Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)], [512]),
    "impala": Architecture([Residual([16, 32, 32])], [256]),
    "small": Architecture([Convolution(16, 3, 1)], [128]),
    "mlp": Architecture([], [64, 64]),
}


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor
    gain: float  # of He's scheme


class Tower(nn.Module):
    """One stack of layers. The LSTM is as wide as the layer below it, and its state is h, then c.

    With `layer_norm`, a norm stands before the ReLU of each layer. On an image it is over each position's channels
    alone, so a position that has not changed still needs no computing. The norms have no gains and no biases, which
    many workers' stale gradients would make swing.

    RMSProp moves each of the head's weights about as far in a step, whatever the size of the rewards. Where those are
    rare, the outputs then jitter by more than the advantages, and the layers below learn to quiet them by ignoring the
    observation. A `head_scale` below 1 lessens that.
    """

    def __init__(
        self,
        architecture: str,
        input_shape: tuple[int, ...],
        outputs: int,
        *,
        hidden: Sequence[int] | None,
        lstm: bool,
        layer_norm: bool,
        head_scale: float,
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
            self.convs.append(convolution.make(channels))
            channels = convolution.channels
        features = channels * math.prod(_sides_after(convolutions, image))
        self.hidden = nn.ModuleList()
        for width in hidden or widths:
            self.hidden.append(nn.Linear(features, width))
            features = width
        normed = [*(convolution.channels for convolution in convolutions), *(hidden or widths)]
        norms = (nn.LayerNorm(width, elementwise_affine=False) for width in normed)
        self.norms = nn.ModuleList(norms) if layer_norm else None
        self.lstm = nn.LSTMCell(features, features) if lstm else None
        self.head = nn.Linear(features, outputs)
        self.head_scale = head_scale

        for weight, *_ in self.affine_maps():  # shapes stay torch's, while memory takes the kernels' order
            weight.data = torch_order(kernel_order(weight.data).contiguous())

    def affine_maps(self) -> Iterator[Affine]:
        """From the input to the head."""
        for layer in (*self.convs, *self.hidden):
            parts = layer.gains() if isinstance(layer, ResidualStages) else [(layer, math.sqrt(2))]
            yield from (Affine(part.get_parameter("weight"), part.get_parameter("bias"), gain) for part, gain in parts)
        if self.lstm:
            yield Affine(self.lstm.weight_ih, self.lstm.bias_ih, 1)
            yield Affine(self.lstm.weight_hh, self.lstm.bias_hh, 1)
        yield Affine(self.head.weight, self.head.bias, 0.1)  # which starts the policy near uniform

    def activations(self, x: Tensor) -> Iterator[Tensor]:
        """Run the layers that have a ReLU, which come first and need no state. Yield the output of each."""
        if self.convs:
            x = x.permute(0, 3, 1, 2)
        for depth, layer in enumerate((*self.convs, *self.hidden)):
            x = layer(x if depth < len(self.convs) else x.flatten(1))
            if self.norms:
                x = self.norms[depth](x.movedim(1, x.dim() - 1)).movedim(x.dim() - 1, 1)
            x = x.relu()
            yield x

    def finish(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run the other layers on the last activations. Return the outputs and the next state."""
        if self.lstm:
            features, cell = self.lstm(features, state.chunk(2, dim=1))
            state = torch.cat([features, cell], dim=1)
        outputs = self.head(features)
        return outputs if self.head_scale == 1 else outputs * self.head_scale, state


class _Layers(TypedDict):
    hidden: Sequence[int] | None
    lstm: bool
    layer_norm: bool
    head_scale: float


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
        layer_norm: bool = False,
        head_scale: float = 1.0,
        with_value: bool = True,  # a Q network has none
        separate_critic: bool = False,
        pixel_scale: float | None = None,  # None for inputs that are floats
        with_background: bool = False,
    ) -> None:
        outputs = policy_size + 1 if with_value and not separate_critic else policy_size
        layers = _Layers(hidden=hidden, lstm=lstm, layer_norm=layer_norm, head_scale=head_scale)
        super().__init__(architecture, input_shape, outputs, **layers)
        self.critic = Tower(architecture, input_shape, 1, **layers) if separate_critic else None
        self.state_size = sum(2 * tower.lstm.hidden_size for tower in self.towers() if tower.lstm)
        self.set_input_stage(input_shape, pixel_scale, with_background)

    def towers(self) -> list[Tower]:
        """The network's outputs are theirs end to end, and so is its state."""
        return [self, self.critic] if self.critic else [self]

    def encode(self, observations: Tensor) -> Tensor:
        x = self.inputs(observations).to(next(self.parameters()).dtype)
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
    def initialise(self, scheme: str, seed: int) -> None:
        """Draw the first weights: "uniform" within ±1/√fan_in, as the paper does, or else by He's normal scheme."""
        generator = torch.Generator().manual_seed(seed)
        for tower in self.towers():
            for weight, bias, gain in tower.affine_maps():
                unit = weight[0].numel() ** -0.5
                if scheme == "uniform":
                    weight.uniform_(-unit, unit, generator=generator)
                    bias.uniform_(-unit, unit, generator=generator)
                else:
                    weight.normal_(0, unit * gain, generator=generator)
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


def _sides_after(convolutions: Sequence[Convolution | Residual], sides: Sequence[int]) -> Sequence[int]:
    for convolution in convolutions:
        sides = [convolution.side_after(side) for side in sides]
    return sides


def _fits(architecture: str, sides: Sequence[int]) -> bool:
    return all(side > 0 for side in _sides_after(ARCHITECTURES[architecture].convolutions, sides))


def kernel_order(weight: Tensor) -> Tensor:
    """View a weight with its outputs last: [height, width, in, out] or [in, out]."""
    return weight.permute(2, 3, 1, 0) if weight.dim() == 4 else weight.t()


def torch_order(weight: Tensor) -> Tensor:
    """The inverse of `kernel_order`."""
    return weight.permute(3, 2, 0, 1) if weight.dim() == 4 else weight.t()
