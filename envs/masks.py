"""Find and read a task's mask of legal actions.

A mask is one boolean for each option. For an action of several picks, their options lie end to end.
"""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.actions import Actions
from envs.spaces import leaves_of, part_of
from envs.task import TaskError

_USUAL_NAMES = ("action_mask", "action_masks")
_OR_OFF = "or play without a mask, by --action-mask off"


def names_for(setting: str) -> tuple[str, ...]:
    """`setting` is "auto", "off" or a key."""
    return _USUAL_NAMES if setting == "auto" else () if setting == "off" else (setting,)


def mask_key_of(env: Any, setting: str) -> str:
    """Return the key under which observations hold the mask; empty if they do not."""
    space = env.observation_space
    keys = space.spaces if isinstance(space, spaces.Dict) else ()
    key = next((name for name in names_for(setting) if name in keys), "")
    return key if key and not all(isinstance(leaf, spaces.Box) for _, leaf in leaves_of(env.action_space)) else ""


def joined(value: Any, actions: Actions, source: str = "the mask") -> Any:
    """Lay masks that are nested as the actions are end to end, along their last axis. Leave any other as it is."""
    is_tuple = isinstance(value, tuple) and all(part is None or hasattr(part, "__len__") for part in value)
    if not is_tuple and not isinstance(value, Mapping):
        return value
    pieces: list[tuple[Any, int]] = []
    for part in actions.picks:
        try:
            piece = part_of(value, part.path)
        except (LookupError, TypeError):
            raise TaskError(f"{source} has nothing for the action's {'.'.join(map(str, part.path))}") from None
        is_split = isinstance(piece, tuple) and len(piece) == len(part.counts)
        pieces += zip(piece, part.counts, strict=True) if is_split else [(piece, sum(part.counts))]
    try:
        if all(np.shape(piece)[-1:] == (options,) for piece, options in pieces):
            return np.concatenate([piece for piece, _ in pieces], axis=-1)
    except ValueError:
        pass
    raise TaskError(f"{source} must have parts of {[options for _, options in pieces]} options, not {value!r:.60}")


def as_mask(value: Any, choices: Sequence[int], source: str = "the mask") -> np.ndarray:
    """Check one mask, which may also be a sequence with a mask for each pick."""
    try:
        for_each_pick = len(value) == len(choices) and [np.shape(part) for part in value] == [(n,) for n in choices]
        mask = np.concatenate(value) if for_each_pick else np.asarray(value)
    except (TypeError, ValueError):
        raise TaskError(f"{source} is no array, but {value!r:.60}") from None
    if mask.shape != (sum(choices),):
        raise TaskError(f"{source} has the shape {list(mask.shape)}, but the actions have {sum(choices)} options")
    if mask.dtype != bool and not (mask.dtype.kind in "iuf" and set(mask.tolist()) <= {0, 1}):
        raise TaskError(f"{source} must hold booleans, or 0 and 1, not {mask.tolist()!r:.60}")
    return mask.astype(bool, copy=False)


def allows_an_action(mask: np.ndarray, choices: Sequence[int]) -> bool:
    if len(choices) == 1:
        return bool(np.count_nonzero(mask))
    return bool(np.logical_or.reduceat(mask, np.cumsum([0, *choices[:-1]])).all())


