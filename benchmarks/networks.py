"""Networks for Atari as a user would write them, for against.py."""

from torch import Tensor, nn


class ActorCritic(nn.Module):
    def __init__(self, policy_size: int, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)
        self.policy, self.value = nn.LazyLinear(policy_size), nn.LazyLinear(1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(x)
        return self.policy(features), self.value(features)


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        super().__init__(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def paper_with_layer_norms(input_shape: tuple[int, ...], policy_size: int) -> nn.Module:
    return ActorCritic(
        policy_size,
        *(nn.Conv2d(input_shape[0], 16, 8, 4), ChannelNorm(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, 2), ChannelNorm(32), nn.ReLU()),
        *(nn.Flatten(), nn.LazyLinear(256), nn.LayerNorm(256), nn.ReLU()),
    )


def impala(input_shape: tuple[int, ...], policy_size: int, pool: type = nn.MaxPool2d) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, channels in [(input_shape[0], 16), (16, 32), (32, 32)]:
        layers += [nn.Conv2d(inputs, channels, 3, padding=1), pool(3, 2, 1), Block(channels), Block(channels)]
    return ActorCritic(policy_size, *layers, nn.ReLU(), nn.Flatten(), nn.LazyLinear(256), nn.ReLU())


def impala_with_average_pools(input_shape: tuple[int, ...], policy_size: int) -> nn.Module:
    """The kernels lack that pool."""
    return impala(input_shape, policy_size, nn.AvgPool2d)


def nature_with_group_norms(input_shape: tuple[int, ...], policy_size: int) -> nn.Module:
    """The kernels lack that norm."""
    layers: list[nn.Module] = []
    for sizes in [(input_shape[0], 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers += [nn.Conv2d(*sizes), nn.GroupNorm(4, sizes[1]), nn.ReLU()]
    return ActorCritic(policy_size, *layers, nn.Flatten(), nn.LazyLinear(512), nn.ReLU())
