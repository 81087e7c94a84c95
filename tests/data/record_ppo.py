"""Record ppo.json: the loss that Stable-Baselines3's own `PPO.train` takes on a batch, and its gradient."""

import json
from pathlib import Path

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

STEPS, LANES = 6, 3


def distribution(outputs, continuous):
    if not continuous:
        return torch.distributions.Categorical(logits=outputs[:, :2])
    softplus = torch.nn.functional.softplus
    variance = 0.1**2 + softplus(outputs[:, 1:2]) - softplus(outputs[:, 1:2] - (2**2 - 0.1**2))
    return torch.distributions.Independent(torch.distributions.Normal(outputs[:, :1], variance.sqrt()), 1)


def record(env, normalize):
    """The "network" is a table of outputs, and an observation holds its row's number."""
    torch.manual_seed(0)
    continuous = env == "Pendulum-v1"
    settings = {"gamma": 0.9, "gae_lambda": 0.8, "clip_range": 0.2, "ent_coef": 0.05, "vf_coef": 0.5}
    sizes = {"n_steps": STEPS, "batch_size": STEPS * LANES, "n_epochs": 1, "max_grad_norm": 1e9}
    ppo = stable_baselines3.PPO(
        "MlpPolicy", make_vec_env(env, LANES), normalize_advantage=normalize, **settings | sizes
    )
    ppo.set_logger(Logger(None, []))
    played, rewards, last = torch.randn(STEPS * LANES, 3), torch.randn(STEPS, LANES), torch.randn(LANES)
    outputs = (played + 0.5 * torch.randn(played.shape)).requires_grad_()
    actions = distribution(played, continuous).sample()
    log_probs = distribution(played, continuous).log_prob(actions)
    ends = np.zeros((STEPS + 1, LANES), bool)
    ends[3, 0] = ends[STEPS, 1] = True  # a step later than the one that ended the episode
    for step, rows in enumerate(np.arange(STEPS * LANES).reshape(STEPS, LANES)):
        observations = np.repeat(rows[:, None], ppo.observation_space.shape[0], axis=1)
        stored = (actions[rows].numpy(), rewards[step].numpy(), ends[step], played[rows, 2], log_probs[rows])
        ppo.rollout_buffer.add(observations, *stored)
    ppo.rollout_buffer.compute_returns_and_advantage(last, ends[STEPS])

    def evaluate_actions(observations, actions):
        rows = outputs[observations[:, 0].long()]
        return rows[:, 2], distribution(rows, continuous).log_prob(actions), distribution(rows, continuous).entropy()

    ppo.policy.evaluate_actions = evaluate_actions
    ppo.train()
    arrays = {"played": played, "outputs": outputs, "gradient": outputs.grad, "actions": actions}
    arrays = {name: array.reshape(STEPS, LANES, *array.shape[1:]) for name, array in arrays.items()}
    arrays |= {"rewards": rewards, "last_values": last, "ended": ends[1:]}
    logged = {name: float(ppo.logger.name_to_value[f"train/{name}"]) for name in ("loss", "clip_fraction", "approx_kl")}
    return {"normalize": normalize} | logged | {name: array.tolist() for name, array in arrays.items()}


cases = [json.dumps(record(env, normalize)) for env in ("CartPole-v1", "Pendulum-v1") for normalize in (True, False)]
Path(__file__).with_name("ppo.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")
