"""The user's own `nn.Module`, and the check of its contract (docs/own-model.md)."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from a3c.errors import BadInput
from a3c.models.decoding import decode
from a3c.models.model import Model, trained_parameters
from a3c.user_code import blame
from envs.observations import Observations


class UserModel(Model):
    """It plays and learns in evaluation mode, so the gradient is always that of the policy that played."""

    channels_last = False  # whether images keep that order in memory; their axes have the channels first either way

    def __init__(
        self,
        factory: Callable[..., nn.Module],
        input_shape: tuple[int, ...],
        policy_size: int,
        *,
        with_value: bool,
        encoding: Observations | None = None,  # given, the module gets observations in their own space's shapes
        pixel_scale: float | None = None,  # None for inputs that are floats
        with_background: bool = False,
    ) -> None:
        super().__init__()
        self.set_input_stage(input_shape, pixel_scale, with_background)
        self.policy_size = policy_size
        self.with_value = with_value
        self._encoding = encoding
        self._extras: list[Mapping[str, Tensor]] | None = None  # a list while they are being collected
        *image, channels = input_shape
        described = encoding.space if encoding else (channels, *image)
        with blame(f"the model's factory({described}, {policy_size})"):
            module = factory(described, policy_size)
        if not isinstance(module, nn.Module):
            raise BadInput(f"the model's factory must return an nn.Module, not {type(module).__name__}")
        self.module = module.cpu()
        self.state_size = getattr(module, "state_size", 0)
        self.eval()

    def encode(self, observations: Tensor) -> Tensor:
        x = self.inputs(observations)
        if self._encoding:
            return x
        x = x.clone() if x is observations else x  # the module may write to it
        x = x.movedim(x.dim() - 1, 1)
        return x if self.channels_last else x.contiguous()

    def decide(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        inputs = decode(self._encoding, features) if self._encoding else features
        returned = self.module(inputs, state) if self.state_size else self.module(inputs)
        parts = list(returned) if isinstance(returned, tuple | list) else [returned]
        rows = features.shape[0]
        if len(parts) > 1 and isinstance(parts[-1], Mapping):
            self._keep_extras(parts.pop(), rows)
        if not torch.jit.is_tracing():
            self._check_shapes(parts, rows)
        if self.state_size:
            state = parts.pop()
        return torch.cat([part.reshape(rows, -1) for part in parts], dim=1).to(features.dtype), state

    def unroll_with_extras(
        self, observations: Tensor, state: Tensor, carried: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        calls = self._extras = []
        try:
            outputs = self.unroll(observations, state, carried)
        finally:
            self._extras = None
        names = calls[0] if calls else ()
        return outputs, {name: torch.cat([call[name] for call in calls]).unflatten(0, carried.shape) for name in names}

    def saved(self) -> nn.Module:
        """A compiled module's weights are saved under their plain names, so they also load without compiling."""
        return getattr(self.module, "_orig_mod", self.module)

    def _keep_extras(self, extras: Mapping[str, Tensor], rows: int) -> None:
        self.has_extras = True
        if self._extras is None:
            return
        for name, extra in extras.items():
            if not isinstance(extra, Tensor) or extra.shape[:1] != (rows,) or not extra.is_floating_point():
                raise BadInput(f"the model's extra output {name!r} must be floats with a row for each observation")
        self._extras.append(extras)

    def _check_shapes(self, parts: list[Any], rows: int) -> None:
        wanted = {"policy" if self.with_value else "Q values or policy": [rows, self.policy_size]}
        if self.with_value:
            wanted["value"] = [rows]
        if self.state_size:
            wanted["state"] = [rows, self.state_size]
        also_right = wanted | {"value": [rows, 1]} if self.with_value else wanted
        shapes = [list(part.shape) if isinstance(part, Tensor) else type(part).__name__ for part in parts]
        if shapes not in (list(wanted.values()), list(also_right.values())):
            raise BadInput(
                f"for {rows} observations the model must return ({', '.join(wanted)}) "
                f"of shapes {list(wanted.values())}, not {shapes}"
            )

    def check(self, observations: Tensor, *, discrete: bool) -> None:
        """Refuse a module that would fail later or, worse, learn badly. This also builds its lazy layers."""
        given = self._encoding.space if self._encoding else f"float32 {list(self.encode(observations).shape)}"
        with blame(f"the model, on {given},"), torch.no_grad():
            outputs, _ = self(observations)
            alone, _ = self(observations[-1:])
            self.tracks_buffers = self._changes_buffers(observations)
        policy = outputs[:, : self.policy_size]
        if not trained_parameters(self):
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
