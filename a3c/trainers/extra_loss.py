"""The user's own terms of the loss, from `--extra-loss module:function`."""

import math
from collections.abc import Mapping

from torch import Tensor

from a3c.algorithms import Rollout
from a3c.config import Settings
from a3c.errors import BadInput
from a3c.trainers.metrics import Mean, Metric, Total
from a3c.user_code import blame

_STEPS = "extra_loss_steps"


class ExtraLoss:
    """Calls `function(outputs, rollout)`, where `outputs` has a tensor [T, B, ...] for each head and extra output."""

    def __init__(self, config: Settings) -> None:
        assert config.extra_loss
        self._name = config.extra_loss
        self._function = config.load(config.extra_loss)
        self._heads = config.trainer.heads

    def terms(self, outputs: Tensor, extras: Mapping[str, Tensor], rollout: Rollout) -> dict[str, Tensor]:
        """Return each term, summed over the rollout as the algorithm's own loss is."""
        heads = {name: outputs[..., head] for name, head in self._heads.items()}
        with blame(f"the extra loss {self._name}"):
            terms = self._function(heads | dict(extras), rollout)
        if not isinstance(terms, Mapping) or not all(isinstance(name, str) for name in terms):
            raise BadInput(f"{self._name} must return a dict of named terms, not a {type(terms).__name__}")
        steps = rollout.rewards.shape
        for name, term in terms.items():
            if not isinstance(term, Tensor) or term.shape not in ((), steps):
                found = (
                    f"has the shape {list(term.shape)}" if isinstance(term, Tensor) else f"is a {type(term).__name__}"
                )
                raise BadInput(
                    f"the term {name!r} of {self._name} {found}, but must be a tensor with one number, or with one "
                    f"for each step of each lane, which is {list(steps)} here"
                )
        return {name: rollout.total(term) if term.ndim else term for name, term in terms.items()}


def extra_counts(terms: Mapping[str, Tensor], steps: int) -> dict[str, float]:
    """Return nothing if a term is not finite, since a counter would never recover."""
    counts = {f"extra_loss/{name}": term.item() for name, term in terms.items()}
    return counts | {_STEPS: steps} if math.isfinite(sum(counts.values())) else {}


def extra_metrics(names: list[str]) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {f"extra_loss/{name}": Mean(f"extra_loss/{name}", per=_STEPS) for name in names}
    return metrics | {"updates_dropped/extra_loss": Total("dropped_extra_loss")} if names else {}
