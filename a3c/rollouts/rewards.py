"""From a task's own rewards and endings to those that are learnt from."""

import numpy as np

from a3c.config import Config
from a3c.models.normalisers import LIMIT


def clipped(config: Config, rewards: np.ndarray) -> np.ndarray:
    return rewards.clip(-config.reward_clip, config.reward_clip) if config.reward_clip else rewards


def learning_rewards(config: Config, rewards: np.ndarray, scale: float) -> np.ndarray:
    """Clip and normalise as the config says. `scale` is the normalisers' `reward_scale()`."""
    rewards = clipped(config, rewards)
    return (rewards * scale).clip(-LIMIT, LIMIT) if config.normalize_rewards else rewards


def ends_return(config: Config, terminated: np.ndarray, life_lost: np.ndarray) -> np.ndarray:
    """Return where nothing that follows a step counts towards its value."""
    return terminated | life_lost if config.life_loss_ends_return else terminated


class RunningReturns:
    """Each lane's discounted sum of its episode's rewards so far. The reward normaliser measures their size."""

    def __init__(self, config: Config, lanes: int) -> None:
        self._config = config
        self._carried = np.zeros(lanes)

    def follow(self, rewards: np.ndarray, episode_ends: np.ndarray) -> np.ndarray:
        """Return the sums after each step of a rollout. All three arrays are [T, B]."""
        returns = clipped(self._config, rewards).copy()
        for row, discounts in zip(returns, ~episode_ends * self._config.gamma, strict=True):
            row += self._carried
            self._carried = row * discounts
        return returns
