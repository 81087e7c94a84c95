"""Add a term to the loss: the network must also predict how each action will change the observation.

From this folder:
python -m a3c.train --env CartPole-v1 --model auxiliary_loss:Predictor --extra-loss auxiliary_loss:prediction
"""

import torch
from torch import Tensor, nn

import a3c
from a3c.algorithms import Rollout


class Predictor(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], policy_size: int) -> None:
        super().__init__()
        (features,) = input_shape
        self.body = nn.Sequential(nn.Linear(features, 64), nn.Tanh())
        self.policy = nn.Linear(64, policy_size)
        self.value = nn.Sequential(nn.Linear(features, 64), nn.Tanh(), nn.Linear(64, 1))
        self.changes = nn.Sequential(nn.Linear(64, policy_size * features), nn.Unflatten(1, (policy_size, features)))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        hidden = self.body(observations)
        return self.policy(hidden), self.value(observations), {"changes": self.changes(hidden)}


def prediction(outputs: dict[str, Tensor], rollout: Rollout) -> dict[str, Tensor]:
    """`outputs` has "policy", "value" and the model's own "changes", each with [T, B] in front."""
    actions = torch.from_numpy(rollout.actions)
    predicted = outputs["changes"].take_along_dim(actions[..., None, None], dim=2).squeeze(2)
    actual = torch.from_numpy(rollout.next_observations - rollout.observations)
    within_episode = torch.from_numpy(rollout.carried)  # nobody can predict a reset
    return {"prediction": 0.5 * within_episode * (predicted - actual).square().mean(-1)}


if __name__ == "__main__":
    config = a3c.Config(
        env="CartPole-v1",
        model="__main__:Predictor",
        extra_loss="__main__:prediction",
        workers=2,
        steps=200_000,
        target_score=100,
    )
    print(a3c.run(config))
