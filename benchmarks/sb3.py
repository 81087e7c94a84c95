"""Stable-Baselines3's A2C with its defaults, on 16 Atari environments or 8 others. Prints steps per second.

With --dqn, its DQN: an MLP of 512 and 128, and a batch of 32 for every 4 steps, of 4 environments.
"""

import argparse
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack


def measure(task: str, threads: int, seconds: float, dqn: bool) -> float:
    gymnasium.register_envs(ale_py)
    if dqn:
        torch.set_num_threads(threads)
        options = {"batch_size": 32, "train_freq": 1, "policy_kwargs": {"net_arch": [512, 128]}}
        model = DQN("MlpPolicy", make_vec_env(task, n_envs=4, seed=0), device="cpu", **options)
    elif task in gymnasium.registry:
        torch.set_num_threads(1)  # more threads slow a network this small
        model = A2C("MlpPolicy", make_vec_env(task, n_envs=8, seed=0), device="cpu")
    else:
        torch.set_num_threads(threads)
        envs = VecFrameStack(make_atari_env(f"{task}NoFrameskip-v4", n_envs=16, seed=0), 4)
        model = A2C("CnnPolicy", envs, device="cpu")
    model.learn(320)
    before, began = model.num_timesteps, time.monotonic()
    model.learn(10**9, callback=lambda *_: time.monotonic() - began < seconds, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.monotonic() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--dqn", action="store_true")
    print(measure(**vars(parser.parse_args())))
