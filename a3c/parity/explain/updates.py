"""Where the gradients agree and the weights do not: fit each side's update rule, and name the difference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from a3c.parity.align.matching import Matching, Pair
from a3c.parity.explain.fitting import STARTS, History, changed
from a3c.parity.explain.rules import SETTINGS, Rule
from a3c.parity.judge.findings import SIDES, Finding
from a3c.parity.measures import sample
from a3c.parity.report import listed
from a3c.parity.trace import Key

_STEPS_AFTER = 9  # the first that differs: enough to tell the decays
_ENOUGH_STEPS, _MOST_STEPS = 3, 200
_ELEMENTS = 192
_SAME_RULE = (
    "cannot tell for sure: one rule fits a sample of both sides, so either a few weights were changed outside it, or "
    "it has magnified a difference in the gradients that is as small as rounding, such as a slight weight decay's"
)
_SWITCHES = {
    "eps_inside_root": ("RMSProp's epsilon", "is outside the root", "is inside the root"),
    "eps_before_correction": ("Adam's epsilon", "is added after the bias correction", "is added before the correction"),
    "centered": ("RMSProp", "is not centred", "is centred"),
    "nesterov": ("the momentum", "is plain", "is Nesterov's"),
    "lr_in_momentum": ("the learning rate", "is applied after the momentum buffer", "is applied before the buffer"),
    "decoupled": ("the weight decay", "is added to the gradient", "is decoupled"),
}
_NUMBERS = {
    "initial_square_avg": "the starting value of the squared-gradient statistic",
    "alpha": "RMSProp's decay alpha",
    "beta1": "Adam's beta1",
    "beta2": "Adam's beta2",
    "momentum": "the momentum",
    "weight_decay": "the weight decay",
}

Rules = list[Rule | None]


def explain_updates(matching: Matching, weights: Sequence[Finding], epsilon: float) -> tuple[list[str], dict[str, str]]:
    """Return the causes, and by side the call that reproduces it. `weights` are the findings of the first bad step."""
    wrong = [finding for finding in weights if finding.pair and finding.problem == "values"]
    step = wrong[0].key.step
    if idle := list(_not_updated(matching, wrong)):
        return idle, {}
    everything = [finding.pair for finding in weights if finding.pair]
    first = [finding.pair for finding in wrong[:1] if finding.pair]
    epsilon = max(epsilon, *(finding.difference.rounding for finding in wrong if finding.difference))
    partial: tuple[list[str], dict[str, str]] = [], {}
    # If no one rule fits all of the weights, they may be in groups with their own settings.
    for pairs in [everything] + [first] * (len(everything) > 1):
        if not (histories := _histories(matching, pairs, first[0], step, epsilon)):
            break
        a, b = rules = _fit_both(histories)
        calls = {side: rule.call() for side, rule in zip(SIDES, rules, strict=True) if rule}
        if a and b and (causes := list(_differences(a, b))):
            if pairs is not everything:
                causes.append(f"no one rule fits all the weights: this is the fit for {first[0].a} alone")
            if (steps := histories[0].steps) < _ENOUGH_STEPS:
                causes.append(f"this rests on {steps} update{'s' * (steps > 1)}, which other rules fit too: record 10")
            for side, history, rule in zip(SIDES, histories, (a, b), strict=True):
                if open_settings := history.leaves_open(rule):
                    calls[side] += f"  # the trace does not pin down {listed(open_settings)}"
            return causes, calls
        if a and b and pairs is everything:
            return [_SAME_RULE], calls
        if len(calls) == 1 and pairs is everything:
            unknown = SIDES[rules.index(None)]
            cause = f"cannot tell what {unknown}'s optimiser does: it fits no known form of SGD, RMSProp or Adam"
            partial = [f"{cause} (a gradient must be recorded as it is after any clipping)"], calls
    return partial


def _not_updated(matching: Matching, wrong: Sequence[Finding]) -> Iterator[str]:
    for side, trace in enumerate(matching.traces):
        still = []
        for finding in wrong:
            assert finding.pair
            now = finding.pair.keys(finding.key.step, "weight")[side]
            before = now._replace(step=now.step - 1)
            if before in trace and np.array_equal(trace.read(before), trace.read(now)):
                still.append(finding.key.name)
        if still:
            yield (
                f"{SIDES[side]} does not update {listed(still)} in this step: it is frozen or not in the optimiser, "
                "or the weights were recorded before the update"
            )


def _histories(matching: Matching, pairs: Sequence[Pair], needed: Pair, step: int, epsilon: float) -> list[History]:
    """Sample the same elements on both sides, for as many steps as the `needed` weight has its gradients."""

    def holds(pair: Pair, step: int) -> bool:
        keys = (pair.keys(step, kind) for kind in (("grad", "weight") if step else ("weight",)))
        return all(key in trace for both in keys for key, trace in zip(both, matching.traces, strict=True))

    end = min(step + _STEPS_AFTER, _MOST_STEPS)
    last = next((n - 1 for n in range(end + 1) if not holds(needed, n)), end)
    if last < step:
        return []
    keys = [Key(n, "grad", "") for n in range(1, last + 1)] + [Key(n, "weight", "") for n in range(last + 1)]
    columns = []
    pairs = [pair for pair in pairs if all(holds(pair, n) for n in range(last + 1))]
    for pair in pairs:
        rows = [_samples(matching, pair, key) for key in keys]
        if any(row.shape != rows[0].shape or not row.size for row in rows):
            continue
        table = np.array(rows)  # [key, side, element]
        # ε shows in the smallest gradients and the decay in the largest, so take some of every size.
        sizes = np.abs(table[:step, 0]).max(axis=0)
        order = np.argsort(sizes)[(sizes == 0).sum() * 15 // 16 :]
        ranks = np.linspace(0, 1, max(4, _ELEMENTS // len(pairs))) ** 2 * (len(order) - 1)
        columns.append(table[..., order[np.unique(ranks.astype(int))]])
    if not columns:
        return []
    table = np.concatenate(columns, axis=2)
    sound = np.isfinite(table[:last]).all(axis=(1, 2)) & np.isfinite(table[last + 1 :]).all(axis=(1, 2))
    steps = int(np.append(sound, False).argmin())  # a side may blow up soon after it goes wrong
    grads, weights = table[:steps], table[last : last + steps + 1]
    return [History(grads=grads[:, side], weights=weights[:, side], epsilon=epsilon) for side in range(2) if steps]


def _samples(matching: Matching, pair: Pair, key: Key) -> np.ndarray:
    return np.array([sample(array) for array in matching.read(pair, key.step, key.kind) or ()])


def _fit_both(histories: Sequence[History]) -> Rules:
    """Fit the sides with as few differences as the numbers allow, so that none is named that they do not show."""
    rules: Rules = [None, None]
    for side, history in enumerate(histories):
        if not (rule := history.fit()):
            continue
        rules[side] = rule
        other = histories[1 - side]
        for variant, free in _one_change(rule):
            held = set(variant.numbers()) - set(free)
            if fitted := other.refine(other.best_start(variant, free), held):
                rules[1 - side] = other.tidy(fitted, held | {"lr"} if fitted.rates else held)
                return rules
    for side in (1, 0):
        if (ours := rules[side]) and (theirs := rules[1 - side]) and ours.family == theirs.family:
            rules[side] = _adopt(histories[side], ours, theirs)
    return rules


def _one_change(rule: Rule) -> Iterator[tuple[Rule, list[str]]]:
    """Yield the rule with one setting changed, and the numbers that are then to be found."""
    yield replace(rule, rates=(), schedule="constant"), []
    for name in SETTINGS[rule.family]:
        if name in _SWITCHES:
            yield changed(rule, **{name: not getattr(rule, name)}), []
    for name in SETTINGS[rule.family]:
        if name in STARTS:
            if name in ("momentum", "initial_square_avg", "beta1") and getattr(rule, name):
                yield changed(rule, **{name: 0.0}), []
            yield rule, [name]
    yield replace(rule, decoupled=True), ["weight_decay"]
    for schedule in ("linear", "free"):
        for inside in (False, True) if rule.momentum else (False,):
            yield replace(rule, rates=(), schedule=schedule, lr_in_momentum=inside), []


def _adopt(history: History, rule: Rule, other: Rule) -> Rule:
    """Take over each of the other side's settings that fits this side as well."""
    held: set[str] = set()
    for name in SETTINGS[rule.family]:
        candidate = changed(rule, **{name: getattr(other, name)}, rates=())
        if name != "schedule" and (fitted := history.refine(candidate, held | {name})):
            rule, held = fitted, held | {name}
    if fitted := history.refine(replace(rule, rates=other.rates), held):
        return history.tidy(replace(fitted, schedule=other.schedule), held | {"lr"})
    return history.tidy(replace(rule, rates=()), held)


