"""Train a network of your own. From this folder, `python -m a3c.train --model own_model:TanhNet` takes it too."""

from torch import Tensor, nn

import a3c


class TanhNet(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], policy_size: int) -> None:
        super().__init__()
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(input_shape[0], 32), nn.Tanh(), nn.Linear(32, size)) for size in (policy_size, 1)
        )

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(observations), self.critic(observations)


if __name__ == "__main__":  # only so that --model can import this file
    result = a3c.run(a3c.Config(env="CartPole-v1", workers=2, steps=100_000, target_score=100), model_fn=TanhNet)
    print(result)
