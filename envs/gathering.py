"""Copy the observations and masks of several environments into columns, so that they can be encoded as one batch."""

from typing import Any

import numpy as np
from gymnasium import spaces

from envs.masks import MaskReader
from envs.observations import Observations, Part
from envs.spaces import is_categorical, value_at
from envs.task import TaskSpec


class Gatherer:
    """Each value is copied as it comes, since a task may write its next one into the same array."""

    def __init__(self, encoding: Observations, reader: MaskReader, spec: TaskSpec, rows: int) -> None:
        self._encoding = encoding
        self._reader = reader
        self._columns = {part.path: _column(part, rows) for part in encoding.parts}
        self._plan = [
            (part.path, self._columns[part.path], part.space.shape, part.space.dtype, part) for part in encoding.parts
        ]
        self._mask_shape = (sum(spec.choices),)
        self._masks = np.ones((rows, *self._mask_shape), np.float32)
        in_observation = self._columns.get((reader.key,), self._masks[:0])
        self.takes_masks = spec.masked and in_observation.shape != self._masks.shape  # or `put` has copied them already
        if spec.masked and not self.takes_masks:
            self._masks = in_observation

    def put(self, row: int, observation: Any) -> None:
        for path, column, shape, dtype, part in self._plan:
            try:
                value = observation
                for key in path:
                    value = value[key]
                # What has exactly its space's form needs no further look, which would cost as much as a simple task.
                if (not shape and type(value) is int) or (value.shape == shape and value.dtype == dtype):
                    column[row] = value
                    continue
            except (LookupError, TypeError, AttributeError, OverflowError):
                pass
            column[row] = value_at(observation, path, part.space, is_image=bool(part.axes))

    def put_mask(self, row: int, value: Any, ended: bool) -> None:
        is_plain = type(value) is np.ndarray and value.shape == self._mask_shape and value.dtype.kind in "biuf"
        self._masks[row] = value if is_plain else self._reader.checked(value, ended=ended)

    def encode(self, out: np.ndarray) -> None:
        self._encoding.encode_batch(self._columns, out)

    def masks(self, acting: np.ndarray) -> np.ndarray:
        return self._reader.settle(self._masks, acting)


def _column(part: Part, rows: int) -> np.ndarray:
    space = part.space
    if is_categorical(space):
        return np.full((rows, *space.shape), space.start, np.int64)
    is_bytes = part.axes and isinstance(space, spaces.Box) and space.dtype == np.uint8
    return np.zeros((rows, *space.shape), np.uint8 if is_bytes else np.float32)
