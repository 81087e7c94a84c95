"""The A3C loss in torch, under torch's stock RMSprop with TensorFlow's constants."""

from collections.abc import Sequence

import torch
from replay import arguments, batches, load_weights
from torch import Tensor, nn

from a3c.parity import Recorder
from shared_optim import SharedRMSprop


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.hidden = nn.Conv2d(2, 3, 3, stride=2), nn.Linear(12, 6)
        self.policy, self.value = nn.Linear(6, 3), nn.Linear(6, 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        x = self.hidden(self.conv(pixels / 255).relu().flatten(1)).relu()
        return self.policy(x), self.value(x)[:, 0]


def main(words: Sequence[str] | None = None) -> None:
    options = arguments(__doc__, "--fixed", "use SharedRMSprop, set up as TensorFlow's").parse_args(words)
    model = Network()
    load_weights(options.theirs, dict(model.named_children()))
    # Keras flattens [height, width, channels], and torch [channels, height, width].
    model.hidden.weight.data = model.hidden.weight.data.reshape(6, 2, 2, 3).permute(0, 3, 1, 2).flatten(1)
    optimizer: torch.optim.Optimizer
    if options.fixed:
        optimizer = SharedRMSprop(model.parameters(), lr=7e-4, alpha=0.99, eps=0.1, initial_square_avg=1)
    else:
        optimizer = torch.optim.RMSprop(model.parameters(), lr=7e-4, alpha=0.99, eps=0.1)

    with Recorder(options.ours, model, optimizer) as trace:
        for batch in batches(options.theirs):
            logits, values = model(batch["pixels"].permute(0, 3, 1, 2))
            policy = torch.distributions.Categorical(logits=logits)
            advantages = batch["returns"] - values
            policy_loss = -policy.log_prob(batch["actions"]) * advantages.detach()
            loss = (policy_loss - 0.01 * policy.entropy() + 0.25 * advantages**2).sum()
            trace.add("input", "actions", batch["actions"])
            trace.add("input", "returns", batch["returns"])
            trace.add("loss", "total", loss)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 40)
            optimizer.step()


if __name__ == "__main__":
    main()
