"""What rounding explains.

Inputs, outputs, losses and gradients are judged element by element. Weights are judged by how much further apart one
update has moved them, since an update is tiny beside the weight and a fault in it would pass any test of the weight.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from a3c.parity.measures import Difference, sample
from a3c.parity.trace import KINDS, Key, Trace

_ROUNDINGS = 256  # that a long sum or a deep network piles up in one step
_SINGLE = _ROUNDINGS * float(np.finfo(np.float32).eps)
_DOUBLE = 1e-9
_DRIFT_GAIN = 50  # how much a network may magnify the relative distance between the two sides' weights
_CANCELLATION = 30  # the error in a gradient for each unit of error in an output, with room to spare
_WIDEST = 100  # times the tolerance: past this, neither is an excuse
_FEW = 8  # fewer elements may all be small by cancellation, and so borrow a scale
_MEMORY = 0.9  # of an optimiser, for an error in one gradient


def default_tolerance(*traces: Trace) -> float:
    return _SINGLE if any(map(_is_single, traces)) else _DOUBLE


def _is_single(trace: Trace) -> bool:
    floats = [key for key, header in trace.headers.items() if header.dtype.kind == "f"]
    computed = [key for key in floats if key.kind != "input"] or floats
    if not computed or any(trace.headers[key].dtype.itemsize <= 4 for key in computed):
        return bool(computed)
    # Many writers store float32 results as float64.
    samples = (sample(trace.read(key)) for key in computed[-4:])
    return all(np.array_equal(values, values.astype(np.float32)) for values in samples)


class Rounding:
    """Judges the steps in order, and remembers what the two sides have been allowed so far."""

    def __init__(self, tolerance: float) -> None:
        self._base = tolerance
        self.tolerances = dict.fromkeys(KINDS, tolerance)  # in the last step
        self.widest = tolerance
        self.epsilon = tolerance / _ROUNDINGS  # of one rounding
        self.noise: dict[str, None] = {}  # gradients that were too small to judge
        self._scales: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._weights: dict[str, Difference] = {}
        self._amplified: dict[str, float] = defaultdict(float)

    def unexplained(self, found: Mapping[Key, Difference], moves: Mapping[Key, np.ndarray]) -> set[Key]:
        """Return the keys of one step that differ by too much. `moves` are samples of each weight's update's size."""
        self._widen(found)
        largest: dict[str, float] = defaultdict(float)
        for key, difference in found.items():
            largest[key.kind] = max(largest[key.kind], difference.scale)
            if key.kind == "grad":
                self._amplified[key.name] = max(self._amplified[key.name], difference.elementwise)
        largest["loss"] = max(largest["loss"], largest["output"])  # a loss may be a sum that cancels to nothing
        largest["input"] = largest["output"] = 0  # these are in units of their own

        beyond = set()
        for key, difference in found.items():
            if key.kind == "weight":
                explained = self._explains_weight(key, difference, moves.get(key))
                self._weights[key.name] = difference
                self._amplified[key.name] *= _MEMORY
            else:
                explained = self._explains(key, difference, largest[key.kind])
                self._scales[key[1:]].append(difference.scale)
            if not explained:
                beyond.add(key)
        return beyond

    def _widen(self, found: Mapping[Key, Difference]) -> None:
        """Allow for what follows from the rounding so far: in the weights, and in this step's outputs."""
        weights = [weight for name, weight in self._weights.items() if name not in self.noise]
        distance, norm = math.hypot(*(w.distance for w in weights)), math.hypot(*(w.norms[0] for w in weights))
        forward = self._base + _DRIFT_GAIN * (distance / norm if 0 < norm < math.inf else 0)
        # A temporal difference is about 1 − γ of the values that it is made of, and has all of their rounding. That
        # shows as gradients that are small beside the outputs' error.
        outputs = [d for key, d in found.items() if key.kind == "output" and 0 < d.rounding < self._base]
        gap = max((min(d.gap, 32 * self.epsilon * d.scale) for d in outputs), default=0)
        peak = max((max(d.peaks) for key, d in found.items() if key.kind == "grad"), default=0)
        backward = forward + self._base + (min(_CANCELLATION * gap / peak, _WIDEST / 3 * self._base) if peak else 0)
        limit = max(self._base, min(_WIDEST * self._base, 0.01))
        self.tolerances = {kind: min(backward if kind in ("loss", "grad") else forward, limit) for kind in KINDS}
        self.widest = max(self.widest, min(forward, limit))

    def _explains(self, key: Key, difference: Difference, largest_peer: float) -> bool:
        if not difference.rounding:
            return not difference.gap
        if difference.worst <= max(self.tolerances[key.kind], 2 * difference.rounding):
            return True
        # A result that has shrunk, as gradients do, keeps the rounding of the large numbers that it is made of.
        earlier = self._scales[key[1:]] if key.kind != "input" else []
        tolerance = self.tolerances["output"]
        floor = tolerance / 16 * earlier[0] if earlier else 0.0
        if difference.size < _FEW:
            usual = float(np.median(earlier[-9:])) if earlier else 0.0
            floor = max(floor, tolerance * max(usual, largest_peer / 64))
        if difference.gap <= floor:
            return True
        # A gradient that is zero on paper, such as a bias's before batch normalisation, is rounding and no more.
        if key.kind == "grad" and difference.is_vector and max(difference.peaks) <= self._base * largest_peer:
            self.noise[key.name] = None
            return True
        return False

    def _explains_weight(self, key: Key, difference: Difference, moves: np.ndarray | None) -> bool:
        stored = 2 * max(self.epsilon, difference.rounding)
        if moves is None or not moves.size:
            return difference.worst <= (max(stored, self._base) if key.step else stored)
        allowed = (
            self._weights[key.name].distance
            + stored * difference.unequal_norm
            + self.tolerances["weight"] * math.sqrt(difference.size * np.mean(moves**2))
            # Adam and RMSProp give every element a step of one size, even one whose gradient is mostly rounding.
            + 2 * moves.max() * self._amplified[key.name]
        )
        return bool(difference.distance <= allowed < math.inf)