class MaskReader:
    """It looks in the observation, then in `info`, and then for a method."""

    def __init__(self, env: Any, setting: str, actions: Actions) -> None:
        """`env` has one agent's spaces, and Gymnasium's `has_wrapper_attr` and `get_wrapper_attr`."""
        if setting not in ("auto", "off") and not actions.choices:
            raise TaskError(f"--action-mask needs discrete actions, but this task has {actions.space}")
        self._env = env
        self._names = names_for(setting if actions.choices else "off")
        self._actions = actions
        self._choices = actions.choices
        self._is_required = setting not in ("auto", "off")
        self.key = mask_key_of(env, setting)
        self.info_key = ""
        self._method: Any = None
        self.source = f"the observation's {self.key!r}" if self.key else ""

    def find(self, info: Any) -> bool:
        """Return whether there is a mask, given what the first `reset` said."""
        for name in self._names:
            if not self.source and isinstance(info, Mapping) and name in info:
                self.info_key = name
                self.source = f"info[{name!r}]"
        for name in self._names:
            if not self.source and self._env.has_wrapper_attr(name) and _is_getter(self._env.get_wrapper_attr(name)):
                self._method = self._env.get_wrapper_attr(name)
                self.source = f"{name}()"
        if self._is_required and not self.source:
            raise self._not_found()
        return bool(self.source)

    @property
    def may_be_hidden(self) -> bool:
        """Whether only an episode's start can show if there is a mask."""
        return bool(self._names) and not self.key

    def refuse_late_mask(self, info: Any) -> None:
        """For a task in which `find` found none: a mask that only `step` gives must not go unheeded."""
        for name in self._names:
            if isinstance(info, dict) and name in info:
                raise TaskError(f"step() gives info[{name!r}], but reset() does not: give it there too, {_OR_OFF}")

    def read(self, observation: Any, info: Any, *, ended: bool = False) -> np.ndarray:
        """Return the present mask. After an episode's last step there need be none, and then all is allowed."""
        if not self.source and not self.find(info):
            raise self._not_found()
        mask = self.checked(self.value(observation, info), ended=ended)
        if allows_an_action(mask, self._choices):
            return mask
        if not ended:
            raise self._allows_nothing()
        return np.ones(sum(self._choices), bool)

    def value(self, observation: Any, info: Any) -> Any:
        """Return what the task gives as its mask, or as those of all its rows."""
        if self.key:
            return part_of(observation, (self.key,))
        return self._method() if self._method else info.get(self.info_key)

    def checked(self, value: Any, *, ended: bool) -> np.ndarray:
        """Return one `value` as booleans, all false if it is missing."""
        if value is None:
            if not ended:
                raise TaskError(f"{self.source} is missing in the middle of an episode")
            return np.zeros(sum(self._choices), bool)
        try:
            value = joined(value, self._actions, self.source)
            return as_mask(newest(value, self._choices) if self.key else value, self._choices, self.source)
        except TaskError as error:
            raise TaskError(f"{error}: mend it, {_OR_OFF}") from None

    def settle(self, numbers: np.ndarray, acting: np.ndarray) -> np.ndarray:
        """As `read`, for numbers [rows, options]. A row that is not `acting` need allow nothing."""
        masks = numbers == 1
        if np.count_nonzero(masks) != np.count_nonzero(numbers):
            self.checked(numbers[(masks != numbers).any(1).argmax()], ended=False)
        # A matrix product is many times quicker than any() along so short an axis.
        stuck = (masks @ self._owners == 0) @ self._picks
        if np.count_nonzero(stuck):
            if (stuck & acting).any():
                raise self._allows_nothing()
            masks[stuck] = True
        return masks

    @functools.cached_property
    def _owners(self) -> np.ndarray:
        return np.eye(len(self._choices), dtype=np.float32).repeat(self._choices, axis=0)

    @functools.cached_property
    def _picks(self) -> np.ndarray:
        return np.ones(len(self._choices), bool)

    def _not_found(self) -> TaskError:
        wanted = " or ".join(self._names)
        return TaskError(
            f"--action-mask found no {wanted} among the observation's keys, in the info of reset(), or as a method"
        )

    def _allows_nothing(self) -> TaskError:
        return TaskError(f"{self.source} allows no action, but the episode has not ended")


def _is_getter(attribute: Any) -> bool:
    try:
        inspect.signature(attribute).bind()
    except TypeError:  # it cannot be called, or needs arguments
        return False
    except ValueError:  # a function in C need not show its signature
        return True
    return True


def newest(mask: Any, choices: Sequence[int]) -> Any:
    """Of a stack of observations' masks, take the last."""
    is_stack = isinstance(mask, np.ndarray) and mask.ndim > 1 and mask[-1].size == sum(choices)
    return mask[-1] if is_stack else mask
