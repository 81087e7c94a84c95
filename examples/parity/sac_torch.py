"""The actor's update in torch. Its loss is right, and the Lyapunov critic's term is cut from the actor's graph."""

import math
from collections.abc import Sequence

import torch
from replay import arguments, batches, load_weights
from torch import Tensor, nn

from a3c.parity import Recorder, audit_gradients
from shared_optim import SharedAdam


def act(actor: nn.Module, states: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A Gaussian squashed by tanh: its actions and their log-probabilities."""
    mean, log_std = actor(states).chunk(2, dim=1)
    raw = mean + log_std.exp() * noise
    log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
    return raw.tanh(), (torch.distributions.Normal(mean, log_std.exp()).log_prob(raw) - log_slope).sum(1)


def lyapunov(critic: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
    return critic(torch.cat([states, actions], dim=1)).square().sum(1)


def main(words: Sequence[str] | None = None) -> None:
    options = arguments(__doc__, "--fixed", "keep the next actions in the graph").parse_args(words)
    actor, critic = (nn.Sequential(nn.Linear(inputs, 8), nn.ReLU(), nn.Linear(8, 4)) for inputs in (3, 5))
    for name, network in (("actor", actor), ("critic", critic)):
        load_weights(options.theirs, {f"{name}_hidden": network[0], f"{name}_head": network[2]})
    optimizer = SharedAdam(actor.parameters(), lr=1e-3, eps=1e-7, eps_before_correction=True)

    with Recorder(options.ours, {"actor": actor, "critic": critic}, optimizer, watch={}) as trace:
        for step, batch in enumerate(batches(options.theirs)):
            _, log_probs = act(actor, batch["states"], batch["noise"])
            with torch.set_grad_enabled(options.fixed):  # the habit of the critic's update, where it is right
                next_actions, _ = act(actor, batch["next_states"], batch["next_noise"])
            before = lyapunov(critic, batch["states"], batch["actions"])
            rise = lyapunov(critic, batch["next_states"], next_actions) - before + 0.2 * batch["costs"]
            terms = {"entropy": 0.2 * log_probs.mean(), "lyapunov": rise.mean()}
            loss = terms["entropy"] + terms["lyapunov"]
            if step == 0:
                print(audit_gradients(terms, actor.named_parameters("actor")))

            outputs = {"log_probs": log_probs, "next_actions": next_actions}
            for kind, values in (("input", batch), ("output", outputs), ("loss", terms | {"actor": loss})):
                for name, value in values.items():
                    trace.add(kind, name, value)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


if __name__ == "__main__":
    main()
