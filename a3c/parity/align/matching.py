"""Decide which tensor of one trace is which of the other.

Equal names always pair, so two tensors that a port has swapped are a fault and never a renaming. The rest pair by
their first values, then by the layer that they belong to, and failing that by their size.
"""

import difflib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from a3c.errors import BadInput
from a3c.parity.align.layouts import Layout, candidates, narrow
from a3c.parity.measures import fingerprint
from a3c.parity.trace import Key, Trace

GROUPS = ("weight", "input", "output", "loss")  # a gradient has its weight's name and layout
_SAME, _CLOSE = 1e-5, 2e-3  # between fingerprints: float32's rounding and float16's

Names = dict[str, list[Key]]
Prints = dict[tuple[int, str], np.ndarray]


def group_of(kind: str) -> str:
    return "weight" if kind == "grad" else kind


@dataclass(frozen=True)
class Pair:
    group: str
    a: str
    b: str
    by: str  # "name", "request", "values", "layer" or "size"
    layout: Layout = Layout()  # noqa: RUF009

    def keys(self, step: int, kind: str) -> tuple[Key, Key]:
        return Key(step, kind, self.a), Key(step, kind, self.b)


class Matching:
    """`pairs` are in A's order. `unmatched` has the first key of each name that has no partner, in A and in B."""

    def __init__(self, a: Trace, b: Trace, requested: Mapping[str, str]) -> None:
        self.traces = a, b
        self.pairs: list[Pair] = []
        self.unmatched: tuple[list[Key], list[Key]] = [], []
        self._tables: set[tuple[int, int]] = set()
        for group in GROUPS:
            names = _names(a, group), _names(b, group)
            found = self._pair_names(group, *names, requested)
            # Dense weights come first, since they alone may show a flatten order that the others then share.
            for name in sorted(found, key=lambda name: len(a.headers[names[0][name][0]].shape) != 2):
                found[name] = self._lay_out(found[name], names[0][name])
            self.pairs += [found[name] for name in names[0] if name in found]
            for side, taken in enumerate((set(found), {pair.b for pair in found.values()})):
                self.unmatched[side].extend(keys[0] for name, keys in names[side].items() if name not in taken)
        if unmet := requested.items() - {(pair.a, pair.b) for pair in self.pairs}:
            ours, theirs = min(unmet)
            raise BadInput(f"cannot match {ours} in A with {theirs} in B: each must exist, be of one kind and be free")

    def read(self, pair: Pair, step: int, kind: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return both tensors in one shape, with their elements in A's order; None if the shapes clash."""
        a, b = (trace.read(key) for trace, key in zip(self.traces, pair.keys(step, kind), strict=True))
        view = pair.layout.view(b, a.shape)
        return None if view is None else (a.reshape(view.shape), view)

    def _pair_names(self, group: str, ours: Names, theirs: Names, requested: Mapping[str, str]) -> dict[str, Pair]:
        found: dict[str, Pair] = {}
        free = dict.fromkeys(theirs)

        def take(a: str, b: str, by: str) -> None:
            if a in ours and a not in found and b in free:
                found[a] = Pair(group, a, b, by)
                del free[b]

        for a, b in requested.items():
            take(a, b, "request")
        for name in ours:
            take(name, name, "name")

        sizes = [
            {name: self._size(side, keys) for name, keys in names.items()} for side, names in enumerate((ours, theirs))
        ]
        options = [(a, b) for a in ours if a not in found for b in free if sizes[0][a] == sizes[1][b]]
        prints_a = {a: self._prints(0, ours[a]) for a in {a for a, _ in options}}
        prints_b = {b: self._prints(1, theirs[b]) for b in {b for _, b in options}}
        rank_a, rank_b = ({name: rank for rank, name in enumerate(names)} for names in (ours, theirs))
        evidence = {(a, b): _weigh(prints_a[a], prints_b[b], sizes[0][a]) for a, b in options}

        def cost(option: tuple[str, str]) -> tuple[object, ...]:
            a, b = option
            _, levels, proportional = evidence[option]
            likeness = difflib.SequenceMatcher(None, a.lower(), b.lower()).ratio()
            in_one_layer = (_layer(a), _layer(b)) in layers
            return levels, not in_one_layer, not proportional, -likeness * (likeness > 0.6), rank_a[a] + rank_b[b]

        # The sure pairs go first: a bias of zeros says nothing, but the layer of its weight does.
        for by in ("values", "size"):
            layers = {(_layer(pair.a), _layer(pair.b)) for pair in found.values() if _layer(pair.a)}
            left = [(a, b) for a, b in options if a not in found and b in free and (by == "size" or evidence[a, b][0])]
            for a, b in sorted(left, key=cost):
                take(a, b, "layer" if by == "size" and (_layer(a), _layer(b)) in layers else by)
        return found

    def _size(self, side: int, keys: list[Key]) -> int:
        return math.prod(self.traces[side].headers[keys[0]].shape)

    def _prints(self, side: int, keys: list[Key]) -> Prints:
        trace, other = self.traces[side], self.traces[1 - side]
        comparable = (key for key in keys if key.kind in other.kinds and key.step in other.steps)
        return {key[:2]: fingerprint(trace.read(key)) for key in itertools.islice(comparable, 4)}

    def _lay_out(self, pair: Pair, keys: list[Key]) -> Pair:
        """Choose one layout for the whole trace, from the first values that favour any."""
        a, b = self.traces
        common = [(key, other) for key in keys if (other := key._replace(name=pair.b)) in b]
        if not common:
            return pair
        shapes = a.headers[common[0][0]].shape, b.headers[common[0][1]].shape
        layouts = candidates(*shapes, None if pair.group == "weight" and len(shapes[1]) == 2 else self._tables)
        for key, other in common[:8]:
            if len(layouts) > 1:
                layouts = narrow(layouts, a.read(key), b.read(other))
        if layouts and layouts[0].table:
            self._tables.add(layouts[0].table[1:])
        return replace(pair, layout=layouts[0]) if layouts else pair


def _names(trace: Trace, group: str) -> Names:
    names = defaultdict(list)
    for key in trace.headers:
        if group_of(key.kind) == group:
            names[key.name].append(key)
    return dict(names)


def _layer(name: str) -> str:
    return re.sub(r"[./_]?[^./_]*$", "", name)


def _weigh(ours: Prints, theirs: Prints, size: int) -> tuple[bool, list[int], bool]:
    """Return whether any telling values are equal, how unlike each step's are, and whether any are in proportion."""
    equal, levels, proportional = False, [], False
    for when in sorted(ours.keys() | theirs.keys()):  # "grad" sorts before "weight"
        if when not in ours or when not in theirs:
            levels.append(2)
            continue
        x, y = ours[when], theirs[when]
        error = np.abs(x - y).max() / (max(np.abs(x).max(), np.abs(y).max()) or 1)
        levels.append(0 if error < _SAME else 1 if error < _CLOSE else 2)
        if size == 1:
            equal |= bool(error < _SAME and x[0])
        elif x[0] < x[1] and y[0] < y[1]:  # a constant tensor tells nothing
            equal |= bool(error < _CLOSE)
            proportional |= np.allclose(x / x[-1], y / y[-1], rtol=0, atol=_CLOSE)
    return equal, levels, proportional
