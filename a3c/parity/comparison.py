"""Compare two traces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from a3c.errors import BadInput
from a3c.parity.align.matching import Matching
from a3c.parity.explain.causes import explain
from a3c.parity.judge.findings import SIDES, Finding, Walk
from a3c.parity.judge.rounding import Rounding, default_tolerance
from a3c.parity.report import Report, listed
from a3c.parity.trace import KINDS, File, Key, Trace


def compare(
    a: File,
    b: File,
    *,
    steps: int | None = None,
    tolerance: float | None = None,
    ignore: Sequence[str] = (),
    match: Mapping[str, str] | None = None,
) -> Report:
    """Find the first tensor that differs by more than rounding explains. Raise BadInput if there can be no verdict.

    Args:
        steps: the last step to compare.
        tolerance: the relative error that one step's rounding explains; by default it follows the precision.
        ignore: shell patterns for names, or for whole keys, to leave out.
        match: names in A, each with its name in B.
    """
    if tolerance is not None and not 0 < tolerance <= 0.1:
        raise BadInput(f"the tolerance must be in (0, 0.1], not {tolerance}")
    patterns = [ignore] if isinstance(ignore, str) else ignore

    def wanted(key: Key) -> bool:
        ignored = any(fnmatchcase(text, pattern) for pattern in patterns for text in (key.name, str(key)))
        return not ignored and (steps is None or key.step <= steps)

    # Overflows and NaNs are findings here, and no cause for NumPy's warnings.
    with Trace(a, wanted) as first, Trace(b, wanted) as second, np.errstate(all="ignore"):
        matching = Matching(first, second, match or {})
        report = _judge(matching, tolerance or default_tolerance(first, second))
        first.verify_rest()
        second.verify_rest()
    return report


def _judge(matching: Matching, tolerance: float) -> Report:
    a, b = matching.traces
    nothing = f"{a.file} and {b.file} have nothing in common"
    if all(pair.by == "size" for pair in matching.pairs):
        hint = "after what was left out" if a.left_out or b.left_out else "if they should, pair two with --match"
        raise BadInput(f"{nothing}: no tensor has the same name or the same values in both ({hint})")

    rounding = Rounding(tolerance)
    parting: list[Finding] = []
    compared, shared, widest = dict.fromkeys(KINDS, 0), False, tolerance
    allowed = rounding.tolerances
    growth: dict[int, dict[str, float]] = {}
    for findings in Walk(matching, rounding):
        for finding in findings:
            shared |= finding.problem not in ("missing", "unmatched")
            if finding.difference and finding.difference.size:
                compared[finding.key.kind] += finding.key.step > 0
                if finding.problem or finding.key.kind != "grad" or finding.key.name not in rounding.noise:
                    errors = growth.setdefault(finding.key.step, {})
                    errors[finding.key.kind] = max(errors.get(finding.key.kind, 0), finding.difference.relative)
        if not parting:
            allowed, widest = rounding.tolerances, rounding.widest
            parting = findings if any(finding.problem for finding in findings) else []
    if not shared:
        raise BadInput(f"{nothing}: no tensor is in the same step of both")
    if not parting:
        _refuse_empty_agreement(matching, compared, growth)

    first = next((finding for finding in parting if finding.problem), None)
    causes: list[str] = []
    calls: dict[str, str] = {}
    notes = list(_notes(matching, rounding))
    if first:
        causes, calls = explain(matching, parting, tolerance=allowed[first.key.kind], epsilon=rounding.epsilon)
    if widest > 10 * tolerance:
        notes.append(
            f"rounding{' before that step' * bool(first)} moved the weights apart enough to widen the tolerance "
            f"from {tolerance:.0e} to {widest:.0e}; float64 gives a sharper verdict"
        )
    return Report(
        files=(a.file, b.file),
        key=first.key if first else None,
        other_name=first.pair.b if first and first.pair else None,
        error=first.difference.relative if first and first.difference else math.inf if first else None,
        also=[finding.key for finding in parting if finding.problem and finding is not first],
        causes=causes,
        calls=calls,
        growth=growth,
        tolerance=tolerance,
        pairs=matching.pairs,
        unmatched=matching.unmatched,
        notes=notes,
    )


def _refuse_empty_agreement(matching: Matching, compared: Mapping[str, int], growth: Mapping[int, object]) -> None:
    """Equal inputs and initial weights say nothing of what the two sides compute from them."""
    a, b = matching.traces
    computes = any(key.step and key.kind != "input" for trace in (a, b) for key in trace.headers)
    if not growth or (computes and not any(count for kind, count in compared.items() if kind != "input")):
        raise BadInput(
            f"{a.file} and {b.file} have nothing in common that an update computes: "
            "no output, loss, gradient or updated weight is in both"
        )


def _notes(matching: Matching, rounding: Rounding) -> Iterator[str]:
    for side, trace, other, alone in zip(
        SIDES, matching.traces, matching.traces[::-1], matching.unmatched, strict=True
    ):
        if kinds := [kind for kind in KINDS if kind in other.kinds - trace.kinds]:
            yield f"{side} has no {' or '.join(kinds)} tensors, so those were not compared"
        if steps := sorted(other.steps - trace.steps):
            yield f"{side} lacks step{'s' * (len(steps) > 1)} {listed(steps)}"
        names = {key[1:] for key in alone}
        uncompared = (key for key in trace.headers if key[1:] in names or key.kind not in other.kinds)
        if broken := next((key for key in uncompared if np.isnan(trace.read(key)).any()), None):
            yield f"{side} has NaN in {broken}, which has nothing to be compared with"
        if any(header.dtype.char == "e" for header in trace.headers.values()):
            yield f"{side} has float16 tensors, in which an error below 2e-3 cannot be seen"
        if trace.left_out:
            yield f"{trace.left_out:,} of {side}'s tensors were left out as asked"
    if rounding.noise:
        yield f"the gradient of {listed(rounding.noise)} is, in some steps, too small to tell from rounding"
