"""How far apart two tensors are. Sums run over small float64 chunks, so no tensor is ever copied whole."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_CHUNK = 2**15
_SAMPLE = 1024
_LEAST_EPS = 1e-10  # no optimiser's ε is smaller, so none can amplify a gradient below it


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Norms are Euclidean, and each pair is A's, then B's. Elements that are not finite count as 0."""

    size: int
    is_vector: bool
    rounding: float  # the machine epsilon of the coarser dtype; 0 if both hold whole numbers
    nans: tuple[int, int]
    infinities: tuple[int, int]
    unlike_infinities: int  # places where one side is infinite and the other is not the same
    norms: tuple[float, float]
    peaks: tuple[float, float]  # the largest magnitudes
    scale: float  # Σx² / Σ|x|: a typical magnitude, which zeros do not lower
    product: float  # ⟨a, b⟩
    distance: float  # ‖a − b‖
    gap: float  # max |a − b|
    worst: float  # max |a − b| / (the element's magnitude + scale)
    unequal_norm: float  # of the elements that are not exactly equal
    elementwise: float  # ‖(a − b) / each element's magnitude‖, which is what RMSProp or Adam makes of a − b

    @property
    def relative(self) -> float:
        """‖a − b‖ over the larger norm; infinite where there is no telling."""
        if any(self.nans) or self.unlike_infinities or not math.isfinite(self.distance):
            return math.inf
        return self.distance and self.distance / max(self.norms)

    def factor(self, tolerance: float) -> float | None:
        """Return k if b = k·a, and k is not 0."""
        if not 0 < (both := self.norms[0] * self.norms[1]) < math.inf:
            return None
        sine_squared = 1 - (self.product / both) ** 2
        return self.product / self.norms[0] ** 2 if sine_squared <= max(tolerance, 1e-6) ** 2 else None


def chunks(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the elements of arrays of one shape side by side. A chunk is valid until the next."""
    walk = np.nditer(
        arrays,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[np.float64] * len(arrays),
        casting="same_kind",
        buffersize=_CHUNK,
    )
    for chunk in walk:
        yield chunk if isinstance(chunk, tuple) else (chunk,)


def sample(array: np.ndarray) -> np.ndarray:
    """Some elements in float64, from the same places in every array of this size; all of a small one."""
    return array.flat[places(array.size)].astype(np.float64)


@functools.lru_cache(maxsize=256)
def places(size: int) -> np.ndarray:
    return np.arange(size) if size <= _SAMPLE else np.sort(np.random.default_rng(0).integers(size, size=_SAMPLE))


def finite(array: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(array), array, 0)


def measure(a: np.ndarray, b: np.ndarray, *, masks: bool = False) -> Difference:
    """Compare arrays of one shape. With `masks`, huge elements such as a logit of −1e9 do not set the scale."""
    odd, squares, peaks = np.zeros(5, np.int64), np.zeros(3), np.zeros(2)
    total = 0.0
    for x, y in chunks(a, b):
        if not math.isfinite(x.sum() + y.sum()):
            unlike = (np.isinf(x) | np.isinf(y)) & (x != y)
            odd += [found.sum() for found in (np.isnan(x), np.isnan(y), np.isinf(x), np.isinf(y), unlike)]
            x, y = finite(x), finite(y)
        squares += x @ x, y @ y, x @ y
        x, y = np.abs(x), np.abs(y)
        peaks, total = np.maximum(peaks, (x.max(), y.max())), total + x.sum() + y.sum()
    scale = total and squares[:2].sum() / total
    if masks and (magnitudes := np.sort(np.abs(finite(sample(a))))).any():
        magnitudes = magnitudes[magnitudes > 0]
        scale = min(scale, 1000 * magnitudes[len(magnitudes) // 10])

    sums, gap, worst, is_vector = np.zeros(3), 0.0, 0.0, a.size in (1, *a.shape)
    for x, y in chunks(a, b):
        if (unequal := x != y).any():
            x, y = (finite(x), finite(y)) if odd.any() else (x, y)
            gaps, sizes = np.abs(x - y), np.maximum(np.abs(x), np.abs(y)) * unequal
            # In a matrix an exact zero is a dead unit's, and no rounding makes it anything else.
            shares = gaps / (sizes + _LEAST_EPS) * (is_vector or x * y != 0)
            sums += gaps @ gaps, sizes @ sizes, shares @ shares
            gap, worst = max(gap, gaps.max()), max(worst, (gaps / (sizes + (scale or 1e-300))).max())
    distance, unequal_norm, elementwise = np.sqrt(sums).tolist()
    return Difference(
        size=a.size,
        is_vector=is_vector,
        rounding=max((float(np.finfo(x.dtype).eps) for x in (a, b) if x.dtype.kind == "f"), default=0.0),
        nans=(int(odd[0]), int(odd[1])),
        infinities=(int(odd[2]), int(odd[3])),
        unlike_infinities=int(odd[4]),
        norms=(math.sqrt(squares[0]), math.sqrt(squares[1])),
        peaks=(float(peaks[0]), float(peaks[1])),
        scale=float(scale) if math.isfinite(scale) else 0.0,
        product=float(squares[2]),
        distance=distance,
        gap=float(gap),
        worst=float(worst) if math.isfinite(scale) else float(gap and math.inf),
        unequal_norm=unequal_norm,
        elementwise=elementwise,
    )


def fingerprint(array: np.ndarray) -> np.ndarray:
    """The least, the greatest, the mean, the mean magnitude and the root mean square: no layout changes them."""
    low, high, sums = math.inf, -math.inf, np.zeros(3)
    for (x,) in chunks(array):
        x = finite(x)
        low, high = min(low, x.min()), max(high, x.max())
        sums += x.sum(), np.abs(x).sum(), x @ x
    mean, magnitude, square = sums / max(array.size, 1)
    return finite(np.array([low, high, mean, magnitude, math.sqrt(square)]))
