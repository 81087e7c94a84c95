"""CartPole with faults on demand: a file in the current folder, named for a process or "everyone", holds the order."""

import ctypes
import math
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch


class Faulty(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        for name in (str(os.getpid()), "everyone"):
            if os.access(name, os.F_OK):
                observation, reward = obey(Path(name), observation, reward)
        return observation, reward, *rest


def obey(file, observation, reward):
    order = file.read_text()
    if order and file.name != "everyone":
        file.unlink()
    match order:
        case "raise":
            raise OSError("the cart fell off\nthe table")
        case "segfault":
            ctypes.string_at(0)
        case "exit":
            os._exit(0)
        case "hang":
            time.sleep(1000)
        case "crawl":
            time.sleep(0.02)
        case "out of GPU memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        case "fill the GPU":
            torch.empty(2**40, device="cuda")
        case "nan observation":
            observation = np.full_like(observation, math.nan)
        case "infinite reward":
            reward = math.inf
    return observation, reward


gymnasium.register("Faulty-v0", lambda: Faulty(gymnasium.make("CartPole-v1", disable_env_checker=True)))
