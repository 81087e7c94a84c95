"""Turn the observations of a Gymnasium space into one array: an image with channels last, or a vector."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.task import TaskError

SMALLEST_IMAGE = 20  # the least side that the convolutions take; a smaller grid is flattened
SMALLEST_FLOAT_PICTURE = 36  # with two axes and no bytes, anything smaller is likelier a table
SMALLEST_GRID = 3
MOST_PLANES = 64


class Part(NamedTuple):
    """One of the simple spaces in a space, and its place on the array's last axis."""

    path: tuple[Any, ...]
    space: Any
    axes: tuple[int, ...] | None  # for an image, the order that puts its height and width first
    place: slice
    gain: int  # brightens an image of bytes whose space stops well short of 255, such as a grid of 0 and 1
    is_picture: bool  # an image of bytes, whose 255 is 1 wherever it becomes floats


class Observations:
    """Discrete values become one-hot. Images of one size are stacked, and any other number becomes a constant plane
    behind them. Without such images, or with too many planes, everything is flattened.

    With `grids`, images from 3x3 count too. They hold codes and not brightness, so they become floats.
    `mask_key` names an action mask in a Dict, which is left out beside an image.
    """

    def __init__(self, space: spaces.Space, *, grids: bool = False, mask_key: str = "") -> None:
        self.space = space
        self.mask_key = mask_key
        self._grids = grids
        leaves = [(path, leaf, image_axes(leaf, grids)) for path, leaf in leaves_of(space)]
        if any(axes for path, _, axes in leaves if path[:1] != (mask_key,)):
            leaves = [leaf for leaf in leaves if not mask_key or leaf[0][:1] != (mask_key,)]
        sizes = {(leaf.shape[axes[0]], leaf.shape[axes[1]]) for _, leaf, axes in leaves if axes}
        planes = sum(spaces.flatdim(leaf) for _, leaf, axes in leaves if not axes)
        size = sizes.pop() if len(sizes) == 1 and planes <= MOST_PLANES else ()

        self.parts = []
        end = 0
        for path, leaf, axes in leaves:
            start = end
            end += spaces.flatdim(leaf) // (math.prod(size) if axes else 1)
            is_picture = bool(size and axes and leaf.dtype == np.uint8 and min(size) >= SMALLEST_IMAGE)
            gain = 255 // max(1, int(leaf.high.max())) if is_picture else 1
            self.parts.append(Part(path, leaf, axes if size else None, slice(start, end), gain, is_picture))
        if not end:
            raise TaskError(f"the observation space {space} is empty")
        self.shape: tuple[int, ...] = (*size, end)
        self.dtype = "uint8" if all(part.is_picture for part in self.parts) else "float32"
        self._form = space.shape, space.dtype
        self._is_plain = isinstance(space, spaces.Box) and len(self.shape) == len(space.shape) == 1
        self._states = range(space.start, space.start + space.n) if isinstance(space, spaces.Discrete) else None

    def encode(self, observation: Any, out: np.ndarray) -> None:
        if self._is_plain and type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._form:
            out[...] = observation  # the common case, for which the loop would cost a third of CartPole's step
            return
        if self._states is not None and type(observation) is int and observation in self._states:
            out[...] = 0  # a tabular task, for which the loop would cost as much as the step
            out[observation - self._states.start] = 1
            return
        for path, space, axes, place, gain, is_picture in self.parts:
            value = self._pick(observation, path, space, is_image=bool(axes))
            if axes:
                image = value.transpose(axes).reshape(*self.shape[:2], -1)
                if gain > 1:
                    image = np.minimum(image, 255 // gain) * gain
                out[..., place] = image / np.float32(255) if is_picture and out.dtype != np.uint8 else image
            elif isinstance(space, spaces.Box | spaces.MultiBinary):
                out[..., place] = value.ravel()
            elif (
                (value >= space.start) & (value - space.start < getattr(space, "nvec", place.stop - place.start))
            ).all():
                out[..., place] = spaces.flatten(space, value)
            else:
                raise TaskError(f"{_name(path)} is {value}, which is outside {space}")

    def plain(self) -> "Observations":
        """Return the same encoding for a space of Gymnasium's own classes, which a pickle can carry anywhere."""
        return Observations(plain_space(self.space), grids=self._grids, mask_key=self.mask_key)

    def __str__(self) -> str:
        return " + ".join(map(self._describe, self.parts))

    def _pick(self, observation: Any, path: tuple[Any, ...], space: Any, *, is_image: bool) -> np.ndarray:
        try:
            for key in path:
                observation = observation[key]
            value = np.asarray(observation)
        except (LookupError, TypeError, ValueError):
            raise TaskError(f"{_name(path)} is missing, or is no array; the space is {self.space}") from None
        # Floats in place of an image's bytes have most likely been scaled already, and would all round to 0.
        whole = space.dtype == np.uint8 if is_image else not isinstance(space, spaces.Box | spaces.MultiBinary)
        if value.shape != space.shape or value.dtype.kind not in ("biu" if whole else "biuf"):
            raise TaskError(
                f"{_name(path)} is {value.dtype} {list(value.shape)}, "
                f"but its space has {space.dtype} {list(space.shape)}"
            )
        if value.dtype != space.dtype and space.dtype.kind in "iu" and value.size:
            limits = np.iinfo(space.dtype)
            if value.min() < limits.min or value.max() > limits.max:
                outside = value.min() if value.min() < limits.min else value.max()
                raise TaskError(f"{_name(path)} holds {outside}, which its space's {space.dtype} cannot")
        return value

    def _describe(self, part: Part) -> str:
        path, space, axes, _, gain, _ = part
        words = f"{'.'.join(map(str, path))} " if path else ""
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            words += f"{space} one-hot"
        elif axes:
            words += f"{space.dtype} {list(space.shape)} image"
            words += ", channels first" if axes[0] > 0 else ""
            words += f", times {gain}" if gain > 1 else ""
        else:
            words += f"{space.dtype} {list(space.shape)}" + (" flattened" if len(space.shape) > 1 else "")
        return f"{words} as planes" if len(self.shape) == 3 and not axes else words


def leaves_of(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield the spaces in a nest of Dicts and Tuples, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves_of(inner, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise TaskError(
            f"{_name(path)} is of the space {type(space).__name__}, which is not supported; "
            "Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and Dicts of them are"
            + (": leave it out with --observation-keys" if len(path) == 1 and isinstance(path[0], str) else "")
        )


def plain_space(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, plain_space(inner)) for key, inner in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(plain_space, space))
    if isinstance(space, spaces.Box):
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n, start=space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec, space.dtype, start=space.start)
    return spaces.MultiBinary(space.n)


def image_axes(space: Any, grids: bool = False) -> tuple[int, ...] | None:
    """Return the axes of an image in the order height, width, then the rest; None if this is no image."""
    shape = space.shape
    if not isinstance(space, spaces.Box) or not 2 <= len(shape) <= 4:
        return None
    smallest = SMALLEST_GRID if grids else SMALLEST_IMAGE
    if len(shape) == 2:
        return (
            (0, 1) if min(shape) >= (smallest if grids or space.dtype == np.uint8 else SMALLEST_FLOAT_PICTURE) else None
        )
    top = len(shape) - (2 if shape[-3] < shape[-1] else 3)  # the channels are at the shorter end
    if shape[-3] == shape[-2] < shape[-1] and shape[-2] < SMALLEST_IMAGE:  # but a square grid may have many
        top = len(shape) - 3
    if min(shape[top : top + 2]) < smallest:
        return None
    return (top, top + 1, *(axis for axis in range(len(shape)) if axis not in (top, top + 1)))


def _name(path: tuple[Any, ...]) -> str:
    return "the observation" + "".join(f"[{key!r}]" for key in path)
