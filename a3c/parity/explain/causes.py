"""Say why two traces part where they do, as far as the numbers show it."""

import math
from collections.abc import Sequence

import numpy as np

from a3c.parity.align.matching import Matching
from a3c.parity.explain.scalings import Scalings, is_round
from a3c.parity.explain.updates import explain_updates
from a3c.parity.judge.findings import SIDES, Finding
from a3c.parity.measures import chunks, fingerprint, finite, sample
from a3c.parity.report import listed

CANNOT_TELL = "cannot tell why from the numbers"


def explain(
    matching: Matching, findings: Sequence[Finding], *, tolerance: float, epsilon: float
) -> tuple[list[str], dict[str, str]]:
    """Return the causes of the first problem among one step's findings, and the calls that reproduce each side."""
    first = next(finding for finding in findings if finding.problem)
    kin = [finding for finding in findings if finding.key.kind == first.key.kind]
    calls: dict[str, str] = {}
    if first.problem != "values":
        causes = [_structural(matching, first)]
    elif first.key.kind == "weight" and first.key.step:
        causes, calls = explain_updates(matching, kin, epsilon)
    else:
        causes = _numerical(matching, first, findings, max(tolerance, 1e-6))
    causes = causes or [f"{CANNOT_TELL}: {_where_to_look(first, findings)}"]
    if first.pair and first.pair.by == "size":
        causes.append(
            f"{first.pair.a} and {first.pair.b} were paired only by their size: "
            "if they are not the same thing, use --match or --ignore"
        )
    return causes, calls


def _structural(matching: Matching, first: Finding) -> str:
    step, kind, name = first.key
    lacks, has = SIDES[first.lacking], SIDES[1 - first.lacking]
    if first.problem == "unmatched":
        return f"{has} has the parameter {name} and {lacks} has none like it; if that is as it should be, --ignore it"
    if first.problem == "missing":
        steps = matching.traces[first.lacking].steps
        if step > max(steps):
            return f"{lacks} ends at step {max(steps)} and {has} goes on; --steps {max(steps)} compares what both have"
        if step not in steps:
            return f"step {step} is missing from {lacks}; --ignore '{step}/*' compares the rest"
        if kind == "grad":
            return f"the gradient of {name} is missing in {lacks}: the loss does not reach it, or it is frozen"
        return f"{kind} {name} is missing from this step of {lacks}"
    assert first.pair
    if not first.difference:
        keys = first.pair.keys(step, kind)
        a, b = (list(trace.headers[key].shape) for trace, key in zip(matching.traces, keys, strict=True))
        small, large = sorted((a, b), key=math.prod)
        broadcast = large == [math.prod(small)] * 2
        return f"the shapes clash: {a} in A and {b} in B" + ", as when [N] broadcasts against [N, 1]" * broadcast
    counts = {"NaN": first.difference.nans, "infinity": first.difference.infinities}
    found = [f"{what} in {a:,} of A's elements and {b:,} of B's" for what, (a, b) in counts.items() if a or b]
    return f"{name} is not finite: {', '.join(found)}"


def _numerical(matching: Matching, first: Finding, findings: Sequence[Finding], tolerance: float) -> list[str]:
    """Try the explanations from the most to the least specific."""
    step, kind, name = first.key
    if kind == "grad" and (vanished := _vanished(findings)):
        return vanished
    cause = Scalings(matching, findings, tolerance).explain(first) or _gathered(matching, first, findings)
    for test in (_clipped, _reordered, _shifted):
        cause = cause or test(first, *_arrays(matching, first), tolerance)
    if not step:
        return [f"the initial weights differ: copy one side's {name} to the other", *filter(None, [cause])]
    return [cause] if cause else _graph(first, findings, tolerance) if kind == "grad" else []


def _arrays(matching: Matching, finding: Finding) -> tuple[np.ndarray, np.ndarray]:
    assert finding.pair
    arrays = matching.read(finding.pair, finding.key.step, finding.key.kind)
    assert arrays
    return arrays


def _vanished(findings: Sequence[Finding]) -> list[str]:
    causes = []
    wrong = [f for f in findings if f.key.kind == "grad" and f.problem]
    for side in range(2):
        zero = [f for f in wrong if f.problem == "values" and f.difference and not f.difference.peaks[side]]
        if gone := [f.key.name for f in wrong if f in zero or (f.problem == "missing" and f.lacking == side)]:
            causes.append(
                f"the gradient of {listed(gone)} is missing in {SIDES[side]}, where it is zero or absent: the loss "
                "does not reach it there, so look for a detach or a stop_gradient that only one side has"
            )
    return causes


def _gathered(matching: Matching, first: Finding, findings: Sequence[Finding]) -> str | None:
    """Look for an output [N, K] that agrees, and from which both sides pick this one's N elements."""
    assert first.difference
    rows = first.difference.size
    for source in findings if first.key.kind == "output" and 4 <= rows <= 1024 else []:
        if source.problem or source.key.kind != "output" or not source.difference:
            continue
        shape = matching.traces[0].headers[source.key].shape
        if len(shape) < 2 or math.prod(shape[:-1]) != rows or shape[-1] > 64:
            continue
        same_row, anywhere = [], []
        tables, picks = _arrays(matching, source), _arrays(matching, first)
        for table, picked in zip(tables, picks, strict=True):  # each side's picks are exact copies from its own table
            same_row.append((table.reshape(rows, -1) == picked.reshape(rows, 1)).any(axis=1).all())
            anywhere.append(np.isin(picked, table).all())
        if all(same_row):
            return f"a gather differs: the sides pick {first.key.name} from different columns of {source.key.name}"
        if any(same_row) and all(anywhere):
            right, wrong = SIDES if same_row[0] else SIDES[::-1]
            return (
                f"a wrong gather: {right} takes each element of {first.key.name} from its own row of "
                f"{source.key.name}, and {wrong} takes some from other rows"
            )
    return None


