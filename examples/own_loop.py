"""A Hogwild loop of your own, on `shared_optim` alone: two processes fit one line, with no lock."""

import copy

import torch
import torch.multiprocessing
from torch import nn

from shared_optim import SharedRMSprop, link_grads


def work(seed: int, shared: nn.Module, optimizer: SharedRMSprop) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    local = copy.deepcopy(shared)
    for _ in range(500):
        local.load_state_dict(shared.state_dict())
        x = torch.randn(16, 1)
        (local(x) - (3 * x - 1)).square().mean().backward()
        link_grads(local, shared)  # no zero_grad is needed, and none does harm
        optimizer.step()


if __name__ == "__main__":
    model = nn.Linear(1, 1)
    optimizer = SharedRMSprop(model.parameters(), lr=0.02)  # this shares the parameters and the statistics
    torch.multiprocessing.spawn(work, args=(model, optimizer), nprocs=2)
    print(f"y = {model.weight.item():.2f} x {model.bias.item():+.2f}")
