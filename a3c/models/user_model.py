"""The user's own `nn.Module`, and the check of its contract (docs/own-model.md)."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.user_code import blame


class UserModel(Model):
    """It plays and learns in evaluation mode, so the gradient is always that of the policy that played."""

    def __init__(
        self, factory: Callable[..., nn.Module], input_shape: tuple[int, ...], policy_size: int, *, with_value: bool
    ) -> None:
        super().__init__()
        self.input_shape, self.policy_size, self.with_value = input_shape, policy_size, with_value
        *image, channels = input_shape
        with blame(f"the model's factory({(channels, *image)}, {policy_size})"):
            module = factory((channels, *image), policy_size)
        if not isinstance(module, nn.Module):
            raise BadInput(f"the model's factory must return an nn.Module, not {type(module).__name__}")
        self.module = module.cpu()
        self.state_size = getattr(module, "state_size", 0)
        self.eval()

    def encode(self, observations: Tensor) -> Tensor:
        x = observations.movedim(-1, 1).contiguous()
        return x / 255 if x.dtype == torch.uint8 else x.clone()  # the module may write to its input

    def decide(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        returned = self.module(features, state) if self.state_size else self.module(features)
        rows = len(features)
        wanted = (
            {"policy": [rows, self.policy_size], "value": [rows]}
            if self.with_value
            else {"Q values": [rows, self.policy_size]}
        )
        wanted |= {"state": [rows, self.state_size]} if self.state_size else {}
        parts = list(returned) if isinstance(returned, tuple | list) else [returned]
        shapes = [list(part.shape) if isinstance(part, Tensor) else type(part).__name__ for part in parts]
        if shapes not in (
            list(wanted.values()),
            list((wanted | {"value": [rows, 1]} if self.with_value else wanted).values()),
        ):
            raise BadInput(
                f"for {rows} observations the model must return ({', '.join(wanted)}) "
                f"of shapes {list(wanted.values())}, not {shapes}"
            )
        state = parts.pop() if self.state_size else state
        return torch.cat([part.reshape(rows, -1) for part in parts], dim=1).float(), state

    def saved(self) -> nn.Module:
        return self.module

    def check(self, observations: Tensor, *, discrete: bool) -> None:
        """Refuse a module that would fail later or, worse, learn badly. This also builds its lazy layers."""
        with blame(f"the model, on float32 {list(self.encode(observations).shape)},"), torch.no_grad():
            outputs, _ = self(observations)
            alone, _ = self(observations[-1:])
            self.tracks_buffers = self._changes_buffers(observations)
        policy = outputs[:, : self.policy_size]
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise BadInput("the model has no parameter that can be trained")
        if outputs.isnan().any() or not outputs[:, self.policy_size :].isfinite().all():
            raise BadInput("the model's first outputs are NaN or infinite")
        if not torch.allclose(alone, outputs[-1:], rtol=1e-2, atol=1e-4):
            raise BadInput(
                "the model gives an observation other outputs alone than in a batch, even in eval() mode: it must "
                "treat each row by itself and draw no random numbers; for memory, give it a state_size"
            )
        if discrete and self.policy_size > 1 and (policy >= 0).all() and (policy.sum(1) - 1).abs().max() < 1e-4:
            raise BadInput("the model returns probabilities, but must return raw outputs: remove its softmax")
        with blame("copying the model"):
            self.__reduce__()

    def _changes_buffers(self, observations: Tensor) -> bool:
        before = [buffer.clone() for buffer in self.buffers()]
        self.train()(observations)
        self.eval()
        changed = not all(map(torch.equal, before, self.buffers()))
        for buffer, value in zip(self.buffers(), before, strict=True):
            buffer.copy_(value)
        return changed

    def __reduce__(self) -> tuple[Any, ...]:
        """The code travels by cloudpickle, which takes a notebook's classes; the tensors apart, so they stay shared."""
        tensors = [*self.parameters(), *self.buffers()]
        places = {id(tensor): place for place, tensor in enumerate(tensors)}

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, thing: object) -> int | None:
                return places.get(id(thing))

        Pickler(stream := io.BytesIO()).dump(vars(self))
        return _rebuild, (stream.getvalue(), tensors)


def _rebuild(pickled: bytes, tensors: list[Tensor]) -> UserModel:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Tensor:
            return tensors[place]

    model = UserModel.__new__(UserModel)
    vars(model).update(Unpickler(io.BytesIO(pickled)).load())
    return model
