"""What an engine needs of a network, built in or the user's."""

from typing import Self

import torch
from torch import Tensor, nn

from shared_optim import flat_like


class Model(nn.Module):
    """Maps observations [N, *input_shape] and a state [N, state_size] to outputs [N, outputs] and the next state.

    A feed-forward model's state has size 0. An episode starts from a state of zeros.
    """

    input_shape: tuple[int, ...]
    state_size: int
    has_extras = False
    tracks_buffers = False  # whether a pass in training mode changes its buffers, as batch normalisation does

    def encode(self, observations: Tensor) -> Tensor:
        """The part that needs no state, and so can take a whole rollout at once."""
        raise NotImplementedError

    def decide(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, observations: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if state is None:
            state = torch.zeros(len(observations), self.state_size, device=observations.device)
        return self.decide(self.encode(observations), state)

    def unroll(self, observations: Tensor, state: Tensor, carried: Tensor) -> Tensor:
        """Return outputs [T, B, outputs] from `state` [B, state_size], which is reset where `carried` [T, B] is 0."""
        if not self.state_size:
            return self(observations.flatten(0, 1))[0].unflatten(0, carried.shape)
        steps = []
        for features, kept in zip(self.encode(observations.flatten(0, 1)).chunk(len(carried)), carried, strict=True):
            outputs, state = self.decide(features, state)
            steps.append(outputs)
            state = state * kept[:, None]
        return torch.stack(steps)

    def unroll_with_extras(
        self, observations: Tensor, state: Tensor, carried: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Also return the model's further outputs, each [T, B, ...], which only an extra loss reads."""
        return self.unroll(observations, state, carried), {}

    def saved(self) -> nn.Module:
        """The module whose state dict a checkpoint holds."""
        return self

    def weight_bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.parameters())

    def share_memory(self) -> Self:
        """Move everything to shared memory, as views of one buffer."""
        tensors = [*self.parameters(), *self.buffers()]
        for tensor, view in zip(tensors, flat_like(tensors, shared=True), strict=True):
            tensor.data = view.copy_(tensor.data)
        return self


def trained_parameters(module: nn.Module) -> list[Tensor]:
    """Return the parameters that are not frozen, in the order in which an optimiser holds them."""
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
