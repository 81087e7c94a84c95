"""Tell apart the faults that multiply a tensor: a sum against a mean, clipping by norm, any other constant."""

import itertools
import math
import operator
from collections.abc import Sequence

from a3c.parity.align.matching import Matching
from a3c.parity.judge.findings import SIDES, Finding
from a3c.parity.measures import chunks
from a3c.parity.report import listed

_CLOSE = 2e-5  # torch adds 1e-6 to the norm that it divides by


def is_round(number: float) -> bool:
    """Whether a person might have typed it. About one number in a thousand passes by chance."""
    return math.isclose(number, float(f"{number:.2g}"), rel_tol=_CLOSE)


class Scalings:
    def __init__(self, matching: Matching, findings: Sequence[Finding], tolerance: float) -> None:
        self._matching, self._step, self._tolerance = matching, findings[0].key.step, tolerance
        self._grads = {f.key.name: f.difference for f in findings if f.key.kind == "grad" and f.difference}
        self._wrong = [f.key.name for f in findings if f.key.kind == "grad" and f.difference and f.problem]

    def explain(self, first: Finding) -> str | None:
        assert first.difference
        _, kind, name = first.key
        factor = first.difference.factor(self._tolerance)
        # One wrong element among many leaves the direction almost as it is.
        if factor is None or abs(factor - 1) < max(first.difference.relative / 2, 3 * self._tolerance):
            return None
        factors = [self._grads[name].factor(self._tolerance) for name in self._wrong]
        all_scaled = bool(factors) and None not in factors
        alike = all_scaled and all(math.isclose(k or 0, factor, rel_tol=30 * self._tolerance) for k in factors)

        ratio = max(abs(factor), 1 / abs(factor))
        count = next((n for n in self._counts() if math.isclose(n, ratio, rel_tol=min(self._tolerance, 1e-4))), None)
        what = f"gradient of {listed(self._wrong if alike else [name], 3)}" if kind == "grad" else f"{kind} {name}"
        times = f"1/{ratio:.5g} of" if 0 < factor < 0.5 and is_round(ratio) else f"{factor:.5g} times"
        if count and factor > 0 and kind in ("output", "loss", "grad"):
            sums, averages = SIDES[::-1] if factor > 1 else SIDES
            return f"a sum against a mean: {sums} sums over {count} where {averages} takes the mean, in the {what}"
        if kind == "grad" and all_scaled and factor > 0 and (clipping := self._clipping()):
            return clipping
        # Any two numbers are some factor apart, so for a single one that needs more to go on.
        if first.difference.size == 1 and not (is_round(ratio) or is_round(1 / ratio) or (alike and kind == "loss")):
            return None
        if kind == "input":
            times = f"1/{ratio:.5g} of" if 0 < factor < 0.5 else times
            return f"the inputs are at another scale: B's {name} is {times} A's"
        sign = ", so a sign is flipped" * (factor < 0)
        return f"a constant factor: B's {what} is {times} A's{sign}"

    def _counts(self) -> set[int]:
        """What a mean might be over: the leading axes of this step's inputs and outputs. 2 is more often a half."""
        counts: set[int] = set()
        for trace in self._matching.traces:
            for key, header in trace.headers.items():
                if key.step == self._step and key.kind in ("input", "output"):
                    counts.update(itertools.accumulate(header.shape[: 2 if key.kind == "input" else 4], operator.mul))
                    counts.update(header.shape[1:3] if key.kind == "output" else ())
        return counts - {0, 1, 2}

    def _clipping(self) -> str | None:
        """A clipped gradient's norm is the limit, which is a round number, or else comes back in a later step."""
        smaller = [
            any(self._grads[name].norms[side] < self._grads[name].norms[1 - side] for name in self._wrong)
            for side in range(2)
        ]
        limits = [self._limit(side, smaller[side]) for side in range(2)]
        if not any(limit and is_smaller for limit, is_smaller in zip(limits, smaller, strict=True)):
            return None
        return f"clipping by norm: {', and '.join(filter(None, limits))}"

    def _limit(self, side: int, is_smaller: bool) -> str | None:
        later = sorted(step for step in self._matching.traces[side].steps if step > self._step)[:4]
        steps = [self._norms(side, step) for step in (self._step, *later)]
        sizes = {"the global": [math.hypot(*n) for n in steps], "each tensor's": [max(n, default=0) for n in steps]}
        found = [how for how, (limit, *_) in sizes.items() if is_round(limit)]
        # If every tensor is clipped by itself, the global norm comes back too, so that is the last resort.
        for how in reversed(sizes) if is_smaller else ():
            limit, *others = sizes[how]
            found += [how] * any(math.isclose(other, limit, rel_tol=_CLOSE) for other in others)
        return f"{SIDES[side]} clips {found[0]} gradient norm at {sizes[found[0]][0]:.4g}" if found else None

    def _norms(self, side: int, step: int) -> list[float]:
        trace = self._matching.traces[side]
        grads = (trace.read(key) for key in trace.headers if key[:2] == (step, "grad"))
        return [math.sqrt(sum(x @ x for (x,) in chunks(grad))) for grad in grads]
