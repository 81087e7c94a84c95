"""The built-in networks: convolutions, then dense layers, then one linear head."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from shared_optim import flat_like

# (channels, kernel, stride) of each convolution, and the width of each dense layer.
ARCHITECTURES: dict[str, tuple[list[tuple[int, int, int]], list[int]]] = {
    "paper": ([(16, 8, 4), (32, 4, 2)], [256]),
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], [512]),
    "mlp": ([], [64, 64]),
}


class Network(nn.Module):
    """Maps observations [N, *input_shape] to outputs [N, output_count], whose meaning is the algorithm's.

    Images are uint8 with channels last. The network sees each pixel's distance from `background`, where there is
    one, scaled so that 255 becomes `pixel_scale`.
    """

    background: Tensor | None

    def __init__(
        self,
        architecture: str,
        input_shape: tuple[int, ...],
        output_count: int,
        *,
        pixel_scale: float = 1.0,
        with_background: bool = False,
    ) -> None:
        super().__init__()
        convolutions, widths = ARCHITECTURES[architecture]
        if len(input_shape) != (3 if convolutions else 1):
            fitting = "--model mlp or --recipe control" if convolutions else "--model paper or --recipe deepmind"
            raise BadInput(f"the {architecture} model cannot take observations of shape {input_shape}: use {fitting}")
        self.input_shape = input_shape
        self.pixel_unit = pixel_scale / 255
        self.register_buffer("background", torch.zeros(input_shape, dtype=torch.uint8) if with_background else None)

        *image, channels = input_shape
        self.convs, self.hidden = nn.ModuleList(), nn.ModuleList()
        for out_channels, kernel, stride in convolutions:
            if min(image) < kernel:
                raise BadInput(f"images of shape {input_shape} are too small for the {architecture} model")
            self.convs.append(nn.Conv2d(channels, out_channels, kernel, stride))
            image, channels = [(side - kernel) // stride + 1 for side in image], out_channels
        sizes = [channels * math.prod(image), *widths]
        self.hidden.extend(map(nn.Linear, sizes, widths))
        self.head = nn.Linear(sizes[-1], output_count)

        for layer in self.layers():  # shapes stay torch's, while memory takes the order that the kernels read
            layer.weight.data = torch_order(kernel_order(layer.weight.data).contiguous())

    def layers(self) -> list[nn.Conv2d | nn.Linear]:
        return [module for module in self.modules() if isinstance(module, nn.Conv2d | nn.Linear)]

    def activations(self, observations: Tensor) -> Iterator[Tensor]:
        """Yield the output of each ReLU in turn."""
        x = observations.to(self.head.weight.dtype)
        if self.background is not None:
            x = (x - self.background).abs()
        if self.convs:
            x = x.permute(0, 3, 1, 2) * self.pixel_unit
        for conv in self.convs:
            yield (x := conv(x).relu())
        for dense in self.hidden:
            yield (x := dense(x.flatten(1)).relu())

    @torch.no_grad()
    def activation_bytes(self) -> int:
        """The size of all the activations of one observation."""
        return sum(activation.nbytes for activation in self.activations(torch.zeros(1, *self.input_shape)))

    def forward(self, observations: Tensor) -> Tensor:
        *_, features = self.activations(observations)
        return self.head(features)

    @torch.no_grad()
    def initialise(self, scheme: str, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for layer in self.layers():
            assert layer.bias is not None
            unit = layer.weight[0].numel() ** -0.5
            if scheme == "uniform":
                layer.weight.uniform_(-unit, unit, generator=generator)
                layer.bias.uniform_(-unit, unit, generator=generator)
            else:  # a small head starts the policy near uniform
                layer.weight.normal_(0, unit * (0.1 if layer is self.head else math.sqrt(2)), generator=generator)
                layer.bias.zero_()

    def share_memory(self) -> "Network":
        """Move everything to shared memory, the parameters as views of one buffer."""
        tensors = [*self.parameters(), *self.buffers()]
        for tensor, view in zip(tensors, flat_like(tensors, shared=True), strict=True):
            tensor.data = view.copy_(tensor.data)
        return self


def kernel_order(weight: Tensor) -> Tensor:
    """View a weight with its outputs last: [height, width, in, out] or [in, out]."""
    return weight.permute(2, 3, 1, 0) if weight.dim() == 4 else weight.t()


def torch_order(weight: Tensor) -> Tensor:
    """The inverse of `kernel_order`."""
    return weight.permute(3, 2, 0, 1) if weight.dim() == 4 else weight.t()
