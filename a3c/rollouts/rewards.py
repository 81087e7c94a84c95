"""From a task's own rewards and endings to those that are learnt from."""

from collections import deque

import numpy as np

from a3c.config import Settings
from a3c.models.normalisers import LIMIT, Normalisers

_MOST_TIMES_USUAL = 100
_MOST_TIMES_RECORD = 10
_LEAST_REWARDS = 5  # of which a median says what is usual
_WORTH_A_WARNING = 10  # times the limit


def clipped(config: Settings, rewards: np.ndarray) -> np.ndarray:
    return rewards.clip(-config.reward_clip, config.reward_clip) if config.reward_clip else rewards


def learning_rewards(config: Settings, rewards: np.ndarray, normalisers: Normalisers) -> np.ndarray:
    """Clip and normalise as the config says."""
    rewards = clipped(config, rewards)
    if not config.normalize_rewards:
        return rewards
    limit = LIMIT if config.cut_rare_rewards else normalisers.largest_scaled_reward()
    return (rewards * normalisers.reward_scale()).clip(-limit, limit)


def ends_return(config: Settings, terminated: np.ndarray, life_lost: np.ndarray) -> np.ndarray:
    """Return where nothing that follows a step counts towards its value."""
    return terminated | life_lost if config.life_loss_ends_return else terminated


class Freaks:
    """Cuts a huge reward the first time that one of its size comes, and never again.

    One freak would shrink all later rewards to nothing in the normaliser, and would never leave a replay. But a huge
    reward that comes again belongs to the task, and cutting it would change the best policy. So a reward counts for no
    more than the largest of ten times the return's size, a hundred times the usual reward, and ten times the largest
    reward of any earlier rollout. `count` is how many of the last rollout's were far beyond that.
    """

    def __init__(self, config: Settings) -> None:
        self._keeps_record = not config.cut_rare_rewards
        self._record = 0.0
        self._recent: deque[np.ndarray] = deque(maxlen=64)  # the rewards of rollouts that had any
        self.count = 0

    def tamed(self, rewards: np.ndarray, return_size: float = 0.0) -> np.ndarray:
        sizes = np.abs(rewards)
        largest = sizes.max()
        limit = max(LIMIT * return_size, _MOST_TIMES_RECORD * self._record)
        self.count = 0
        if largest:
            self._recent.append(sizes)
        if self._keeps_record:
            self._record = max(self._record, largest)
        if not largest > limit:
            return rewards
        seen = np.concatenate([each[each > 0] for each in self._recent])
        usual = np.median(seen) if len(seen) >= _LEAST_REWARDS else min(seen.min(), 1)
        limit = max(limit, _MOST_TIMES_USUAL * usual)
        self.count = int((sizes > _WORTH_A_WARNING * limit).sum())
        return rewards.clip(-limit, limit)


class RunningReturns:
    """Each lane's discounted sum of its episode's rewards so far. The reward normaliser measures their size."""

    def __init__(self, gamma: float, lanes: int) -> None:
        self._gamma = gamma
        self._carried = np.zeros(lanes)

    def follow(self, rewards: np.ndarray, episode_ends: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """Return the sums after each step of a rollout. The arrays are all [T, B]."""
        returns = rewards.copy()
        discounts = ~episode_ends * (self._gamma if valid is None else np.where(valid, self._gamma, 1))
        for row, discount in zip(returns, discounts, strict=True):
            row += self._carried
            self._carried = row * discount
        return returns
