"""The ways in which two frameworks store one tensor, and which of them the values bear out."""

import itertools
import math
import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from a3c.parity.measures import finite, places

Shape = tuple[int, ...]
_NAMES = {
    (1, 0): "transposed",
    (3, 2, 0, 1): "HWIO in B, OIHW in A",
    (2, 3, 1, 0): "OIHW in B, HWIO in A",
    (0, 3, 1, 2): "NHWC in B, NCHW in A",
    (0, 2, 3, 1): "NCHW in B, NHWC in A",
}


@dataclass(frozen=True)
class Layout:
    """How B's tensor becomes A's: its axes are reordered, then one axis that is a flattened table is transposed.

    The second is the flatten order after a convolution: positions × channels against channels × positions.
    """

    axes: tuple[int, ...] | None = None
    table: tuple[int, int, int] | None = None  # the axis, then the rows and the columns in B

    def __str__(self) -> str:
        parts = [_NAMES.get(self.axes, f"axes in the order {self.axes}")] if self.axes else []
        if self.table:
            _, rows, columns = self.table
            parts.append(f"flattened as {rows} x {columns} in B, {columns} x {rows} in A")
        return "; ".join(parts)

    def view(self, b: np.ndarray, shape: Shape) -> np.ndarray | None:
        """Return `b` with its elements in the order of A's, whose `shape` it may lack; None if it cannot fit that."""
        if self.axes:
            if b.ndim != len(self.axes):
                return None
            b = b.transpose(self.axes)
        if not _merges(b.shape, shape):
            return None
        if self.table:
            axis, rows, columns = self.table
            if b.shape[axis : axis + 1] != (rows * columns,):
                return None
            b = b.reshape(*b.shape[:axis], rows, columns, *b.shape[axis + 1 :]).swapaxes(axis, axis + 1)
        return b


def _merges(first: Shape, second: Shape) -> bool:
    """Whether one shape is the other with neighbouring axes merged, such as [T·B] and [T, B, 1]."""
    cuts, others = ({1, *itertools.accumulate(shape, operator.mul)} for shape in (first, second))
    return math.prod(first) == math.prod(second) and (cuts <= others or others <= cuts)


def candidates(a: Shape, b: Shape, tables: Collection[tuple[int, int]] | None) -> list[Layout]:
    """Every layout that the shapes allow, the plainest first. `tables` limits the flatten orders."""
    orders: dict[Shape, Shape] = {}
    every = itertools.permutations(range(len(b))) if len(b) <= 6 else []
    for axes in (tuple(range(len(b))), *(axes for axes in _NAMES if len(axes) == len(b)), *every):
        if _merges(tuple(b[axis] for axis in axes), a):
            orders.setdefault(tuple(axis for axis in axes if b[axis] > 1), axes)  # axes of 1 move nothing
    plain = [Layout(None if list(moved) == sorted(moved) else axes) for moved, axes in orders.items()]
    flattened = [
        Layout(layout.axes, (axis, rows, size // rows))
        for layout in (plain if len(b) <= 3 else [])
        for axis, size in enumerate([b[axis] for axis in layout.axes] if layout.axes else b)
        for rows in _divisors(size)
        if tables is None or (rows, size // rows) in tables
    ]
    return plain + flattened


def _divisors(number: int) -> list[int]:
    small = [divisor for divisor in range(2, math.isqrt(number) + 1) if number % divisor == 0]
    return sorted({*small, *(number // divisor for divisor in small)})


def narrow(layouts: Iterable[Layout], a: np.ndarray, b: np.ndarray) -> list[Layout]:
    """Keep the layouts under which `b` is most like `a`, at any scale. All stay if the values favour none."""
    layouts = list(layouts)
    if not a.size:
        return layouts
    chosen = np.append(places(a.size), a.argmax()) if a.flags.c_contiguous else places(a.size)  # for a sparse one
    wanted, errors = _direction(a.flat[chosen]), []
    for layout in layouts:
        view = layout.view(b, a.shape)
        errors.append(math.inf if view is None else np.linalg.norm(wanted - _direction(view.flat[chosen])))
    # A few numbers can look alike by chance, so they must fit exactly.
    if not min(errors) < (0.5 if a.size >= 32 else 1e-2):
        return layouts
    return [layout for layout, error in zip(layouts, errors, strict=True) if error <= min(errors) + 1e-6]


def _direction(values: np.ndarray) -> np.ndarray:
    values = finite(values.astype(np.float64))
    values -= values.mean()
    return finite(values / np.linalg.norm(values))
