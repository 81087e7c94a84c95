"""Turn the observations of a Gymnasium space into one array: an image with channels last, or a vector."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.task import TaskError

SMALLEST_IMAGE = 20  # the least side that the convolutions take; a smaller grid is flattened
SMALLEST_FLOAT_PICTURE = 36  # with two axes and no bytes, anything smaller is likelier a table
MOST_PLANES = 64


class _Part(NamedTuple):
    """One of the simple spaces in a space, and its place on the array's last axis."""

    path: tuple[Any, ...]
    space: Any
    axes: tuple[int, ...] | None  # for an image, the order that puts its height and width first
    place: slice
    gain: int  # brightens an image of bytes whose space stops well short of 255, such as a grid of 0 and 1


class Observations:
    """Discrete values become one-hot. Images of one size are stacked, and any other number becomes a constant plane
    behind them. Without such images, or with too many planes, everything is flattened.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        leaves = [(path, leaf, _image_axes(leaf)) for path, leaf in _leaves(space, ())]
        sizes = {(leaf.shape[axes[0]], leaf.shape[axes[1]]) for _, leaf, axes in leaves if axes}
        planes = sum(spaces.flatdim(leaf) for _, leaf, axes in leaves if not axes)
        size = sizes.pop() if len(sizes) == 1 and planes <= MOST_PLANES else ()

        self._parts, end = [], 0
        for path, leaf, axes in leaves:
            start, end = end, end + spaces.flatdim(leaf) // (math.prod(size) if axes else 1)
            gain = 255 // max(1, int(leaf.high.max())) if size and axes and leaf.dtype == np.uint8 else 1
            self._parts.append(_Part(path, leaf, axes if size else None, slice(start, end), gain))
        if not end:
            raise TaskError(f"the observation space {space} is empty")
        self.shape: tuple[int, ...] = (*size, end)
        self.dtype = "uint8" if all(part.axes and part.space.dtype == np.uint8 for part in self._parts) else "float32"
        self._form = space.shape, space.dtype
        self._is_plain = isinstance(space, spaces.Box) and len(self.shape) == len(space.shape) == 1

    def encode(self, observation: Any, out: np.ndarray) -> None:
        if self._is_plain and type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._form:
            out[...] = observation  # the common case, for which the loop would cost a third of CartPole's step
            return
        for path, space, axes, place, gain in self._parts:
            value = self._pick(observation, path, space, is_image=bool(axes))
            if axes:
                image = value.transpose(axes).reshape(*self.shape[:2], -1)
                if gain > 1:
                    image = np.minimum(image, 255 // gain) * gain
                out[..., place] = image / np.float32(255) if space.dtype == np.uint8 != out.dtype else image
            elif isinstance(space, spaces.Box | spaces.MultiBinary):
                out[..., place] = value.ravel()
            elif (
                (value >= space.start) & (value - space.start < getattr(space, "nvec", place.stop - place.start))
            ).all():
                out[..., place] = spaces.flatten(space, value)
            else:
                raise TaskError(f"{_name(path)} is {value}, which is outside {space}")

    def __str__(self) -> str:
        return " + ".join(map(self._describe, self._parts))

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
        return value

    def _describe(self, part: _Part) -> str:
        path, space, axes, _, gain = part
        words = f"{'.'.join(map(str, path))} " if path else ""
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            words += f"{space} one-hot"
        elif axes:
            words += (
                f"{space.dtype} {list(space.shape)} image"
                + ", channels first" * (axes[0] > 0)
                + f", times {gain}" * (gain > 1)
            )
        else:
            words += f"{space.dtype} {list(space.shape)}" + " flattened" * (len(space.shape) > 1)
        return words + " as planes" * (len(self.shape) == 3 and not axes)


def _leaves(space: spaces.Space, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise TaskError(
            f"{_name(path)} is of the space {type(space).__name__}, which is not supported; "
            "Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and Dicts of them are"
        )


def _image_axes(space: Any) -> tuple[int, ...] | None:
    """Return the axes of an image in the order height, width, then the rest; None if this is no image."""
    shape = space.shape
    if not isinstance(space, spaces.Box) or not 2 <= len(shape) <= 4:
        return None
    if len(shape) == 2:
        return (0, 1) if min(shape) >= (SMALLEST_IMAGE if space.dtype == np.uint8 else SMALLEST_FLOAT_PICTURE) else None
    top = len(shape) - (2 if shape[-3] < shape[-1] else 3)  # the channels are at the shorter end
    if min(shape[top : top + 2]) < SMALLEST_IMAGE:
        return None
    return (top, top + 1, *(axis for axis in range(len(shape)) if axis not in (top, top + 1)))


def _name(path: tuple[Any, ...]) -> str:
    return "the observation" + "".join(f"[{key!r}]" for key in path)
