"""From the emulator's screens to the network's input: max of two frames, grey, bilinear to 84×84, stack of 4.

It works on palette indices, which ALE hands over 20 times faster than pixels. One table gives the grey of the
channel-wise maximum of any two colours. ALE has no call that returns its palette, so the table is learnt from
the screens as colours appear.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ale_py import ALEInterface

from envs.extension import load_extension

SIZE = 84
STACK = 4
_UNIT = 2 * SIZE  # every bilinear weight is a whole number of these parts

native = load_extension("envs.atari._frames", Path(__file__).parent / "preprocessing")


class FrameStack:
    """The last four preprocessed frames of one emulator, as `stack`: uint8 [84, 84, 4], oldest first."""

    def __init__(self, ale: ALEInterface) -> None:
        height, width = ale.getScreenDims()
        self.stack = np.zeros((SIZE, SIZE, STACK), np.uint8)
        self._ale = ale
        self._absorb: Callable[..., bool] = native.absorb if native else absorb
        self._push: Callable[..., None] = native.push if native else push
        self._screen, *self._pair = np.zeros((3, height, width), np.uint8)
        self._dirty = np.zeros(height, np.uint8)
        self._palette = np.zeros((256, 3), np.uint8)
        self._known = np.zeros(256, np.uint8)
        self._grey = np.zeros((256, 256), np.uint8)

    def capture(self, slot: int) -> None:
        """Take the present screen as the first (0) or the last (1) of the two that are pooled."""
        self._ale.getScreen(self._screen)
        if not self._absorb(screen=self._screen, kept=self._pair[slot], dirty=self._dirty, known=self._known):
            self._learn_colours()

    def push(self) -> None:
        """Append the two captured screens as one frame."""
        self._push(first=self._pair[0], last=self._pair[1], grey=self._grey, dirty=self._dirty, stack=self.stack)

    def restart(self) -> None:
        """Fill the stack with the present screen."""
        self._ale.getScreen(self._screen)
        if not self._known[self._screen].all():
            self._learn_colours()
        for kept in self._pair:
            kept[:] = self._screen
        self._dirty[:] = 1
        self.push()
        self.stack[..., :-1] = self.stack[..., -1:]

    def _learn_colours(self) -> None:
        self._palette[self._screen] = self._ale.getScreenRGB()
        self._known[self._screen] = 1
        known = np.flatnonzero(self._known)
        brighter = np.maximum(self._palette[known, None], self._palette[None, known])
        self._grey[np.ix_(known, known)] = luma(brighter)


def absorb(*, screen: np.ndarray, kept: np.ndarray, dirty: np.ndarray, known: np.ndarray) -> bool:
    """Copy `screen` over `kept` and flag the rows that differ. Return whether every new pixel has a known colour."""
    changed = screen != kept
    dirty |= changed.any(axis=1)
    kept[:] = screen
    return bool(known[screen[changed]].all())


def push(*, first: np.ndarray, last: np.ndarray, grey: np.ndarray, dirty: np.ndarray, stack: np.ndarray) -> None:
    """Drop the stack's oldest frame and append resize(grey(max(first, last)))."""
    stack[..., :-1] = stack[..., 1:]
    stack[..., -1] = resize(grey.take(first.astype(np.uint16) << 8 | last))
    dirty[:] = 0


def luma(rgb: np.ndarray) -> np.ndarray:
    """Grey by ITU-R BT.601, rounded."""
    red, green, blue = np.moveaxis(rgb, -1, 0).astype(np.int32)
    return (299 * red + 587 * green + 114 * blue + 500) // 1000


def resize(grey: np.ndarray) -> np.ndarray:
    """Bilinear to 84×84 bytes, exactly, with pixel centres at halves as in OpenCV."""
    return ((_resize_rows(_resize_rows(grey).T).T + _UNIT**2 // 2) // _UNIT**2).astype(np.uint8)


def _resize_rows(image: np.ndarray) -> np.ndarray:
    """The result is `_UNIT` times too bright."""
    top, down = np.divmod((2 * np.arange(SIZE, dtype=np.int32) + 1) * len(image) - SIZE, _UNIT)
    upper, lower = (image.take(rows, axis=0, mode="clip") for rows in (top, top + 1))
    return (_UNIT - down[:, None]) * upper + down[:, None] * lower
