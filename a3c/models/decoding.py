"""Give a model its observations in the shapes of their own space, from the one array in which they travel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from envs.observations import Observations, Part
from envs.spaces import categories, is_categorical, nest


def decode(encoding: Observations, batch: Tensor) -> Any:
    """Return a tensor [N, *shape] for each simple space, nested in dicts and tuples as the space is."""
    leaves = {part.path: _leaf(part, batch[..., part.place]) for part in encoding.parts}
    nested = nest(encoding.space, leaves.get)
    if encoding.mask_key and not any(map(encoding.is_mask, leaves)):
        del nested[encoding.mask_key]
    return nested


def _leaf(part: Part, columns: Tensor) -> Tensor:
    space = part.space
    if part.axes:
        image = columns.reshape(-1, *(space.shape[axis] for axis in part.axes))
        return image.permute(0, *(1 + np.argsort(part.axes)).tolist()).clone(memory_format=torch.contiguous_format)
    values = columns[:, 0, 0] if columns.dim() == 4 else columns  # beside an image, it is a constant plane
    if is_categorical(space):
        starts, counts = categories(space)
        picks = torch.stack([one_hot.argmax(1) for one_hot in values.split(counts.tolist(), 1)], 1)
        return (picks + torch.tensor(starts.tolist(), device=picks.device)).reshape(-1, *space.shape)
    values = values.reshape(-1, *space.shape)
    return values / 255 if part.is_flat_picture else values.clone()