def _differences(a: Rule, b: Rule) -> Iterator[str]:
    if a.family != b.family:
        like_sgd = " (RMSProp looks like SGD where its epsilon dwarfs the gradients)"
        alike = {a.family, b.family} == {"SGD", "RMSProp"} and max(a.eps, b.eps) >= 1e-3
        yield f"the optimisers differ: A's updates fit {a.family} and B's fit {b.family}{like_sgd * alike}"
        return
    for name in SETTINGS[a.family]:
        ours, theirs = getattr(a, name), getattr(b, name)
        if ours == theirs or name == "schedule" or _is_moot(name, a, b):
            continue
        if name in _SWITCHES:
            subject, *states = _SWITCHES[name]
            yield f"{subject} {states[ours]} in A, and {states[theirs]} in B"
        else:
            subject = _NUMBERS.get(name, f"{a.family}'s epsilon")
            yield f"{subject} is {ours:g} in A and {theirs:g} in B"
    if not all(math.isclose(x, y, rel_tol=1e-5) for x, y in zip(a.rates, b.rates, strict=True)):
        yield f"the learning rate {a.rate_in_words()} in A, and {b.rate_in_words()} in B"


def _is_moot(name: str, a: Rule, b: Rule) -> bool:
    if name == "decoupled":
        return not (a.weight_decay and b.weight_decay)
    if name == "lr_in_momentum" and "constant" in (a.schedule, b.schedule):
        return True
    return name in ("lr_in_momentum", "nesterov") and not (a.momentum and b.momentum)
