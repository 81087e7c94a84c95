"""A whole agent as one torch module: the twin of `Agent.predict(greedy=True)` that can be traced."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.algorithms.squashed import SquashedGaussian
from a3c.evaluation.agent import Agent
from a3c.models.user_model import UserModel
from envs.observations import Part
from envs.spaces import Path, categories, is_categorical, leaves_of


class Graph(nn.Module):
    """Takes a batch of each of `input_names`, and returns a batch of each of `output_names`."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.model = copy.deepcopy(agent.model)
        if isinstance(self.model, UserModel):  # a compiled module cannot be traced, but the plain one inside it can
            self.model.module = self.model.saved()
        self._agent = agent
        self._encoding = agent.sample.encoding
        # Read now, since no tensor shows its values during an export.
        self._statistics = agent.normalisers.observation_constants() if agent.normalisers.observations else None
        self.leaves = dict(leaves_of(self._encoding.space))
        self.takes_mask = agent.spec.masked and not self._encoding.mask_key
        self.input_names = [".".join(map(str, ("observation", *path))) for path in self.leaves]
        self.input_names += ["mask"] * self.takes_mask + ["state"] * bool(self.model.state_size)
        self.output_names = ["action"] + ["next_state"] * bool(self.model.state_size)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        values = dict(zip(self.leaves, inputs, strict=False))
        encoded = self._normalised(self._encoded(values))
        state = inputs[-1] if self.model.state_size else torch.zeros(encoded.shape[0], 0)
        outputs, state = self.model(encoded, state)
        mask = inputs[len(self.leaves)] if self.takes_mask else self._mask_in(values)
        action = self._controls(outputs) if self._agent.spec.controls else self._picks(outputs, mask)
        return (action, state) if self.model.state_size else (action,)

    def _encoded(self, values: dict[Path, Tensor]) -> Tensor:
        encoded = torch.cat([self._columns(part, values[part.path]) for part in self._encoding.parts], dim=-1)
        return encoded.to(torch.uint8) if self._encoding.dtype == "uint8" else encoded

    def _columns(self, part: Part, value: Tensor) -> Tensor:
        size = self._encoding.shape[:-1]
        width = part.place.stop - part.place.start
        if part.axes:
            image = value.float().permute(0, *(axis + 1 for axis in part.axes)).reshape(-1, *size, width)
            if part.gain > 1:
                image = image.clamp(max=255 // part.gain) * part.gain
            return image / 255 if part.is_picture and self._encoding.dtype != "uint8" else image
        row = _one_hot(part.space, value) if is_categorical(part.space) else value.float().reshape(-1, width)
        return row[:, None, None].expand(-1, *size, -1) if size else row

    def _normalised(self, encoded: Tensor) -> Tensor:
        if self._statistics is None:
            return encoded
        mean, scale, limit = map(torch.as_tensor, self._statistics)
        return torch.minimum(torch.maximum((encoded - mean) * scale, -limit), limit)

    def _mask_in(self, values: dict[Path, Tensor]) -> Tensor | None:
        parts = [value.float().flatten(1) for path, value in values.items() if self._encoding.is_mask(path)]
        if not parts:
            return None
        choices = self._agent.spec.choices
        widths = choices if len(parts) > 1 else [sum(choices)]
        # Of a stack of observations, the last one's counts.
        return torch.cat([part[:, -width:] for part, width in zip(parts, widths, strict=True)], dim=1) > 0

    def _picks(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        choices, space = self._agent.spec.choices, self._agent.sample.actions.space
        preferences = outputs[:, : sum(choices)]
        if mask is not None:
            preferences = preferences.masked_fill(~mask, -torch.inf)
        picks = torch.stack([options.argmax(1) for options in preferences.split(list(choices), dim=1)], dim=1)
        return _cast(
            picks.reshape(-1, *space.shape) + torch.tensor(np.array(getattr(space, "start", 0), np.int64)), space
        )

    def _controls(self, outputs: Tensor) -> Tensor:
        actions = self._agent.sample.actions
        radius, centre, low, high = map(torch.from_numpy, (actions.radius, actions.centre, actions.low, actions.high))
        controls = outputs[:, : actions.controls]
        if isinstance(self._agent.algorithm, SquashedGaussian):
            controls = controls.tanh()
        wanted = controls.double() * radius + centre
        wanted = torch.minimum(torch.maximum(wanted.round() if actions.whole else wanted, low), high)
        return _cast(wanted.reshape(-1, *actions.space.shape), actions.space)


def _one_hot(space: Any, value: Tensor) -> Tensor:
    starts, counts = categories(space)
    owners = np.repeat(np.arange(len(counts)), counts)
    options = np.concatenate([np.arange(count) for count in counts]) + starts[owners]
    return (value.long().reshape(-1, len(counts))[:, torch.from_numpy(owners)] == torch.from_numpy(options)).float()


def _cast(values: Tensor, space: Any) -> Tensor:
    return values.to(getattr(torch, space.dtype.name))
