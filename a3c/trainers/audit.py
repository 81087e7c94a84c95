"""Before the user's own model or loss trains, check that each term reaches the weights, and each weight a term."""

import contextlib
import copy
import sys
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms import Rollout
from a3c.config import Settings
from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.parity.audit import audit_gradients
from a3c.parity.report import listed
from a3c.tasks.sample import Sample
from a3c.trainers.extra_loss import ExtraLoss
from a3c.trainers.parts import sample_inputs
from a3c.user_code import blame

_STEPS, _LANES = 5, 3  # unequal, so that a term with its axes swapped is refused


class Findings(NamedTuple):
    warnings: list[str]
    extra_terms: list[str]  # the names of those that `--extra-loss` gives


def audit_own_code(config: Settings, model: Model, sample: Sample, normalisers: Normalisers) -> Findings:
    """Warn of each part of the loss that trains nothing, and of the parameters that no part reaches."""
    if not config.has_own_model and not config.extra_loss:
        return Findings([], [])
    model = copy.deepcopy(model)
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        if parameter.requires_grad and not parameter.any():  # a head of zeros blocks the gradient, but only at first
            parameter.data.copy_(torch.from_numpy(rng.normal(0, 0.01, parameter.shape)))
    inputs = sample_inputs(sample, normalisers)
    observations = inputs[np.arange((_STEPS + 1) * _LANES).reshape(_LANES, -1).T % len(inputs)]

    with blame("the model's backward pass"), uncompiled():
        state = torch.zeros(_LANES, model.state_size)
        outputs, extras = model.unroll_with_extras(observations[:-1], state, torch.ones(_STEPS, _LANES))
        errors = torch.from_numpy(rng.normal(size=outputs.shape))  # stand-ins for advantages and TD errors
        terms = {name: (errors * outputs)[..., head] for name, head in config.trainer.heads.items()}
        extra_terms = {}
        if config.extra_loss:
            rollout = _made_up_rollout(config, sample, observations, state, outputs, rng)
            extra_terms = ExtraLoss(config).terms(outputs, extras, rollout)
            if not extra_terms:
                raise BadInput(f"{config.extra_loss} returned no term; it must return every one each time, even if 0")
        terms |= {f"extra {name}": term for name, term in extra_terms.items()}
        audit = audit_gradients(terms, model.saved().named_parameters())
    # A gradient of zero on so few observations proves nothing of a parameter; being outside the graph does.
    warnings = [f"the {term} loss reaches none of the model's trainable parameters" for term in audit.dead_terms]
    if audit.disconnected:
        warnings.append(f"no term of the loss reaches the model's {listed(audit.disconnected)}")
    warnings = [f"{warning}: look for a detach, a no_grad or an unused layer" for warning in warnings]
    return Findings(warnings, list(extra_terms))


def uncompiled() -> contextlib.AbstractContextManager[object]:
    """A compiled graph can be differentiated only once, and the audit does so for each term."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()


def _made_up_rollout(
    config: Settings, sample: Sample, observations: Tensor, state: Tensor, outputs: Tensor, rng: np.random.Generator
) -> Rollout:
    played = outputs.detach().numpy()
    rewards, values = rng.normal(size=(2, _STEPS, _LANES)).astype(np.float32)
    ones = np.ones((_STEPS, _LANES), np.float32)
    return Rollout(
        observations=observations[:-1].numpy(),
        bootstrap_observations=observations[-1].numpy(),
        state=state.numpy(),
        outputs=played,
        actions=config.trainer.make_algorithm(config, sample.spec).choose(played, rng),
        rewards=rewards,
        discounts=ones * np.float32(config.gamma),
        next_values=values,
        carried=ones,
        masks=np.ones((_STEPS, _LANES, sum(sample.spec.choices)), bool) if sample.spec.masked else None,
    )
