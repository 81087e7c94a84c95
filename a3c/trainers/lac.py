"""The Lyapunov actor-critic (Han et al. 2020, arXiv 2004.14288), shared and updated without a lock.

It learns a function L(s, a) ≥ 0 of the cost to come, and a policy under which L falls along every trajectory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms import Rollout
from a3c.algorithms.squashed import SquashedGaussian
from a3c.config import option
from a3c.errors import BadInput
from a3c.models.critics import Critics, Multiplier
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.rollouts.costs import Costs
from a3c.tasks.sample import Sample
from a3c.trainers.context import Context, SharedState
from a3c.trainers.metrics import Counts, Mean, Metric, Total
from a3c.trainers.soft_parts import Batch, SoftOptions, SoftTrainer, target_entropy
from a3c.trainers.trainer import Defaults, Remarks
from envs import TaskSpec
from envs.infos import cost_in

_LAST_WIDTH = 16


def lyapunov(critic: Critics, observations: Tensor, actions: Tensor, *, frozen: bool = False) -> Tensor:
    """Return L [N]: the sum of the squares of the critic's last layer, so that it is never negative."""
    return critic.outputs(observations, actions, frozen=frozen)[0].relu().square().sum(1)


class LAC(SoftTrainer):
    class Options(SoftOptions):
        alpha3: float = option(0.1, "the share of a step's cost by which L must fall in that step", within="[0, 1000]")
        lambda_lr: float = option(3e-5, "the learning rate of the logarithm of the multiplier lambda", within="[0, 1]")

    defaults: ClassVar[Defaults] = {"continuous": {"steps": "100k", "hidden": (64, 64), "gamma": 0.98}}
    minimises_cost = True
    draws = 3
    averaged = ("critic", "model")
    metrics: ClassVar[Mapping[str, Metric]] = {
        **SoftTrainer.metrics,
        "lyapunov/lambda": Mean("lambda", per="updates"),
        "lyapunov/delta": Mean("delta", per="updates"),
        "lyapunov/share_satisfied": Mean("satisfied", per="updates"),
        "lyapunov/value": Mean("value", per="updates"),
        "updates_dropped/cost": Total("dropped_cost"),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._costs = Costs()
        self._played_costs: list[np.ndarray] = []

    @classmethod
    def update(cls, config: Options, batch: Batch, **descents: Any) -> Counts:
        actor, critic = descents["model"], descents["critic"]
        temperature, multiplier = descents["temperature"], descents["lambda"]
        policy = SquashedGaussian(batch.actions.shape[1])
        target_noise, noise, next_noise = batch.noise
        costs = -batch.rewards

        # L regresses on the cost plus the target's L of the next state, under the target policy.
        with torch.no_grad():
            alpha = temperature.network.value().item()
            lambda_ = min(multiplier.network.value().item(), 1.0)
            target_actions, _ = policy.reparameterised(actor.target(batch.next_observations)[0], target_noise)
            costs_to_come = costs + batch.discounts * lyapunov(critic.target, batch.next_observations, target_actions)
        values = lyapunov(critic.network, batch.observations, batch.actions)
        critic_loss = 0.5 * (values - costs_to_come).square().mean()
        critic.step(regression=critic_loss)

        # The condition is that L falls by at least alpha3 times the cost. It reaches the actor only through the next
        # actions, so those must stay in the graph.
        both = torch.cat([batch.observations, batch.next_observations])
        actions, log_probs = policy.reparameterised(actor.network(both)[0], torch.cat([noise, next_noise]))
        next_values = cls.next_lyapunov(critic.network, batch.next_observations, actions[len(costs) :])
        deltas = next_values - values.detach() + config.alpha3 * costs
        delta, log_prob = deltas.mean(), log_probs[: len(costs)].mean()
        actor.step(lyapunov=lambda_ * delta, entropy=alpha * log_prob)

        # Each multiplier rises while its constraint is broken.
        entropy = -log_prob.item()
        temperature.step(tuning=temperature.network.value() * (entropy - target_entropy(config, policy.controls)))
        multiplier.step(tuning=-multiplier.network.logarithm * delta.item())

        return {
            "critic_loss": critic_loss.item(),
            "value": values.mean().item(),
            "entropy": entropy,
            "temperature": alpha,
            "lambda": lambda_,
            "delta": delta.item(),
            "satisfied": (deltas <= 0).sum().item() / len(deltas),
        }

    @classmethod
    def next_lyapunov(cls, critic: Critics, next_observations: Tensor, next_actions: Tensor) -> Tensor:
        """Return L(s′, π(s′)), with a gradient for the actions alone."""
        return lyapunov(critic, next_observations, next_actions, frozen=True)

    def after_step(self, rewards: np.ndarray) -> None:
        lanes = self.context.lanes
        acted = np.flatnonzero(self.collector.acted)
        costs = np.zeros(lanes.count)
        if len(acted):
            costs[acted] = self._costs.of([cost_in(lanes.info(lane)) for lane in acted.tolist()], rewards[acted])
        self._played_costs.append(costs)

    def remember(self, played: Rollout) -> None:
        """The replay holds each cost as a negative reward."""
        assert played.experience is not None
        costs, self._played_costs = np.array(self._played_costs), []
        for lane in np.flatnonzero(~np.isfinite(costs).all(axis=0)).tolist():
            played.faults.setdefault(lane, "cost")
        self.replay.store(replace(played, experience=played.experience._replace(rewards=-costs)))

    @classmethod
    def make_critic(cls, widths: Sequence[int], generator: torch.Generator) -> Critics:
        return Critics(1, [*widths, _LAST_WIDTH], generator)

    @classmethod
    def make_networks(cls, config: SoftOptions, spec: TaskSpec) -> dict[str, Model]:
        return super().make_networks(config, spec) | {"lambda": Multiplier(1.0)}

    @classmethod
    def first_lr(cls, config: Options, network: str) -> float:
        return config.lambda_lr if network == "lambda" else super().first_lr(config, network)

    @classmethod
    def check_start(cls, config: SoftOptions, sample: Sample, normalisers: Normalisers, shared: SharedState) -> Remarks:
        costs = Costs()
        if not np.isfinite(costs.of([cost_in(info) for info in sample.infos], sample.rewards)).any():
            raise BadInput(f"a step's cost, which is {costs.source}, was never one finite number")
        audit = super().check_start(config, sample, normalisers, shared)
        return audit._replace(notices=[f"the cost is {costs.source}", *audit.notices])
