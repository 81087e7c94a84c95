"""Cut a rollout into random minibatches that together hold each step once."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

Index = tuple[np.ndarray, np.ndarray]  # steps and lanes, which broadcast to the minibatch's [T, B]
Unit = Literal["lane", "stretch", "step"]


def minibatches(shape: tuple[int, ...], size: int, unit: Unit, rng: np.random.Generator) -> Iterator[Index]:
    """Yield minibatches of about `size` steps. `unit` is what must stay in one piece.

    A network with a memory needs each whole lane. On images a stretch of a lane is cheaper than scattered steps, since
    the engine computes only the patches that changed.
    """
    steps, lanes = shape
    count = max(1, round(steps * lanes / size))
    if unit == "lane":
        for some in np.array_split(rng.permutation(lanes), min(count, lanes)):
            yield np.arange(steps)[:, None], some[None]
        return
    order = np.broadcast_to(np.arange(steps)[:, None], shape)
    # Each lane begins its stretches at a place of its own, and wraps around.
    order = rng.permuted(order, axis=0) if unit == "step" else (order + rng.integers(steps, size=lanes)) % steps
    for rows in np.array_split(order, min(count, steps)):
        yield rows, np.arange(lanes)[None]
