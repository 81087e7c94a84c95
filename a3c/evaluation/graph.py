"""A whole agent as one torch module: the twin of `Agent.predict(greedy=True)` that can be traced."""

import copy
from collections.abc import Iterator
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
        self.output_names = [".".join(map(str, ("action", *path))) for path in agent.sample.actions.parts]
        self.output_names += ["next_state"] * bool(self.model.state_size)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        values = dict(zip(self.leaves, inputs, strict=False))
        encoded = self._normalised(self._encoded(values))
        state = inputs[-1] if self.model.state_size else torch.zeros(encoded.shape[0], 0)
        outputs, state = self.model(encoded, state)
        mask = inputs[len(self.leaves)] if self.takes_mask else self._mask_in(values)
        actions = (*self._picks(outputs, mask), *self._controls(outputs))
        return (*actions, state) if self.model.state_size else actions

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
        """Of a stack of observations, the last one's counts."""
        parts = {path[1:]: value.float().flatten(1) for path, value in values.items() if self._encoding.is_mask(path)}
        if not parts:
            return None
        if () in parts:
            return parts[()][:, -sum(self._agent.spec.choices) :] > 0
        pieces = []
        for picks in self._agent.sample.actions.picks:
            if picks.path in parts:
                pieces.append(parts[picks.path][:, -sum(picks.counts) :])
            else:
                pieces += [parts[*picks.path, index][:, -count:] for index, count in enumerate(picks.counts)]
        return torch.cat(pieces, dim=1) > 0

    def _picks(self, outputs: Tensor, mask: Tensor | None) -> Iterator[Tensor]:
        choices = self._agent.spec.choices
        preferences = outputs[:, : sum(choices)]
        if mask is not None:
            preferences = preferences.masked_fill(~mask, -torch.inf)
        options = preferences.split(list(choices), dim=1) if choices else ()
        for part in self._agent.sample.actions.picks:
            picks = torch.stack([each.argmax(1) for each in options[part.place]], dim=1)
            yield _cast(picks + torch.from_numpy(part.starts), part.space)

    def _controls(self, outputs: Tensor) -> Iterator[Tensor]:
        choices = self._agent.spec.choices
        means = outputs[:, sum(choices) - len(choices) :]  # so that they have the places that they have in an action
        for box in self._agent.sample.actions.boxes:
            radius, centre, low, high = map(torch.from_numpy, (box.radius, box.centre, box.low, box.high))
            controls = means[:, box.place]
            if isinstance(self._agent.algorithm, SquashedGaussian):
                controls = controls.tanh()
            wanted = controls.double() * radius + centre
            yield _cast(torch.minimum(torch.maximum(wanted.round() if box.whole else wanted, low), high), box.space)


def _one_hot(space: Any, value: Tensor) -> Tensor:
    starts, counts = categories(space)
    owners = np.repeat(np.arange(len(counts)), counts)
    options = np.concatenate([np.arange(count) for count in counts]) + starts[owners]
    return (value.long().reshape(-1, len(counts))[:, torch.from_numpy(owners)] == torch.from_numpy(options)).float()


def _cast(values: Tensor, space: Any) -> Tensor:
    return values.reshape(-1, *space.shape).to(getattr(torch, space.dtype.name))
