"""PPO in one file, in the style of CleanRL, on the built-in console. It takes nothing from this package but `envs`.

With `--emulator ale` it plays the same games on ale-py, and so learns the same weights.
"""

import argparse
import time
from collections import deque

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

import envs

EPOCHS, MINIBATCHES = 4, 4
GAMMA, LAMBDA, CLIP = 0.99, 0.95, 0.1
LEARNING_RATE, ENTROPY_WEIGHT, VALUE_WEIGHT, MAX_NORM = 5e-4, 0.01, 0.5, 0.5


class Agent(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        convolutions = nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()
        self.body = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(32 * 9 * 9, 256), nn.ReLU())
        self.policy, self.value = nn.Linear(256, actions), nn.Linear(256, 1)

    def forward(self, observations: torch.Tensor) -> tuple[Categorical, torch.Tensor]:
        features = self.body(observations.permute(0, 3, 1, 2) / 255)  # the four frames come last
        return Categorical(logits=self.policy(features)), self.value(features)[:, 0]


def train(game: str, steps: int, emulator: str, num_envs: int = 8, length: int = 128, seed: int = 0) -> Agent:
    torch.manual_seed(seed)
    env = envs.AtariVectorEnv(game, num_envs, emulator=emulator, autoreset_mode="SameStep")
    agent = Agent(int(env.single_action_space.n))
    optimizer = torch.optim.Adam(agent.parameters(), LEARNING_RATE, eps=1e-5)
    observations = torch.zeros(length + 1, *env.observation_space.shape, dtype=torch.uint8)
    actions = torch.zeros(length, num_envs, dtype=torch.int64)
    log_probs, rewards, goes_on, values, advantages = torch.zeros(5, length + 1, num_envs)
    observations[-1] = torch.from_numpy(env.reset(seed=seed)[0])
    scores, finished = np.zeros(num_envs), deque(maxlen=50)
    began, env_seconds = time.monotonic(), 0.0

    for done_so_far in range(length * num_envs, steps + 1, length * num_envs):
        observations[0] = observations[-1]
        with torch.no_grad():
            for t in range(length):
                policy, values[t] = agent(observations[t])
                actions[t] = policy.sample()
                log_probs[t] = policy.log_prob(actions[t])
                env_seconds -= time.monotonic()
                observation, reward, terminated, truncated, info = env.step(actions[t].numpy())
                env_seconds += time.monotonic()
                ended = terminated | truncated
                observations[t + 1] = torch.from_numpy(observation)
                rewards[t] = torch.from_numpy(np.sign(reward))
                goes_on[t] = torch.from_numpy(~(ended | info.get("life_lost", False)))
                scores += reward
                finished.extend(scores[ended])
                scores[ended] = 0
            values[-1] = agent(observations[-1])[1]
        for t in reversed(range(length)):
            ahead = values[t + 1] + LAMBDA * advantages[t + 1]
            advantages[t] = rewards[t] + GAMMA * goes_on[t] * ahead - values[t]

        batch = [each[:length].flatten(0, 1) for each in (observations, actions, log_probs, advantages, values)]
        for _ in range(EPOCHS):
            for rows in torch.randperm(length * num_envs).chunk(MINIBATCHES):
                seen, action, old_log_prob, advantage, old_value = (each[rows] for each in batch)
                policy, value = agent(seen)
                value_loss = (value - old_value - advantage).square().mean() / 2
                advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
                ratio = (policy.log_prob(action) - old_log_prob).exp()
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
                optimizer.zero_grad()
                (VALUE_WEIGHT * value_loss - gain - ENTROPY_WEIGHT * policy.entropy().mean()).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), MAX_NORM)
                optimizer.step()

        seconds = time.monotonic() - began
        print(
            f"{done_so_far:,} steps, score {np.mean(finished or np.nan):.1f}, {done_so_far / seconds:,.0f} steps/s, "
            f"{env_seconds / seconds:.0%} of the time in the environment"
        )
    return agent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="Breakout")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--emulator", choices=["builtin", "ale"], default="builtin")
    train(**vars(parser.parse_args()))
