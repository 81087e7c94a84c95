"""Walk, copy and stack the nests of Dicts and Tuples that observations and actions come in."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.task import TaskError

Path = tuple[Any, ...]  # the keys that lead to one of the simple spaces in a nest
Columns = dict[Path, np.ndarray]  # a batch of observations: an array with a row for each, for each simple space


def leaves_of(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the simple spaces in a nest, each with its path."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves_of(inner, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise TaskError(
            f"{name_of(path)} is of the space {type(space).__name__}, which is not supported; "
            "Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and Dicts of them are"
            + (": leave it out with --observation-keys" if len(path) == 1 and isinstance(path[0], str) else "")
        )


def map_leaves(space: Any, change: Callable[[Any], spaces.Space], *, sort_keys: bool = False) -> spaces.Space:
    """Return the same nest with each simple space changed."""
    inner = functools.partial(map_leaves, change=change, sort_keys=sort_keys)
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str) if sort_keys else space.spaces
        return spaces.Dict([(key, inner(space[key])) for key in keys])
    return spaces.Tuple(map(inner, space)) if isinstance(space, spaces.Tuple) else change(space)


def nest(space: Any, value_of: Callable[[Path], Any], path: Path = ()) -> Any:
    """Return the values of a space's paths, in dicts and tuples as the space has them."""
    if isinstance(space, spaces.Dict):
        return {key: nest(inner, value_of, (*path, key)) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(inner, value_of, (*path, index)) for index, inner in enumerate(space))
    return value_of(path)


def part_of(nested: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def value_at(
    observation: Any, path: Path, space: Any, *, is_image: bool = False, rows: tuple[int, ...] = ()
) -> np.ndarray:
    """Return one part of an observation, or of a batch of `rows`. Refuse what its simple space cannot hold.

    The result may be a view.
    """
    try:
        value = np.asarray(part_of(observation, path))
    except (LookupError, TypeError, ValueError):
        raise TaskError(f"{name_of(path)} is missing, or is no array; its space is {space}") from None
    # Floats in place of an image's bytes have most likely been scaled already, and would all round to 0.
    whole = space.dtype == np.uint8 if is_image else is_categorical(space)
    shape = (*rows, *space.shape)
    if value.shape != shape or value.dtype.kind not in ("biu" if whole else "biuf"):
        wanted = f"{rows[0]} rows of its space have" if rows else "its space has"
        raise TaskError(
            f"{name_of(path)} is {value.dtype} {list(value.shape)}, but {wanted} {space.dtype} {list(shape)}"
        )
    if value.dtype != space.dtype and space.dtype.kind in "iu" and value.size:
        limits = np.iinfo(space.dtype)
        if value.min() < limits.min or value.max() > limits.max:
            outside = value.min() if value.min() < limits.min else value.max()
            raise TaskError(f"{name_of(path)} holds {outside}, which its space's {space.dtype} cannot")
    return value


def is_categorical(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def categories(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the first value and the number of values of each pick in a Discrete or a MultiDiscrete."""
    counts = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n
    return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)


def plain_space(space: spaces.Space) -> spaces.Space:
    """Return it in Gymnasium's own classes, which a pickle can carry anywhere."""
    return map_leaves(space, _plain)


def _plain(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Box):
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if isinstance(space, spaces.Discrete):
        dtype: dict[str, Any] = {} if space.dtype == np.int64 else {"dtype": space.dtype}  # early Gymnasiums take none
        return spaces.Discrete(space.n, start=space.start, **dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec, space.dtype, start=space.start)
    return spaces.MultiBinary(space.n)


def stacked_space(space: spaces.Space, depth: int) -> spaces.Space:
    """Give each simple space a first axis of this length. Unlike in Gymnasium's batches, categories stay categories."""

    def repeated(values: Any) -> np.ndarray:
        return np.stack([values] * depth)

    def stacked(leaf: Any) -> spaces.Space:
        if isinstance(leaf, spaces.Box):
            return spaces.Box(repeated(leaf.low), repeated(leaf.high), dtype=leaf.dtype)
        if isinstance(leaf, spaces.MultiBinary):
            return spaces.MultiBinary((depth, *leaf.shape))
        counts = leaf.nvec if isinstance(leaf, spaces.MultiDiscrete) else leaf.n
        return spaces.MultiDiscrete(repeated(counts), leaf.dtype, start=repeated(leaf.start))

    return map_leaves(space, stacked)


def name_of(path: Path) -> str:
    return "the observation" + "".join(f"[{key!r}]" for key in path)
