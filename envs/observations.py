"""Turn the observations of a Gymnasium space into one array: an image with channels last, or a vector."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.spaces import Columns, Path, categories, is_categorical, leaves_of, map_leaves, name_of, plain_space, value_at
from envs.task import TaskError

SMALLEST_IMAGE = 20  # the least side that the convolutions take; a smaller grid is flattened
SMALLEST_FLOAT_PICTURE = 36  # with two axes and no bytes, anything smaller is likelier a table
SMALLEST_GRID = 3
MOST_PLANES = 64


class Part(NamedTuple):
    """One of the simple spaces in a space, and its place on the array's last axis."""

    path: Path
    space: Any
    axes: tuple[int, ...] | None  # for an image, the order that puts its height and width first
    place: slice
    gain: int  # brightens an image of bytes whose space stops well short of 255, such as a grid of 0 and 1
    is_picture: bool  # an image of bytes, whose 255 is 1 wherever it becomes floats
    is_flat_picture: bool  # an image of bytes that had to be flattened, and so keeps its values


class Observations:
    """The one description of where each number of an observation goes. Training, agents and ONNX all follow it.

    Discrete values become one-hot. Images of one size are stacked, and any other number becomes a constant plane
    behind them. Without such images, or with too many planes, everything is flattened.

    grids: images from 3x3 count too. They hold codes and not brightness, so they become floats.
    mask_key: names an action mask in a Dict, which is left out beside an image.
    stack: above 1, each part's first axis is time. A single frame then decides what is an image.
    sort_keys: a Dict's parts lie in the order of their names, whichever order the task lists them in.
    """

    def __init__(
        self, space: spaces.Space, *, grids: bool = False, mask_key: str = "", stack: int = 1, sort_keys: bool = True
    ) -> None:
        self.space: Any = map_leaves(space, lambda leaf: leaf, sort_keys=sort_keys)
        self.mask_key = mask_key
        self._options: dict[str, Any] = {"grids": grids, "mask_key": mask_key, "stack": stack, "sort_keys": sort_keys}
        stacked = stack > 1
        leaves = [(path, leaf, image_axes(leaf, grids, stacked=stacked)) for path, leaf in leaves_of(self.space)]
        if any(axes for path, _, axes in leaves if not self.is_mask(path)):
            leaves = [leaf for leaf in leaves if not self.is_mask(leaf[0])]
        sizes = {(leaf.shape[axes[0]], leaf.shape[axes[1]]) for _, leaf, axes in leaves if axes}
        planes = sum(_width(leaf) for _, leaf, axes in leaves if not axes)
        size = sizes.pop() if len(sizes) == 1 and planes <= MOST_PLANES * stack else ()

        self.parts = []
        end = 0
        for path, leaf, axes in leaves:
            start = end
            end += _width(leaf) // (math.prod(size) if axes else 1)
            of_bytes = bool(axes) and leaf.dtype == np.uint8
            is_picture = of_bytes and bool(size) and min(size) >= SMALLEST_IMAGE
            gain = 255 // max(1, int(leaf.high.max())) if is_picture else 1
            place = slice(start, end)
            self.parts.append(Part(path, leaf, axes if size else None, place, gain, is_picture, of_bytes and not size))
        if not end:
            raise TaskError(f"the observation space {space} is empty")
        self.shape: tuple[int, ...] = (*size, end)
        self.dtype = "uint8" if all(part.is_picture for part in self.parts) else "float32"
        self._codes = {part.path: _Code(part) for part in self.parts if is_categorical(part.space)}
        self._form = space.shape, space.dtype
        self._is_plain = isinstance(space, spaces.Box) and len(self.shape) == len(space.shape) == 1
        self._states = range(int(space.start), int(space.start) + end) if isinstance(space, spaces.Discrete) else None

    def is_mask(self, path: Path) -> bool:
        return bool(self.mask_key) and path[:1] == (self.mask_key,)

    def encode(self, observation: Any, out: np.ndarray) -> None:
        if self._is_plain and type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._form:
            out[...] = observation  # the common case, for which the loop would cost a third of CartPole's step
            return
        if self._states is not None and type(observation) is int and observation in self._states:
            out[...] = 0  # a tabular task, for which the loop would cost as much as the step
            out[observation - self._states.start] = 1
            return
        for path, space, axes, place, gain, is_picture, _ in self.parts:
            value = value_at(observation, path, space, is_image=bool(axes))
            if axes:
                image = value.transpose(axes).reshape(*self.shape[:2], -1)
                if gain > 1:
                    image = np.minimum(image, 255 // gain) * gain
                out[..., place] = image / np.float32(255) if is_picture and out.dtype != np.uint8 else image
            else:
                out[..., place] = _one_hot(value, path, space) if is_categorical(space) else value.ravel()

    def encode_batch(self, columns: Columns, out: np.ndarray) -> None:
        """As `encode` for each row of `out`, from columns whose shapes and dtypes have been checked."""
        rows = len(out)
        for path, _, axes, place, gain, is_picture, _ in self.parts:
            values = columns[path]
            if axes:
                images = values.transpose(0, *(axis + 1 for axis in axes)).reshape(rows, *self.shape[:2], -1)
                if gain > 1:
                    images = np.minimum(images, 255 // gain) * gain
                out[..., place] = images / np.float32(255) if is_picture and out.dtype != np.uint8 else images
            else:
                flat = self._codes[path].of(values) if path in self._codes else values.reshape(rows, -1)
                out[..., place] = flat if out.ndim == 2 else flat[:, None, None]

    def plain(self) -> "Observations":
        """Return the same encoding for a space of Gymnasium's own classes, which a pickle can carry anywhere."""
        return Observations(plain_space(self.space), **self._options)

    def names(self) -> tuple[str, ...]:
        """Return each part's path and width, such as "arm.angles (3)"; nothing if the space is a simple one."""
        return tuple(
            f"{'.'.join(map(str, part.path))} ({part.place.stop - part.place.start})"
            for part in self.parts
            if part.path
        )

    def __str__(self) -> str:
        return " + ".join(map(self._describe, self.parts))

    def _describe(self, part: Part) -> str:
        path, space, axes, _, gain, *_ = part
        words = f"{'.'.join(map(str, path))} " if path else ""
        if is_categorical(space):
            words += f"{space} one-hot"
        elif axes:
            words += f"{space.dtype} {list(space.shape)} image"
            words += ", channels first" if axes[0] > 0 else ""
            words += f", times {gain}" if gain > 1 else ""
        else:
            words += f"{space.dtype} {list(space.shape)}" + (" flattened" if len(space.shape) > 1 else "")
        return f"{words} as planes" if len(self.shape) == 3 and not axes else words


class _Code:
    """The one-hot codes of a batch of one part's values."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._starts, self._counts = categories(part.space)

    @cached_property
    def _options(self) -> np.ndarray:
        """Made at the first use, so that a huge space is refused before it takes memory."""
        return np.concatenate([start + np.arange(n) for start, n in zip(self._starts, self._counts, strict=True)])

    def of(self, values: np.ndarray) -> np.ndarray:
        picks = values.reshape(len(values), -1)
        codes = (picks if len(self._counts) == 1 else picks.repeat(self._counts, axis=1)) == self._options
        if np.count_nonzero(codes) != picks.size:
            path, space, *_ = self._part
            raise TaskError(f"{name_of(path)} is {values[codes.sum(1).argmin()]}, which is outside {space}")
        return codes


def _width(space: Any) -> int:
    return int(categories(space)[1].sum()) if is_categorical(space) else math.prod(space.shape)


def _one_hot(value: np.ndarray, path: Path, space: Any) -> np.ndarray:
    starts, counts = categories(space)
    picks = value.ravel().astype(np.int64) - starts
    if ((picks < 0) | (picks >= counts)).any():
        raise TaskError(f"{name_of(path)} is {value}, which is outside {space}")
    ends = counts.cumsum()
    code = np.zeros(ends[-1], np.float32)
    code[ends - counts + picks] = 1
    return code


def image_axes(space: Any, grids: bool = False, *, stacked: bool = False) -> tuple[int, ...] | None:
    """Return the axes of an image in the order height, width, then the rest; None if this is no image."""
    if not isinstance(space, spaces.Box):
        return None
    if not stacked:
        return _frame_axes(space.shape, space.dtype, grids)
    axes = _frame_axes(space.shape[1:], space.dtype, grids)
    return (axes[0] + 1, axes[1] + 1, 0, *(axis + 1 for axis in axes[2:])) if axes else None


def _frame_axes(shape: tuple[int, ...], dtype: Any, grids: bool) -> tuple[int, ...] | None:
    if not 2 <= len(shape) <= 4:
        return None
    smallest = SMALLEST_GRID if grids else SMALLEST_IMAGE
    if len(shape) == 2:
        return (0, 1) if min(shape) >= (smallest if grids or dtype == np.uint8 else SMALLEST_FLOAT_PICTURE) else None
    top = len(shape) - (2 if shape[-3] < shape[-1] else 3)  # the channels are at the shorter end
    if shape[-3] == shape[-2] < shape[-1] and shape[-2] < SMALLEST_IMAGE:  # but a square grid may have many
        top = len(shape) - 3
    if min(shape[top : top + 2]) < smallest:
        return None
    return (top, top + 1, *(axis for axis in range(len(shape)) if axis not in (top, top + 1)))
