"""Before a method with several networks trains, check that each term of its update reaches one and no other."""

import copy
from collections.abc import Callable, Mapping

from torch import Tensor

from a3c.models.model import Model
from a3c.parity.audit import audit_gradients
from a3c.trainers.audit import uncompiled
from a3c.trainers.trainer import Remarks
from a3c.user_code import blame

_SHOWN_NAMES = {"model": "actor"}


class _Probe:
    """Stands in for a `Descent`. Its `step` changes nothing, and notes the networks in each term's graph."""

    def __init__(self, network: Model, target: Model | None, parameters: Mapping[str, Tensor]) -> None:
        self.network = network
        self.target = target
        self._parameters = parameters
        self.reached: dict[str, set[str]] = {}

    def step(self, **terms: Tensor) -> None:
        for term, norms in audit_gradients(terms, self._parameters).norms.items():
            self.reached[term] = {name.partition("/")[0] for name, norm in norms.items() if norm is not None}


def audit_reach(
    update: Callable[..., object], networks: Mapping[str, Model], targets: Mapping[str, Model | None]
) -> Remarks:
    """Call `update` with a stand-in for each network that learns. `targets` names those, each with its target."""
    networks, targets = copy.deepcopy((networks, targets))
    parameters = {f"{owner}/{name}": p for owner in networks for name, p in networks[owner].named_parameters()}
    probes = {name: _Probe(networks[name], target, parameters) for name, target in targets.items()}
    with blame("the update"), uncompiled():
        update(**probes)

    warnings = []
    for owner, probe in probes.items():
        if not probe.reached:
            warnings.append(f"the update never steps the {_shown(owner)}")
        for term, reached in probe.reached.items():
            if owner not in reached:
                warnings.append(
                    f"the {term} term does not reach the {_shown(owner)}, which will learn nothing from it: "
                    "look for a detach or a no_grad"
                )
            if others := sorted(reached - {owner}):
                warnings.append(
                    f"the {_shown(owner)}'s {term} term also reaches the {' and the '.join(map(_shown, others))}: "
                    "look for a missing detach or no_grad"
                )
    routes = "; ".join(f"{' and '.join(probe.reached)} > {_shown(owner)}" for owner, probe in probes.items())
    return Remarks([] if warnings else [f"each term reaches its own network and no other: {routes}"], warnings)


def _shown(network: str) -> str:
    return _SHOWN_NAMES.get(network, network)
