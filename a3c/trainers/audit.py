"""Before a user's own model trains, check that the loss can reach all of it."""

import copy

import numpy as np
import torch

from a3c.config import Config
from a3c.models import Model, Normalisers
from a3c.parity.audit import audit_gradients
from a3c.parity.report import listed
from a3c.tasks.making import Sample
from a3c.trainers.parts import sample_inputs
from a3c.user_code import blame


def audit_own_model(config: Config, model: Model, sample: Sample, normalisers: Normalisers) -> list[str]:
    """Return a warning for each part of the loss that trains nothing, and for the parameters that it never reaches."""
    if not config.has_own_model:
        return []
    model = copy.deepcopy(model)
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        if parameter.requires_grad and not parameter.any():  # a head of zeros blocks the gradient, but only at first
            parameter.data.copy_(torch.from_numpy(rng.normal(0, 0.01, parameter.shape)))
    observations = sample_inputs(sample, normalisers)[:8, None]

    with blame("the model's backward pass"):
        outputs = model.unroll(observations, torch.zeros(1, model.state_size), torch.ones(len(observations), 1))
        errors = torch.from_numpy(rng.normal(size=outputs.shape))  # stand-ins for advantages and TD errors
        terms = {name: (errors * outputs)[..., head] for name, head in config.trainer.heads.items()}
        audit = audit_gradients(terms, model.saved().named_parameters())
    # A gradient of zero on so few observations proves nothing of a parameter; being outside the graph does.
    warnings = [f"the {term} loss reaches none of the model's trainable parameters" for term in audit.dead_terms]
    if audit.disconnected:
        warnings.append(f"no term of the loss reaches the model's {listed(audit.disconnected)}")
    return [f"{warning}: look for a detach, a no_grad or an unused layer" for warning in warnings]
