"""Give a model its observations in the shapes of their own space, from the one array in which they travel."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from envs.observations import Observations, Part, image_axes


def decode(encoding: Observations, batch: Tensor) -> Any:
    """Return a tensor [N, *shape] for each simple space, nested in dicts and tuples as the space is."""
    leaves = {part.path: _leaf(part, batch[..., part.place]) for part in encoding.parts}
    return _nested(encoding.space, (), leaves)


def _nested(space: Any, path: tuple[Any, ...], leaves: dict[tuple[Any, ...], Tensor]) -> Any:
    if isinstance(space, spaces.Dict):
        inner = {key: _nested(each, (*path, key), leaves) for key, each in space.items()}
        return {key: value for key, value in inner.items() if value is not None}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(each, (*path, index), leaves) for index, each in enumerate(space))
    return leaves.get(path)


def _leaf(part: Part, columns: Tensor) -> Tensor:
    space = part.space
    if part.axes:
        image = columns.reshape(-1, *(space.shape[axis] for axis in part.axes))
        return image.permute(0, *(1 + np.argsort(part.axes)).tolist()).clone(memory_format=torch.contiguous_format)
    values = columns[:, 0, 0] if columns.dim() == 4 else columns  # beside an image, it is a constant plane
    if isinstance(space, spaces.Discrete):
        return values.argmax(1) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        picks = torch.stack([one_hot.argmax(1) for one_hot in values.split(space.nvec.ravel().tolist(), 1)], 1)
        return picks.reshape(-1, *space.shape) + torch.as_tensor(space.start, device=picks.device)
    values = values.reshape(-1, *space.shape)
    return values / 255 if space.dtype == np.uint8 and image_axes(space) else values.clone()
