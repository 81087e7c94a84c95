"""Record rlax's Q losses and their gradients on one small rollout, as q_losses.json beside this file.

Needs `pip install rlax`, which the tests do not need.
"""

import json
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import rlax

rng = np.random.default_rng(0)
online, target = (rng.normal(0, 1.5, (7, 3)).round(2) for _ in range(2))
actions, rewards = rng.integers(3, size=7), rng.normal(size=6).round(2)
discounts = np.array([0.9, 0.9, 0, 0.9, 0.9, 0.9])
step = actions[:-1], rewards, discounts, target[1:]

LOSSES = {
    "one-step-q": lambda q: rlax.l2_loss(jax.vmap(rlax.q_learning)(q, *step)),
    "sarsa": lambda q: rlax.l2_loss(jax.vmap(rlax.sarsa)(q, *step, actions[1:])),
    "n-step-q": lambda q: rlax.l2_loss(rlax.q_lambda(q, *step, lambda_=1.0)),
    "double-dqn": lambda q: rlax.huber_loss(jax.vmap(rlax.double_q_learning)(q, *step, online[1:])),
}
arrays = {"online": online, "target": target, "actions": actions, "rewards": rewards, "discounts": discounts}
record = {"versions": {"rlax": version("rlax")}} | {name: array.tolist() for name, array in arrays.items()}
for rule, loss in LOSSES.items():
    total, gradient = jax.value_and_grad(lambda q, loss=loss: loss(q).sum())(online[:-1])
    record[rule] = {"loss": float(total), "gradient": gradient.tolist()}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
Path(__file__).with_name("q_losses.json").write_text(f"{{\n{lines}\n}}\n")
