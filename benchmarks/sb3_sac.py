"""Stable-Baselines3's SAC with its defaults, for a given time. Prints its updates per second, and its greedy score."""

import argparse
import time

import gymnasium
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor


def measure(task: str, seconds: float, threads: int, episodes: int) -> None:
    torch.set_num_threads(threads)
    model = SAC("MlpPolicy", task, device="cpu", seed=0)
    model.learn(model.learning_starts + 10)  # from here on it makes one update for each step
    before, began = model.num_timesteps, time.monotonic()
    model.learn(10**9, callback=lambda *_: time.monotonic() - began < seconds, reset_num_timesteps=False)
    updates = model.num_timesteps - before
    print(f"{updates:,} updates, {updates / (time.monotonic() - began):.1f} a second, on {threads} threads")
    if episodes:
        score, _ = evaluate_policy(model, Monitor(gymnasium.make(task)), episodes)
        print(f"mean {score:,.1f} over {episodes} greedy episodes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--episodes", type=int, default=10)
    measure(**vars(parser.parse_args()))
