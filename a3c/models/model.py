"""What an engine needs of a network, built in or the user's."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from shared_optim.flat import flat_like


class Model(nn.Module):
    """Maps observations [N, *input_shape] and a state [N, state_size] to outputs [N, outputs] and the next state.

    A feed-forward model's state has size 0. An episode starts from a state of zeros.

    The run's input stage stands in front of every model. Floats come standardised and go in as they are. Bytes become
    each pixel's distance from `background`, where there is one, scaled so that 255 is `pixel_scale`.
    """

    input_shape: tuple[int, ...]
    state_size: int
    background: Tensor | None
    pixel_unit: float | None  # what a byte of 1 becomes; None for inputs that are floats
    has_extras = False
    tracks_buffers = False  # whether a pass in training mode changes its buffers, as batch normalisation does

    def set_input_stage(self, input_shape: tuple[int, ...], pixel_scale: float | None, with_background: bool) -> None:
        if with_background and pixel_scale is None:
            raise ValueError("only observations of bytes have a background, so it needs a pixel_scale")
        self.input_shape = input_shape
        self.pixel_unit = None if pixel_scale is None else pixel_scale / 255
        self.register_buffer("background", torch.zeros(input_shape, dtype=torch.uint8) if with_background else None)

    def inputs(self, observations: Tensor) -> Tensor:
        """What the first layer gets, with channels still last."""
        x = observations if observations.is_floating_point() else observations.float()
        if self.pixel_unit is None:
            return x
        x = x.clone() if x is observations else x  # which can then be changed in place, while it is in the cache
        if self.background is not None:
            x.sub_(self.background).abs_()
        return x.mul_(self.pixel_unit)

    def freeze_conv_biases(self) -> None:
        """A bias moves every position of an image at once, so a step that suits a weight is far too long for it."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                module.bias.requires_grad_(False)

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

    def stand_in(self) -> Self:
        """A copy with the same tensors, for a trial pass. It is not compiled, and what it notes down stays its own."""
        return _plain_copy(self)

    def weight_bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.parameters())

    def share_memory(self) -> Self:
        """Move everything to shared memory, as views of one buffer."""
        tensors = [*self.parameters(), *self.buffers()]
        for tensor, view in zip(tensors, flat_like(tensors, shared=True), strict=True):
            tensor.data = view.copy_(tensor.data)
        return self


def _plain_copy(module: Any) -> Any:
    module = getattr(module, "_orig_mod", module)
    if module is None or isinstance(module, torch.jit.ScriptModule):
        return module
    plain = object.__new__(type(module))
    children = {name: _plain_copy(child) for name, child in module._modules.items()}
    vars(plain).update(vars(module), _modules=children, _buffers=dict(module._buffers), _compiled_call_impl=None)
    return plain


def trained_parameters(module: nn.Module) -> list[Tensor]:
    """Return the parameters that are not frozen, in the order in which an optimiser holds them."""
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
