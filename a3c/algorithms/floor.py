"""A floor under the use of every action, which keeps one that is nearly always punished alive until its use is found.

An entropy bonus lets such an action's probability fall exponentially with its cost. A weight that saves it holds the
whole policy near random play wherever advantages are small. The floor claims only a bounded share of the steps.
"""

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.distributions import Categorical, MultiCategorical
from a3c.algorithms.rollout import Rollout

FLOOR_WEIGHT = 0.03  # for returns of a size near 1, as clipped or normalised rewards give
_NEVER = np.float32(-1e30)  # the logarithm of 0, but finite


def shortfall(policy: Categorical | MultiCategorical, logits: Tensor, rollout: Rollout, floor: float) -> Tensor:
    """Return the sum over lanes and actions of u·max(0, log(floor·u/n)).

    n is how often the policy is expected to take the action in the lane's rollout, and u how often random legal play
    is. So the policy may choose the steps at which it tries an action, and picks those where that costs least.
    """
    flat = np.zeros(logits.shape, np.float32) if rollout.masks is None else _NEVER * ~rollout.masks
    uniform, log_probs = policy.log_probs(torch.from_numpy(flat)), policy.log_probs(logits).clamp(min=-1e30)
    if rollout.valid is not None:
        skipped = torch.from_numpy(_NEVER * ~rollout.valid[..., None])
        uniform, log_probs = uniform + skipped, log_probs + skipped
    at_random = uniform.exp().sum(0)
    # Summed as logarithms, an action whose probability has underflowed still gets its gradient.
    return (at_random * ((floor * at_random).log() - log_probs.logsumexp(0)).relu()).sum()
