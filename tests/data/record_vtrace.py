"""Record rlax's V-trace on one small off-policy rollout, as vtrace.json beside this file.

Needs `pip install rlax`, which the tests do not need.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import rlax

rng = np.random.default_rng(0)
behaviour, target = (np.log(rng.uniform(0.05, 1, 8)).round(2) for _ in range(2))
rewards, values = rng.normal(size=8).round(2), rng.normal(size=9).round(2)
discounts = np.array([0.9, 0.9, 0.9, 0, 0.9, 0.9, 0.9, 0.9])

inputs = {"behaviour_log_probs": behaviour, "target_log_probs": target, "rewards": rewards, "discounts": discounts}
inputs |= {"values": values[:-1], "bootstrap_value": values[-1]}
record = {"versions": {"rlax": version("rlax")}, "inputs": {name: array.tolist() for name, array in inputs.items()}}
for name, (clip_rho, gae_lambda) in {"paper": (1.0, 1.0), "wider rho": (3.0, 1.0), "lambda": (1.0, 0.8)}.items():
    ratios = np.exp(target - behaviour)
    out = rlax.vtrace_td_error_and_advantage(
        values[:-1], values[1:], rewards, discounts, ratios, gae_lambda, clip_rho, clip_rho
    )
    options = {"clip_rho": clip_rho, "gae_lambda": gae_lambda}
    record[name] = [options, (out.errors + values[:-1]).tolist(), out.pg_advantage.tolist()]
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
Path(__file__).with_name("vtrace.json").write_text(f"{{\n{lines}\n}}\n")
