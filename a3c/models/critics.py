"""What SAC and LAC learn beside the policy: critics of an observation and an action, and Lagrange multipliers."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from a3c.models.model import Model


class Critics(Model):
    """`count` perceptrons of one shape. Each layer of them all is one batched product.

    A layer's weights are [count, inputs, outputs]. A ReLU follows every layer but the last.
    """

    def __init__(self, count: int, widths: Sequence[int], generator: torch.Generator) -> None:
        """`widths` runs from the size of an observation and an action together to the size of the output."""
        super().__init__()
        self.count = count
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in itertools.pairwise(widths):
            bound = inputs**-0.5
            self.weights.append(torch.empty(count, inputs, outputs).uniform_(-bound, bound, generator=generator))
            self.biases.append(torch.empty(count, 1, outputs).uniform_(-bound, bound, generator=generator))

    def outputs(self, observations: Tensor, actions: Tensor, *, frozen: bool = False) -> Tensor:
        """Return [count, N, outputs]. If `frozen`, a gradient passes through to the actions, but not to the weights."""
        x = torch.cat([observations, actions], dim=1).expand(self.count, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if frozen:
                weight, bias = weight.detach(), bias.detach()
            x = torch.baddbmm(bias, x.relu_() if depth else x, weight)
        return x


class Multiplier(Model):
    """One positive number, which is learnt as its logarithm."""

    def __init__(self, initial: float) -> None:
        super().__init__()
        self.logarithm = nn.Parameter(torch.tensor(math.log(initial)))

    def value(self) -> Tensor:
        return self.logarithm.exp()