def _clipped(first: Finding, a: np.ndarray, b: np.ndarray, tolerance: float) -> str | None:
    assert first.difference
    for side, (clipped, free) in zip(SIDES, ((a, b), (b, a)), strict=True):
        low, high = float(clipped.min()), float(clipped.max())
        error, above, below = 0.0, 0, 0
        for x, y in chunks(clipped, free):
            error = max(error, np.abs(x - y.clip(low, high)).max())
            slack = 2 * tolerance * max(first.difference.peaks)
            above, below = above + (y > high + slack).sum(), below + (y < low - slack).sum()
        bounds = [bound for bound, cut in ((low, below), (high, above)) if cut]
        # One element that is too small would pass for a bound, as would any constant.
        convincing = all(map(is_round, bounds)) or (above + below > 2 and low < high)
        if bounds and convincing and (low or high) and error <= 2 * tolerance * max(-low, high):
            limits = " and ".join(f"{bound:.4g}" for bound in bounds)
            return f"clipping by value: {side} clips {first.key.kind} {first.key.name} at {limits}"
    return None


def _reordered(first: Finding, a: np.ndarray, b: np.ndarray, tolerance: float) -> str | None:
    ours, theirs = fingerprint(a), fingerprint(b)
    # In a large tensor a few wrong elements leave the fingerprint as it is.
    assert first.difference
    if first.difference.relative > 0.01 and np.abs(ours - theirs).max() <= tolerance / 16 * ours[-1]:
        return f"{first.key.name} seems to hold the same values in another order, which is no known layout"
    return None


def _shifted(first: Finding, a: np.ndarray, b: np.ndarray, tolerance: float) -> str | None:
    x, y = finite(sample(a)), finite(sample(b))
    if len(np.unique(x)) < 3 or not np.ptp(y):
        return None
    slope = float(np.cov(x, y)[0, 1] / x.var(ddof=1))
    offset, limit = y.mean() - slope * x.mean(), 2 * tolerance * np.abs(y).max()
    if np.abs(x - y).max() <= limit or not all(
        (np.abs(slope * x + offset - y) <= limit).all() for x, y in chunks(a, b)
    ):
        return None
    what = "the inputs are at another scale" if first.key.kind == "input" else "a constant factor and a shift"
    return (
        f"{what}: B's {first.key.name} is {slope:.5g} times A's {'minus' if offset < 0 else 'plus'} {abs(offset):.5g}"
    )


def _graph(first: Finding, findings: Sequence[Finding], tolerance: float) -> list[str]:
    """With equal losses, the gradients can differ only by what the backward pass does."""
    assert first.difference
    if first.difference.worst < 10 * tolerance:
        return []
    grads = [finding for finding in findings if finding.key.kind == "grad" and finding.difference]
    if first.key.step > 1 and (unit := next((f for f in reversed(grads) if _in_one_unit(f)), None)):
        return [
            f"the gradient of {unit.key.name} differs in a single unit, as when a ReLU's input is within rounding "
            "of 0 and the sides fall either way; if it is only that, it goes away in float64"
        ]
    if not any(finding.key.kind == "loss" for finding in findings):
        return []
    if first.key.step > 1:
        return [
            "the losses agree and the gradients do not, though at step 1 they did: look for a missing zero_grad, "
            "which lets them add up, or for a term that only now becomes active and is cut from one side's graph"
        ]
    same = [finding.key.name for finding in grads if not finding.problem]
    return [
        "the losses agree and the gradients do not, by no constant factor: most likely one term's gradient is missing "
        "on one side, through a detach or a stop_gradient that the other lacks; audit_gradients shows what each "
        "term reaches" + (f" (the gradients of {listed(same, 4)} agree)" if same else "")
    ]


def _in_one_unit(finding: Finding) -> bool:
    found = finding.difference
    return bool(
        finding.problem and found and found.is_vector and found.size >= 4 and found.gap > 0.999 * found.distance
    )


def _where_to_look(first: Finding, findings: Sequence[Finding]) -> str:
    kind = first.key.kind
    before = sorted({finding.key.kind for finding in findings[: findings.index(first)]} - {kind})
    if kind == "weight":
        return (
            "the updates fit no form of SGD, RMSProp or Adam that is known here"
            if "grad" in before
            else "record gradients"
        )
    if first.key.step > 1 and first.difference and first.difference.relative < 1e-3:
        return "the error is small and comes late, so it may be rounding that training has magnified; try float64"
    place = {"input": "the data", "output": "the forward pass", "loss": "the loss", "grad": "the backward pass"}[kind]
    return f"all that was recorded before it agrees, so look at {place}, and record more of it"
