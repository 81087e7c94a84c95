"""Find and read a task's mask of legal actions.

A mask is one boolean for each option. For an action of several picks, their options lie end to end.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.task import TaskError

_USUAL_NAMES = ("action_mask", "action_masks")
_OR_OFF = "or play without a mask, by --action-mask off"


def names_for(setting: str) -> tuple[str, ...]:
    """`setting` is "auto", "off" or a key."""
    return _USUAL_NAMES if setting == "auto" else () if setting == "off" else (setting,)


def mask_key_of(env: gymnasium.Env, setting: str) -> str:
    """Return the key under which observations hold the mask; empty if they do not."""
    space = env.observation_space
    keys = space.spaces if isinstance(space, spaces.Dict) and not isinstance(env.action_space, spaces.Box) else ()
    return next((name for name in names_for(setting) if name in keys), "")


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

    def __init__(self, env: gymnasium.Env, setting: str, choices: Sequence[int]) -> None:
        self._env = env
        self._names = names_for(setting)
        self._choices = choices
        self.key = mask_key_of(env, setting)
        self._info_key = ""
        self._method: Any = None
        self.source = f"the observation's {self.key!r}" if self.key else ""

    def find(self, info: Any) -> bool:
        """Return whether there is a mask, given what the first `reset` said."""
        for name in self._names:
            if not self.source and isinstance(info, Mapping) and name in info:
                self._info_key = name
                self.source = f"info[{name!r}]"
        for name in self._names:
            if not self.source and self._env.has_wrapper_attr(name) and _is_getter(self._env.get_wrapper_attr(name)):
                self._method = self._env.get_wrapper_attr(name)
                self.source = f"{name}()"
        return bool(self.source)

    def refuse_late_mask(self, info: Any) -> None:
        """For a task in which `find` found none: a mask that only `step` gives must not go unheeded."""
        for name in self._names:
            if isinstance(info, dict) and name in info:
                raise TaskError(f"step() gives info[{name!r}], but reset() does not: give it there too, {_OR_OFF}")

    def read(self, observation: Any, info: Any, *, ended: bool = False) -> np.ndarray:
        """Return the present mask. After an episode's last step there need be none, and then all is allowed."""
        if not self.source and not self.find(info):
            wanted = " or ".join(self._names)
            raise TaskError(
                f"--action-mask found no {wanted} among the observation's keys, in the info of reset(), or as a method"
            )
        value = self._value(observation, info)
        if value is None and not ended:
            raise TaskError(f"{self.source} is missing in the middle of an episode")
        try:
            mask = None if value is None else as_mask(value, self._choices, self.source)
        except TaskError as error:
            raise TaskError(f"{error}: mend it, {_OR_OFF}") from None
        if mask is not None and allows_an_action(mask, self._choices):
            return mask
        if not ended:
            raise TaskError(f"{self.source} allows no action, but the episode has not ended")
        return np.ones(sum(self._choices), bool)

    def _value(self, observation: Any, info: Any) -> Any:
        if self.key:
            return mask_in(observation, self.key, self._choices)
        return self._method() if self._method else info.get(self._info_key)


def _is_getter(attribute: Any) -> bool:
    try:
        inspect.signature(attribute).bind()
    except TypeError:  # it cannot be called, or needs arguments
        return False
    except ValueError:  # a function in C need not show its signature
        return True
    return True


def mask_in(observation: Any, key: str, choices: Sequence[int]) -> Any:
    """Of a stack of observations, take the newest one's."""
    value = observation[key]
    if isinstance(value, tuple) and len(value) == len(choices):
        return tuple(map(_newest, value, choices))
    return _newest(value, sum(choices))


def _newest(mask: Any, options: int) -> Any:
    is_stack = isinstance(mask, np.ndarray) and mask.ndim > 1 and mask[-1].size == options
    return mask[-1] if is_stack else mask
