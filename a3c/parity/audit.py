"""Which parameters each term of a loss reaches, and how strongly."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from a3c.parity.report import listed


@dataclass(frozen=True)
class Audit:
    """`norms[term][parameter]` is the norm of that gradient, or None where the graph has no path between the two."""

    norms: dict[str, dict[str, float | None]]

    def reached_by(self, term: str) -> list[str]:
        return [name for name, norm in self.norms[term].items() if norm]

    @property
    def parameters(self) -> list[str]:
        return list(next(iter(self.norms.values())))

    @property
    def dead_terms(self) -> list[str]:
        """The terms that move none of the parameters."""
        return [term for term in self.norms if not self.reached_by(term)]

    @property
    def unreached(self) -> list[str]:
        """The parameters that no term moves."""
        return [name for name in self.parameters if not any(row[name] for row in self.norms.values())]

    @property
    def disconnected(self) -> list[str]:
        """Those of the unreached that are outside the graph, which no other batch would change."""
        return [name for name in self.parameters if all(row[name] is None for row in self.norms.values())]

    @property
    def problems(self) -> list[str]:
        problems = []
        for term in self.dead_terms:
            is_cut = all(norm is None for norm in self.norms[term].values())
            why = "the graph has no path to them" if is_cut else "its gradient is exactly zero"
            problems.append(f"the term {term} reaches none of the parameters: {why}")
        if disconnected := self.disconnected:
            problems.append(f"no term reaches {listed(disconnected)}")
        if zero := [name for name in self.unreached if name not in disconnected]:
            problems.append(f"no term reaches {listed(zero)} on this batch: the gradient is exactly zero")
        for term, row in self.norms.items():
            if broken := [name for name, norm in row.items() if norm and not math.isfinite(norm)]:
                problems.append(f"the term {term} gives {listed(broken)} a gradient that is not finite")
        return problems

    def __str__(self) -> str:
        rows = [["gradient norm", *self.norms]]
        for name in self.parameters:
            rows.append([name, *("-" if row[name] is None else f"{row[name]:.3g}" for row in self.norms.values())])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
        return "\n".join([*lines, *(f"warning: {problem}" for problem in self.problems)])


def audit_gradients(
    terms: Mapping[str, Tensor | float], parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]]
) -> Audit:
    """Differentiate each term by itself. Call it before `backward`; it keeps the graph and changes no `.grad`.

    Args:
        terms: the named parts of one loss. A part with several elements is summed.
        parameters: those that this loss's optimiser updates, such as `actor.named_parameters()`. Frozen ones are
            left out.
    """
    named = list(parameters.items() if isinstance(parameters, Mapping) else parameters)
    if not all(isinstance(entry, tuple) for entry in named):
        raise TypeError("the parameters must have names: pass named_parameters(), not parameters()")
    if len(dict(named)) < len(named):
        raise ValueError("two parameters have the same name: give each module a prefix, as named_parameters('actor')")
    trained = {name: parameter for name, parameter in named if parameter.requires_grad}
    if not terms or not trained:
        raise ValueError("an audit needs at least one term and one trainable parameter")

    norms: dict[str, dict[str, float | None]] = {}
    for term, value in terms.items():
        norms[term] = dict.fromkeys(trained)
        if isinstance(value, Tensor) and value.requires_grad:
            grads = torch.autograd.grad(
                value, list(trained.values()), torch.ones_like(value), retain_graph=True, allow_unused=True
            )
            for name, grad in zip(trained, grads, strict=True):
                if grad is not None:  # in float64, where the square of a tiny gradient is not 0
                    norms[term][name] = grad.to_dense().cpu().abs().double().norm().item()
    return Audit(norms)
