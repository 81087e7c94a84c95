"""The asynchronous Q methods (Mnih et al. 2016, section 4) and Double DQN (van Hasselt et al. 2016).

A network's outputs are one value per action. The four differ only in what they bootstrap from, and from how far.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.algorithm import Loss
from a3c.algorithms.returns import lambda_returns, n_step_returns
from a3c.algorithms.rollout import Rollout

PAPER_EPSILONS, PAPER_CHANCES = (0.1, 0.01, 0.5), (0.4, 0.3, 0.3)  # each actor-learner draws its final ε from these


@dataclass(frozen=True, kw_only=True)
class QLearning:
    rule: str  # "one-step-q", "sarsa", "n-step-q" or "double-dqn"
    policy_size: int
    epsilon: float | np.ndarray  # the chance of a random action, for all lanes or for each
    clips_errors: bool = True  # whether Double DQN has its paper's loss, which undervalues a rare, large reward
    q_lambda: float = 1.0  # of n-step Q

    @property
    def bootstraps_only_at_cuts(self) -> bool:
        """Whether the loss needs no value but those at the rollout's end and at truncations."""
        return self.rule == "n-step-q" and self.q_lambda == 1

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        best = outputs.argmax(-1)
        if rng is None:
            return best
        any_allowed = np.where(outputs == -np.inf, -1, rng.random(outputs.shape)).argmax(-1)
        return np.where(rng.random(best.shape) < self.epsilon, any_allowed, best)

    def value(self, *, outputs: np.ndarray, target_outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The target network values an action: its own best, the one taken (Sarsa), or the online network's best."""
        if self.rule in ("one-step-q", "n-step-q"):
            values = target_outputs.max(-1)
        else:
            valued = actions if self.rule == "sarsa" else outputs.argmax(-1)
            values = np.take_along_axis(target_outputs, valued[..., None], axis=-1)[..., 0]
        return np.where(values == -np.inf, 0, values)  # a game's end may allow no move, and 0 times -inf is NaN

    def distribution(self, outputs: Tensor) -> torch.distributions.Categorical:
        """Return the ε-greedy policy, for an ε that all lanes share."""
        allowed = outputs != -torch.inf
        best = functional.one_hot(outputs.argmax(-1), outputs.shape[-1])
        chance = float(np.mean(self.epsilon))
        return torch.distributions.Categorical((1 - chance) * best + chance * allowed / allowed.sum(-1, keepdim=True))

    def loss(self, outputs: Tensor, rollout: Rollout) -> Loss:
        """Half the squared error; or, for Double DQN, Huber's loss, which clips the error's gradient to ±1."""
        if self.bootstraps_only_at_cuts:
            targets = n_step_returns(
                rewards=rollout.rewards, discounts=rollout.discounts, last_value=rollout.next_values[-1]
            )
        elif self.rule == "n-step-q":
            targets = lambda_returns(
                rewards=rollout.rewards,
                discounts=rollout.discounts,
                next_values=rollout.next_values,
                decay=self.q_lambda,
            )
        else:
            targets = rollout.rewards + rollout.discounts * rollout.next_values
        taken = outputs.gather(-1, torch.from_numpy(rollout.actions[..., None]))
        values = taken.detach().numpy()[..., 0]
        if rollout.valid is not None:
            targets = np.where(rollout.valid, targets, values)
        threshold = 1.0 if self.rule == "double-dqn" and self.clips_errors else 1e18  # below it, half the square
        total = functional.huber_loss(taken, torch.from_numpy(targets[..., None]), reduction="sum", delta=threshold)

        sums = {"q_value": float(rollout.total(values)), "td_error": float(abs(targets - values).sum())}
        return Loss(total, sums | {"q_loss": total.item(), "q_steps": rollout.steps})
