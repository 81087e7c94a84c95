"""Find the rule that turns one side's gradients into its updates, to within rounding."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from a3c.parity.explain.rules import DECAYS, SETTINGS, Rule

_BOUNDS = {"eps": (1e-20, 10.0), "initial_square_avg": (1e-12, 1e3), "weight_decay": (1e-9, 10.0)}
_DECAY_BOUNDS = (5e-5, 0.99)  # of 1 − decay
STARTS = {  # the usual values, the commonest first
    "eps": (1e-8, 0.1, 0.01, 1e-5, 1e-3, 1e-7, 1e-10),
    "alpha": (0.99, 0.9),
    "beta1": (0.9, 0.5),
    "beta2": (0.999, 0.99),
    "momentum": (0.9, 0.5),
    "initial_square_avg": (1.0, 0.01),
    "weight_decay": (0.01, 1e-4),
}


def changed(rule: Rule, **settings: Any) -> Rule:
    return replace(rule, **settings)


class History:
    """Some elements of one side from step 1 on: `grads` [steps, elements] and `weights` [steps + 1, elements]."""

    def __init__(self, *, grads: np.ndarray, weights: np.ndarray, epsilon: float) -> None:
        self.steps = len(grads)
        self._grads, self._weights, self._updates = grads, weights[:-1], weights[:-1] - weights[1:]
        # An update is known only as well as the weights that it is read from. Its own arithmetic is good to 1e-5 in
        # float32, since 1 − 0.999 is no better.
        stored = epsilon * np.maximum(np.abs(weights[:-1]), np.abs(weights[1:]))
        computed = 128 * epsilon * np.maximum.accumulate(np.abs(self._updates))
        self._noise = stored + computed + epsilon * np.abs(self._updates).mean() + 1e-300

    def fit(self) -> Rule | None:
        """The plainest rule that fits, tidied."""
        for schedule in ("constant", "linear", "free"):
            for form in _forms(schedule):
                if rule := self.refine(self.best_start(form, form.numbers())):
                    rates = self._errors(rule)[1]
                    if schedule != "constant" and np.ptp(rates) < 1e-4 * rates.max():
                        continue  # no schedule, but a way to mimic some other optimiser
                    return min(map(self.tidy, [rule, *self._twins(rule).values()]), key=_oddness)
        return None

    def best_start(self, rule: Rule, names: Collection[str]) -> Rule:
        """Give each setting in turn the best of its usual values; ε last, since it shows only once the rest is near."""
        for name in sorted(names, key="eps".__eq__):
            starts = [changed(rule, **{name: value}) for value in STARTS[name]]
            rule = min(starts, key=lambda start: _cost(self._errors(start)[0]))
        return rule

    def refine(self, rule: Rule, held: Collection[str] = ()) -> Rule | None:
        """Adjust the numbers that are not `held`, by Levenberg and Marquardt's method. None if it never fits."""
        names = [name for name in rule.numbers() if name not in held]
        limits = np.log([_BOUNDS.get(name, _DECAY_BOUNDS) for name in names]).reshape(-1, 2).T

        def at(point: np.ndarray) -> Rule:
            return changed(rule, **{name: _flip(name, math.exp(x)) for name, x in zip(names, point, strict=True)})

        point = np.log([_flip(name, getattr(rule, name)) for name in names])
        best, errors, damping = rule, self._errors(rule)[0], 1e-4
        for _ in range(40 if names and not _is_rounding(errors) else 0):
            slopes = np.array([self._errors(at(point + 1e-6 * unit))[0] - errors for unit in np.eye(len(names))]) / 1e-6
            curvature, before = slopes @ slopes.T, _cost(errors)
            while damping < 1e4 and np.isfinite(curvature).all():
                damped = curvature + np.diag(damping * curvature.diagonal() + 1e-9)
                step = np.linalg.lstsq(damped, -slopes @ errors, rcond=None)[0]
                candidate = np.clip(point + step.clip(-2, 2), *limits)
                if _cost(found := self._errors(at(candidate))[0]) < before:
                    best, point, errors, damping = at(candidate), candidate, found, damping / 30
                    break
                damping = max(10 * damping, 1e-6)
            if not _cost(errors) < 0.98 * before:
                break
        return best if _is_rounding(errors) else None

    def tidy(self, rule: Rule, held: Collection[str] = ()) -> Rule:
        """Give each number the fewest digits that still fit, and fill in the learning rates."""
        held = set(held)
        for digits in range(8):
            for name in [name for name in ("lr", *rule.numbers()) if name not in held]:
                for candidate in self._shorter(rule, name, digits):
                    if fitted := self.refine(candidate, held | {name}):
                        rule, held = fitted, held | {name}
                        break
        return replace(rule, rates=tuple(float(f"{rate:.7g}") for rate in self._errors(rule)[1]))

    def leaves_open(self, rule: Rule) -> list[str]:
        """The settings that could be far from this rule's, and still fit once the others make up for it."""
        rule = replace(rule, rates=())
        halved = {name: _flip(name, _flip(name, getattr(rule, name)) / 2) for name in rule.numbers()}
        loose = [name for name, value in halved.items() if self.refine(changed(rule, **{name: value}), {name})]
        return loose + list(self._twins(rule))

    def _twins(self, rule: Rule) -> dict[str, Rule]:
        """The rule with ε in its other place, by the name of that switch, if it can be made to fit."""
        for name in {"eps_inside_root", "eps_before_correction"} & set(SETTINGS[rule.family]):
            twin = changed(rule, **{name: not getattr(rule, name)})
            if fitted := self.refine(self.best_start(twin, ["eps"])):
                return {name: fitted}
        return {}

    def _shorter(self, rule: Rule, name: str, digits: int) -> list[Rule]:
        """With 0 digits, the usual values."""
        if name == "lr":
            rates = self._errors(rule)[1]
            constant = digits and rule.schedule == "constant"
            return [replace(rule, rates=(float(f"{rates[0]:.{digits}g}"),) * len(rates))] if constant else []
        value = round(
            _flip(name, float(f"{_flip(name, getattr(rule, name)):.{digits}g}")), 14 if name in DECAYS else 99
        )
        return [changed(rule, **{name: short}) for short in ([value] if digits else STARTS[name]) if short]

    def _errors(self, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        """Return what the rule leaves of the updates, in units of their rounding, and its learning rates."""
        direction, carried = rule.predict(grads=self._grads, weights=self._weights, updates=self._updates)
        direction, target = direction / self._noise, (self._updates - carried) / self._noise
        moments, squares = (direction * target).sum(axis=1), (direction**2).sum(axis=1)
        if rule.rates:
            rates = np.array(rule.rates)
        elif rule.schedule == "constant":
            rates = np.full(len(target), moments.sum() / squares.sum())
        else:
            rates = np.nan_to_num(moments / squares)
            if rule.schedule == "linear" and np.isfinite(squares).all():
                line, trust = np.vander(np.arange(len(rates)), 2), np.sqrt(squares)
                rates = line @ np.linalg.lstsq(line * trust[:, None], rates * trust, rcond=None)[0]
        return (target - rates[:, None] * direction).ravel(), rates


def _forms(schedule: str) -> Iterator[Rule]:
    """Every form of rule, the plainest first. A form's numbers say only which settings are in use."""
    yield Rule("SGD", schedule=schedule)
    # Where the learning rate goes makes no difference while it is constant.
    momenta = [(0.9, False)] + [(0.9, True)] * (schedule != "constant")
    for momentum, inside in momenta:
        yield Rule("SGD", momentum=momentum, lr_in_momentum=inside, schedule=schedule)
    yield Rule("SGD", momentum=0.9, nesterov=True, schedule=schedule)
    for centered, (momentum, inside) in itertools.product((False, True), [(0.0, False), *momenta]):
        for start, in_root in itertools.product((0.0, 1.0), (False, True)):
            yield Rule(
                "RMSProp",
                eps_inside_root=in_root,
                initial_square_avg=start,
                centered=centered,
                momentum=momentum,
                lr_in_momentum=inside,
                schedule=schedule,
            )
        if not centered and not momentum:
            for beta1, before in itertools.product((0.9, 0.0), (False, True)):
                yield Rule("Adam", beta1=beta1, eps_before_correction=before, schedule=schedule)
    if schedule == "constant":
        yield from (Rule("SGD", momentum=momentum, weight_decay=0.01) for momentum in (0.0, 0.9))
        for decoupled, before in ((True, False), (True, True), (False, False)):
            yield Rule("Adam", eps_before_correction=before, weight_decay=0.01, decoupled=decoupled)


def _oddness(rule: Rule) -> int:
    """How many digits a person would have had to type, where the usual values are free."""
    unusual = [getattr(rule, name) for name in rule.numbers() if getattr(rule, name) not in STARTS[name]]
    return sum(len(f"{value:e}".partition("e")[0].replace(".", "").rstrip("0")) for value in (rule.rates[0], *unusual))


def _flip(name: str, value: float) -> float:
    """A decay is searched for and rounded by its distance from 1. This is its own inverse."""
    return 1 - value if name in DECAYS else value


def _cost(errors: np.ndarray) -> float:
    return cost if math.isfinite(cost := float(errors @ errors)) else math.inf


def _is_rounding(errors: np.ndarray) -> bool:
    return _cost(errors) <= 0.4**2 * errors.size and bool(np.abs(errors).max() <= 2)
