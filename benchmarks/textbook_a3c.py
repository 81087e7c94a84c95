"""Hogwild A3C as tutorials write it: eager torch, Gymnasium's wrappers, one environment per process.

It has the `deepmind` recipe's network, loss and optimiser, and one thread per process. Prints steps per second.
"""

import argparse
import copy
import time

import ale_py
import gymnasium
import numpy as np
import torch
import torch.multiprocessing
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from torch import Tensor, nn

from a3c.guard import force_single_thread
from shared_optim import SharedRMSprop, link_grads


def make_env(game: str) -> gymnasium.Env:
    gymnasium.register_envs(ale_py)
    return FrameStackObservation(AtariPreprocessing(gymnasium.make(f"{game}NoFrameskip-v4")), 4)


def work(game: str, seed: int, shared: nn.Module, optimizer: SharedRMSprop, steps: Tensor) -> None:
    torch.manual_seed(seed)
    env, local = make_env(game), copy.deepcopy(shared)
    force_single_thread()
    torch.set_flush_denormal(True)

    def outputs(observation: np.ndarray) -> Tensor:
        return local(torch.from_numpy(observation)[None] / 255)[0]

    observation, _ = env.reset(seed=seed)
    while True:
        local.load_state_dict(shared.state_dict())
        rollout, over = [], False
        while len(rollout) < 5 and not over:
            output = outputs(observation)
            policy = torch.distributions.Categorical(logits=output[:-1], validate_args=False)
            action = policy.sample()
            observation, reward, terminated, truncated, _ = env.step(action.item())
            rollout.append((policy.log_prob(action), policy.entropy(), output[-1], float(np.clip(reward, -1, 1))))
            over = terminated or truncated
        with torch.no_grad():
            target = 0.0 if terminated else outputs(observation)[-1].item()
        loss = torch.zeros(())
        for log_prob, entropy, value, reward in reversed(rollout):
            target = reward + 0.99 * target
            loss = loss - log_prob * (target - value.item()) - 0.01 * entropy + 0.25 * (target - value) ** 2
        loss.backward()
        nn.utils.clip_grad_norm_(local.parameters(), 40)
        link_grads(local, shared)
        optimizer.step()
        steps += len(rollout)
        if over:
            observation, _ = env.reset()


def measure(game: str, workers: int, seconds: float) -> float:
    shared = nn.Sequential(
        *(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, make_env(game).action_space.n + 1)),
    )
    optimizer, steps = SharedRMSprop(shared.parameters()), torch.zeros(workers).share_memory_()
    context = torch.multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(game, i, shared, optimizer, steps[i])) for i in range(workers)]
    for process in children:
        process.start()
    while steps.min() < 100 and all(process.is_alive() for process in children):
        time.sleep(0.1)
    before, began = steps.sum().item(), time.monotonic()
    time.sleep(seconds)
    speed = (steps.sum().item() - before) / (time.monotonic() - began)
    healthy = all(process.is_alive() for process in children)
    for process in children:
        process.kill()
    if not healthy:
        raise SystemExit("a worker died")
    return speed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game")
    parser.add_argument("workers", type=int)
    parser.add_argument("seconds", type=float)
    force_single_thread()
    print(measure(**vars(parser.parse_args())))
