"""The convolutional part of IMPALA's deep network (Espeholt et al. 2018)."""

import math
from collections.abc import Iterator, Sequence

from torch import Tensor, nn


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x.relu()).relu())


class ResidualStages(nn.Sequential):
    """Each stage is a convolution, a max pool that halves the sides, and two residual blocks."""

    def __init__(self, inputs: int, stages: Sequence[int]) -> None:
        super().__init__()
        for channels in stages:
            self.append(nn.Conv2d(inputs, channels, 3, padding=1))
            self.append(nn.MaxPool2d(3, stride=2, padding=1))
            self.extend([ResidualBlock(channels), ResidualBlock(channels)])
            inputs = channels

    def gains(self) -> Iterator[tuple[nn.Module, float]]:
        """Each convolution, and its gain in He's scheme. At the usual √2, every block would triple the variance."""
        blocks = sum(isinstance(layer, ResidualBlock) for layer in self)
        for layer in self:
            if isinstance(layer, ResidualBlock):
                yield layer.first, math.sqrt(2)
                yield layer.second, math.sqrt(2 / blocks)
            elif isinstance(layer, nn.Conv2d):
                yield layer, 1
