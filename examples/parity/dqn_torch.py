"""Double DQN in torch, with a wrong gather that raises no error and still trains."""

from collections.abc import Sequence

import torch
from replay import arguments, batches, load_weights
from torch import nn

from a3c.parity import Recorder
from shared_optim import SharedAdam


def main(words: Sequence[str] | None = None) -> None:
    options = arguments(__doc__, "--fixed", "take each row's own action").parse_args(words)
    online, target = (nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)) for _ in range(2))
    for name, network in (("online", online), ("target", target)):
        load_weights(options.theirs, {f"{name}_hidden": network[0], f"{name}_head": network[2]})
    optimizer = SharedAdam(online.parameters(), lr=1e-3, eps=1e-7, eps_before_correction=True)

    with Recorder(options.ours, {"online": online, "target": target}, optimizer) as trace:
        for batch in batches(options.theirs):
            with torch.no_grad():
                best = online(batch["next_states"]).argmax(1, keepdim=True)
                targets = batch["rewards"] + batch["discounts"] * target(batch["next_states"]).gather(1, best)[:, 0]
            q = online(batch["states"])
            # An index of shape [1, batch] reads every action's value from the first row.
            index = batch["actions"].unsqueeze(1 if options.fixed else 0)
            chosen = q.gather(1, index).squeeze()
            loss = (targets - chosen).square().mean()
            for name in ("actions", "rewards", "discounts", "next_states"):
                trace.add("input", name, batch[name])
            trace.add("output", "targets", targets)
            trace.add("output", "chosen", chosen)
            trace.add("loss", "td", loss)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


if __name__ == "__main__":
    main()
