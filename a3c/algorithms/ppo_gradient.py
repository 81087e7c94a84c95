"""The gradient of PPO's loss for a Gaussian policy, in closed form. `Proximal.clipped_loss` is its plain twin.

On a small network, autograd through the loss takes several times as long as the network's own passes.
"""

import math

import numpy as np

from a3c.algorithms.distributions import Gaussian
from a3c.algorithms.ppo import Proximal, Targets
from a3c.algorithms.rollout import Rollout

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def has_closed_form(algorithm: Proximal) -> bool:
    """A subclass may have changed the loss."""
    return type(algorithm) is Proximal and type(algorithm.policy) is Gaussian


@np.errstate(all="ignore")  # the learner drops an update that is not finite, and says why
def clipped_gradient(algorithm: Proximal, batch: Rollout, targets: Targets) -> tuple[np.ndarray, dict[str, float]]:
    """Return the loss's gradient with respect to `batch.outputs`, and the loss's sums."""
    policy = algorithm.policy
    assert isinstance(policy, Gaussian)
    policy_outputs, values = batch.outputs[..., :-1], batch.outputs[..., -1]
    means = policy_outputs[..., : policy.controls]
    deviations = policy.deviations(policy_outputs)
    noise = (batch.actions - means) / deviations
    square_noise = noise * noise
    log_norms = np.log(deviations).sum(-1) + policy.controls * _LOG_ROOT_2PI
    log_prob_grads, sums = algorithm.clipped_objective(-0.5 * square_noise.sum(-1) - log_norms, batch, targets)

    weights = log_prob_grads[..., None]
    mean_grads = weights * noise / deviations + (2 * algorithm.bounds_weight) * policy.excess(means)
    variance_grads = (weights * (square_noise - 1) - algorithm.entropy_weight) / (2 * deviations * deviations)
    value_grads = (2 * algorithm.value_weight) * (values - targets.returns)
    grads = np.concatenate(
        [mean_grads, variance_grads * policy.variance_slopes(policy_outputs), value_grads[..., None]], axis=-1
    )

    sums |= algorithm.value_sums(values, targets.returns, batch)
    sums["entropy"] = float(batch.total(log_norms)) + 0.5 * policy.controls * batch.steps
    sums["deviation"] = float(batch.total(deviations.sum(-1))) / policy.controls
    sums["deviation_steps"] = batch.steps
    return grads, sums
