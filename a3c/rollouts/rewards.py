"""From a task's own rewards and endings to those that are learnt from."""

from collections import deque

import numpy as np

from a3c.config import Config
from a3c.models.normalisers import LIMIT

_MOST_TIMES_USUAL = 100
_LEAST_REWARDS = 5  # of which a median says what is usual
_FREAK = 10  # times the limit, which earns a warning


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
    """Each lane's discounted sum of its episode's rewards so far. The reward normaliser measures their size.

    The normaliser never forgets, so one freak reward would shrink all later ones to nothing. A reward therefore counts
    here for no more than the larger of what learning sees of it, and a hundred times the usual reward. If large ones
    keep coming, both limits rise to meet them. `outliers` is how many the last rollout had.
    """

    def __init__(self, config: Config, lanes: int) -> None:
        self._config = config
        self._carried = np.zeros(lanes)
        self._recent: deque[np.ndarray] = deque(maxlen=64)  # the rewards of rollouts that had any
        self.outliers = 0

    def follow(self, rewards: np.ndarray, episode_ends: np.ndarray, return_size: float = 0.0) -> np.ndarray:
        """Return the sums after each step of a rollout. The arrays are all [T, B]."""
        returns = self._tamed(clipped(self._config, rewards), return_size)
        for row, discounts in zip(returns, ~episode_ends * self._config.gamma, strict=True):
            row += self._carried
            self._carried = row * discounts
        return returns

    def _tamed(self, rewards: np.ndarray, return_size: float) -> np.ndarray:
        sizes = np.abs(rewards)
        largest = sizes.max()
        self.outliers = 0
        if largest:
            self._recent.append(sizes)
        if not largest > LIMIT * return_size:
            return rewards.copy()
        seen = np.concatenate([each[each > 0] for each in self._recent])
        usual = np.median(seen) if len(seen) >= _LEAST_REWARDS else min(seen.min(), 1)
        limit = max(LIMIT * return_size, _MOST_TIMES_USUAL * usual)
        self.outliers = int((sizes > _FREAK * limit).sum())
        return rewards.clip(-limit, limit)
