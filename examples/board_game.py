"""Connect Four against an opponent who wins or blocks when it can, and otherwise moves at random.

A move into a full column raises, so the task needs its mask. From this folder:
python -m a3c.train --env board_game:ConnectFour-v0 --model small
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

ROWS, COLUMNS = 6, 7
AGENT, OPPONENT = 0, 1
_STRIDE = ROWS + 1  # a player's discs are the bits of one integer, with an empty bit on top of each column


class ConnectFour(gymnasium.Env):
    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (ROWS, COLUMNS, 2), bool)
        self.action_space = spaces.Discrete(COLUMNS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.board = np.zeros((ROWS, COLUMNS, 2), bool)
        self.heights = [0] * COLUMNS
        self.discs = [0, 0]
        if self.np_random.random() < 0.5:
            self.drop(OPPONENT, self.reply())
        return self.board.copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = float(self.drop(AGENT, action))
        if not reward and any(self.action_masks()):
            reward -= self.drop(OPPONENT, self.reply())
        over = bool(reward) or not any(self.action_masks())
        return self.board.copy(), reward, over, False, {"won": reward > 0}

    def action_masks(self) -> list[bool]:
        return [height < ROWS for height in self.heights]

    def drop(self, player: int, column: int) -> bool:
        """Make a move, and return whether it has won."""
        if self.heights[column] == ROWS:
            raise ValueError(f"column {column} is full")
        self.discs[player] = self.discs_after(player, column)
        self.board[self.heights[column], column, player] = True
        self.heights[column] += 1
        return has_four(self.discs[player])

    def reply(self) -> int:
        legal = [column for column, is_open in enumerate(self.action_masks()) if is_open]
        for player in (OPPONENT, AGENT):
            for column in legal:
                if has_four(self.discs_after(player, column)):
                    return column
        return legal[self.np_random.integers(len(legal))]

    def discs_after(self, player: int, column: int) -> int:
        return self.discs[player] | 1 << (int(column) * _STRIDE + self.heights[column])


def has_four(discs: int) -> bool:
    for direction in (1, _STRIDE, _STRIDE - 1, _STRIDE + 1):
        pairs = discs & discs >> direction
        if pairs & pairs >> 2 * direction:
            return True
    return False


gymnasium.register("ConnectFour-v0", ConnectFour)
