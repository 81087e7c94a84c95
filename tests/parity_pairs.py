"""A small actor-critic that can be trained with a planted fault, and ways to restate its trace."""

import re

import numpy as np
import torch
from torch import nn

from a3c.parity import Recorder
from shared_optim import SharedRMSprop

BATCH = 12


class Network(nn.Module):
    def __init__(self, activation=torch.relu, flatten=nn.Flatten(), normalised=False):  # noqa: B008
        super().__init__()
        self.conv, self.hidden, self.square = nn.Conv2d(2, 3, 3), nn.Linear(18, 8), nn.Linear(8, 8)
        self.norm = nn.BatchNorm1d(8) if normalised else nn.Identity()
        self.policy, self.value = nn.Linear(8, 4), nn.Linear(8, 1)
        self.activation, self.flatten = activation, flatten

    def forward(self, images):
        x = self.flatten(self.activation(self.conv(images)))
        x = self.square(self.activation(self.norm(self.hidden(x)))).tanh()
        return {"logits": self.policy(x), "values": self.value(x)[:, 0]}


def a3c_loss(logits, values, actions, returns, *, entropy=0.01, detach=torch.detach):
    log_probs, advantages = logits.log_softmax(1), returns - values
    chosen = log_probs.gather(1, actions[:, None])[:, 0]
    return (-chosen * detach(advantages) + entropy * (log_probs.exp() * log_probs).sum(1) + 0.25 * advantages**2).sum()


def restated_loss(logits, values, actions, returns):
    """The same on paper, with every sum in another order."""
    policy, advantages = torch.distributions.Categorical(probs=logits.softmax(1)), returns - values
    terms = (advantages.square() / 4, -policy.entropy() / 100, -advantages.detach() * policy.log_prob(actions))
    return sum(term.flip(0).mean() * len(term) for term in terms)


def train(
    file,
    *,
    steps=4,
    seed=0,
    dtype=torch.float32,
    network=Network,
    optimizer=lambda parameters: SharedRMSprop(parameters, lr=7e-3, eps=0.01),
    loss=a3c_loss,
    prepare=lambda model: None,
    images=lambda images: images,
    returns=lambda returns: returns,
    before_update=lambda step, model, optimizer: None,
):
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = network().to(dtype)
    with torch.no_grad():
        prepare(model)
    stepper = optimizer(model.parameters())
    with Recorder(file, model, stepper) as trace:
        for step in range(1, steps + 1):
            outputs = model(images(torch.tensor(rng.random((BATCH, 2, 4, 5)), dtype=dtype)))
            batch = {
                "actions": torch.tensor(rng.integers(4, size=BATCH)),
                "returns": returns(torch.tensor(rng.normal(0, 2, BATCH), dtype=dtype)),
            }
            total = loss(**outputs, **batch)
            for name, value in batch.items():
                trace.add("input", name, value)
            trace.add("loss", "total", total)
            model.zero_grad()
            total.backward()
            before_update(step, model, stepper)
            stepper.step()
    return file


def load(file):
    with np.load(file) as trace:
        return {key: trace[key] for key in trace if key != "version"}


def save(file, arrays):
    np.savez(file, **arrays)
    return file


def restate(file, *changes):
    """Rewrite a trace as a foreign writer would, through functions from (key, array) to the same."""
    items = list(load(file).items())
    for change in changes:
        items = [change(key, array) for key, array in items]
    return save(file, dict(items))


def transposed(key, array):
    return key, array.T if key.endswith(".weight") and array.ndim == 2 else array


def hwio(key, array):
    return key, array.transpose(2, 3, 1, 0) if key.endswith("conv.weight") else array


def channels_last(key, array):
    if key.endswith("hidden.weight"):
        array = array.reshape(8, 3, 2, 3).transpose(0, 2, 3, 1).reshape(8, 18)
    return key, array.transpose(0, 2, 3, 1) if key.endswith("images") else array


def keras_names(key, array):
    layers = {"conv": "conv2d", "hidden": "dense", "square": "dense_1", "policy": "dense_2", "value": "dense_3"}
    return re.sub(r"(\w+)\.(weight|bias)", lambda m: f"{layers[m[1]]}/{m[2].replace('weight', 'kernel')}:0", key), array


def opaque_names(key, array):
    step, kind, name = key.split("/", 2)
    return f"{step}/{kind}/t{name.encode()[::-1].hex()}", array
