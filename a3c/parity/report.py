"""The result of a comparison, for people and as JSON."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from a3c.parity.align.matching import Pair
from a3c.parity.trace import KINDS, Key

_BY = {"values": "by its values", "layer": "by its layer", "size": "a guess, by its size", "request": "as asked"}


def listed(things: Iterable[object], most: int = 6) -> str:
    words = [str(thing) for thing in things]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


@dataclass(frozen=True, kw_only=True)
class Report:
    files: tuple[str, str]
    key: Key | None  # the first tensor that differs, under A's name
    other_name: str | None
    error: float | None  # ‖a − b‖ / ‖a‖ there, or over ‖b‖ if that is larger; infinite if it has no measure
    also: list[Key]  # the others that differ in that step
    causes: list[str]
    calls: dict[str, str]  # by side, the optimiser that reproduces its updates
    growth: dict[int, dict[str, float]]  # by step and kind, the largest error
    tolerance: float
    pairs: list[Pair]
    unmatched: tuple[list[Key], list[Key]]
    notes: list[str]

    @property
    def diverged(self) -> bool:
        return self.key is not None

    def plain(self) -> dict[str, Any]:
        """As JSON, in which an infinite error is null."""
        step, kind, name = self.key or (None, None, None)
        return {
            "diverged": self.diverged,
            "step": step,
            "kind": kind,
            "name": name,
            "causes": self.causes,
            "name_in_b": self.other_name,
            "error": _number(self.error),
            "also": [f"{key.kind}/{key.name}" for key in self.also],
            "reproduce": self.calls,
            "growth": [
                {"step": step} | {kind: _number(error) for kind, error in errors.items()}
                for step, errors in self.growth.items()
            ],
            "tolerance": self.tolerance,
            "matched": [
                {"kind": pair.group, "a": pair.a, "b": pair.b, "by": pair.by, "layout": str(pair.layout)}
                for pair in self.pairs
            ],
            "unmatched": dict(zip("AB", self._unmatched_names(), strict=True)),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        blocks = (self._verdict(), self._growth(), self._matches())
        return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))

    def _verdict(self) -> Iterator[str]:
        if self.key is None:
            largest = max(error for errors in self.growth.values() for error in errors.values())
            scope = " as far as they can be compared (see below)" if any(self.unmatched) or self.notes else ""
            yield f"They agree{scope}, up to step {max(self.growth)}: the largest error is {largest:.1e}."
            return
        step, kind, name = self.key
        alias = f" ({self.other_name} in B)" if self.other_name not in (None, name) else ""
        size = f", with an error of {self.error:.1e}" if _number(self.error) else ""
        yield f"They diverge at step {step}, {kind} {name}{alias}{size}."
        for cause in self.causes:
            yield textwrap.fill(cause, 116, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False)
        for side, call in self.calls.items():
            yield f"  to reproduce {side}: {call}"
        if self.also:
            yield f"  also in this step: {listed((f'{key.kind} {key.name}' for key in self.also), 4)}"

    def _growth(self) -> Iterator[str]:
        steps = list(self.growth)
        kinds = [kind for kind in KINDS if any(kind in errors for errors in self.growth.values())]
        if not steps:
            return
        start = self.key.step if self.key else 0
        shown = {steps[0], steps[-1], start - 1, *(start + n for n in (0, 1, 2, 5, 10, 20, 50, 100, 1000, 10_000))}
        yield "  step" + "".join(f"{kind:>10}" for kind in kinds) + "    (the largest relative error)"
        for step in (step for step in steps if step in shown):
            errors = self.growth[step]
            cells = "".join(f"{format(errors[kind], '.1e') if kind in errors else '':>10}" for kind in kinds)
            yield f"{step:6}{cells}{'    <' * (self.diverged and step == start)}".rstrip()

    def _matches(self) -> Iterator[str]:
        yield f"A is {self.files[0]} and B is {self.files[1]}."
        unusual = [pair for pair in self.pairs if pair.by != "name" or str(pair.layout)]
        yield f"matched {len(self.pairs)} names, {len(self.pairs) - len(unusual)} of them as they are"
        for pair in unusual:
            how = "; ".join(filter(None, (_BY.get(pair.by), str(pair.layout))))
            yield f"  {pair.group:6} {pair.a} = {pair.b} ({how})"
        for side, names in zip("AB", self._unmatched_names(), strict=True):
            if names:
                yield f"not matched, only in {side}: {listed(names, 20)}"
        for note in self.notes:
            yield f"note: {note}"

    def _unmatched_names(self) -> list[list[str]]:
        return [[f"{key.kind}/{key.name}" for key in keys] for keys in self.unmatched]


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
