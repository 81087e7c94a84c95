"""Walk through two matched traces, and say of each tensor whether it agrees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from a3c.parity.align.matching import Matching, Pair, group_of
from a3c.parity.judge.rounding import Rounding
from a3c.parity.measures import Difference, finite, measure, sample
from a3c.parity.trace import KINDS, Key

SIDES = ("A", "B")


@dataclass(frozen=True)
class Finding:
    key: Key  # under A's name, if it has one
    pair: Pair | None
    problem: str = ""  # "unmatched", "missing", "shape", "not finite" or "values"; empty if it agrees
    difference: Difference | None = None
    lacking: int = 0  # the side that has no such tensor


class Walk:
    def __init__(self, matching: Matching, rounding: Rounding) -> None:
        self._matching, self._rounding = matching, rounding
        self._weights: dict[str, np.ndarray] = {}  # a sample of each, [side, element]
        self._moves: dict[Key, np.ndarray] = {}

    def __iter__(self) -> Iterator[list[Finding]]:
        """Yield each step's findings, in the order of the kinds."""
        a, b = self._matching.traces
        for step in sorted(a.steps | b.steps):
            self._moves = {}
            findings = [finding for kind in KINDS if kind in a.kinds & b.kinds for finding in self._examine(step, kind)]
            measured = {finding.key: finding.difference for finding in findings if finding.difference}
            beyond = self._rounding.unexplained(measured, self._moves)
            if findings:
                yield [replace(f, problem="values") if f.key in beyond and not f.problem else f for f in findings]

    def _examine(self, step: int, kind: str) -> Iterator[Finding]:
        traces = self._matching.traces
        for pair in self._matching.pairs:
            if pair.group != group_of(kind):
                continue
            keys = pair.keys(step, kind)
            held = [key in trace for key, trace in zip(keys, traces, strict=True)]
            if all(held):
                yield self._measure(pair, keys[0])
            elif any(held):
                side = held.index(True)
                if kind != "grad" or traces[side].read(keys[side]).any():  # no gradient is a gradient of zeros
                    yield Finding(keys[0], pair, "missing", lacking=1 - side)
        # One side may log more outputs than the other, but with other parameters it is another model.
        if group_of(kind) == "weight":
            first_kind = "weight" if all("weight" in trace.kinds for trace in traces) else "grad"
            for side, keys_alone in enumerate(self._matching.unmatched):
                for first in keys_alone:
                    key = Key(step, kind, first.name)
                    if group_of(first.kind) == "weight" and key in traces[side] and kind in (first_kind, first.kind):
                        yield Finding(key, None, "unmatched", lacking=1 - side)

    def _measure(self, pair: Pair, key: Key) -> Finding:
        if (arrays := self._matching.read(pair, key.step, key.kind)) is None:
            return Finding(key, pair, "shape")
        may_mask = key.kind in ("input", "output")
        difference = measure(*arrays, masks=may_mask)
        if key.kind == "weight":
            now = finite(np.array([sample(array) for array in arrays]))
            if (before := self._weights.get(key.name)) is not None and before.shape == now.shape:
                self._moves[key] = np.abs(now - before).max(axis=0)
            self._weights[key.name] = now
        broken = any(difference.nans) or difference.unlike_infinities or (any(difference.infinities) and not may_mask)
        return Finding(key, pair, "not finite" if broken else "", difference)
