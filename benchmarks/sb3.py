"""Print the steps per second of an algorithm of Stable-Baselines3.

a2c: its defaults, on 16 Atari environments or 8 others.
dqn: an MLP of 512 and 128, and a batch of 32 for every 4 steps, of 4 environments.
ppo: its authors' settings for Atari, and else its defaults with normalised observations and rewards.
"""

import argparse
import time
from typing import Any

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize


def for_atari(game: str, algorithm: str) -> BaseAlgorithm:
    count = 8 if algorithm == "ppo" else 16
    envs = VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", n_envs=count, seed=0), 4)
    if algorithm == "ppo":
        return PPO("CnnPolicy", envs, n_steps=128, batch_size=256, n_epochs=4, clip_range=0.1, device="cpu")
    return {"a2c": A2C, "dqn": DQN}[algorithm]("CnnPolicy", envs, device="cpu")


def for_vectors(task: str, algorithm: str) -> BaseAlgorithm:
    if algorithm == "ppo":
        return PPO("MlpPolicy", VecNormalize(make_vec_env(task, n_envs=16, seed=0)), n_steps=128, device="cpu")
    if algorithm == "dqn":
        options = {"batch_size": 32, "train_freq": 1, "policy_kwargs": {"net_arch": [512, 128]}}
        return DQN("MlpPolicy", make_vec_env(task, n_envs=4, seed=0), device="cpu", **options)
    return A2C("MlpPolicy", make_vec_env(task, n_envs=8, seed=0), device="cpu")


def measure(task: str, threads: int, seconds: float, algorithm: str) -> float:
    gymnasium.register_envs(ale_py)
    of_vectors = task in gymnasium.registry
    torch.set_num_threads(1 if of_vectors and algorithm != "dqn" else threads)  # more threads slow an MLP of 64 and 64
    model = (for_vectors if of_vectors else for_atari)(task, algorithm)
    model.learn(320)
    before, began = model.num_timesteps, time.monotonic()

    def goes_on(loop: dict[str, Any], _: object) -> bool:
        return loop.get("n_steps", 0) > 0 or time.monotonic() - began < seconds  # a rollout counts with its updates

    model.learn(10**9, callback=goes_on, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.monotonic() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--algorithm", choices=("a2c", "dqn", "ppo"), default="a2c")
    print(measure(**vars(parser.parse_args())))
