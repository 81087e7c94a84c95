"""Step a Gymnasium vector environment, check what it gives, and hide which of the three autoreset modes it has."""

import copy
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from envs.actions import Actions
from envs.gym_task import naming_old_resets
from envs.masks import MaskReader, joined
from envs.observations import image_axes
from envs.spaces import Columns, leaves_of, nest, value_at
from envs.task import TaskError

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"
_NEW_INTERFACE = "it must follow Gymnasium 1.0's VectorEnv"


class Shown(NamedTuple):
    """What all the rows show at one moment. The arrays may be the environment's own."""

    columns: Columns
    masks: np.ndarray | None  # bool [rows, options]


class Stepped(NamedTuple):
    last: Shown  # where an episode has ended, its last observation
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: Shown | None  # where an episode has ended, the next one's first; None if that takes another step


class VectorRows:
    """`keys` are those of a Dict observation to keep, if not all. `seconds` is the time in the environment's calls."""

    def __init__(self, env: VectorEnv, action_mask: str = "auto", keys: Sequence[str] = ()) -> None:
        self.env = env
        self.count = env.num_envs
        space: Any = env.single_observation_space
        self.observation_space = spaces.Dict([(key, space[key]) for key in keys]) if keys else space
        self.action_space = env.single_action_space
        self.actions = Actions(self.action_space)
        self.masks = MaskReader(self, action_mask, self.actions)
        self.seconds = 0.0
        self._leaves = [(path, leaf, bool(image_axes(leaf))) for path, leaf in leaves_of(self.observation_space)]
        # The attribute comes first, since Gymnasium's own classes write the mode into a dict that they share.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._declares_mode = mode is not None
        self.mode = getattr(mode, "value", mode) or NEXT_STEP
        if self.mode not in (NEXT_STEP, SAME_STEP, DISABLED):
            raise TaskError(f"the vector environment's autoreset_mode is {mode!r}, which is no AutoresetMode")
        self._everyone = np.ones(self.count, bool)
        self._resetting = ~self._everyone  # the rows whose next step is only their reset
        self._ended = self._resetting
        self._info: Any = {}

    @property
    def is_a_loop(self) -> bool:
        """Whether it steps single environments, so that more rows are no cheaper."""
        return isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)

    def has_wrapper_attr(self, name: str) -> bool:
        inner: Any = self.env.unwrapped
        return all(inner.call("has_wrapper_attr", name)) if self.is_a_loop else hasattr(inner, name)

    def get_wrapper_attr(self, name: str) -> Any:
        inner: Any = self.env.unwrapped
        return (lambda: list(inner.call(name))) if self.is_a_loop else getattr(inner, name)

    def reset(self, seed: int | None) -> Shown:
        """Start an episode in every row."""
        if seed is not None and type(self.env.unwrapped).__name__.endswith("EnvPool"):
            self.env, seed = _reseeded_pool(self.env, seed), None
        observations, self._info = self._reset(seed=seed)
        self._resetting = self._ended = ~self._everyone
        self.masks.find(self._info)
        return self._shown(observations, self._info, self._everyone, "reset()")

    def step(self, actions: Any) -> Stepped:
        """Take a batch of the task's own actions."""
        began = perf_counter()
        stepped = self.env.step(actions)
        self.seconds += perf_counter() - began
        if not isinstance(stepped, tuple | list) or len(stepped) != 5 or not isinstance(stepped[4], Mapping):
            raise TaskError(
                "the vector environment's step() must return (observations, rewards, terminated, truncated, a dict); "
                + _NEW_INTERFACE
            )
        observations, info = stepped[0], stepped[4]
        self._info = info
        rewards = self._one_for_each_row(stepped[1], "rewards", np.float64)
        terminated = self._one_for_each_row(stepped[2], "terminated", bool)
        truncated = self._one_for_each_row(stepped[3], "truncated", bool) & ~terminated
        if np.count_nonzero(self._resetting):
            self._check_resets(rewards)
            for array in (rewards, terminated, truncated):
                array[self._resetting] = 0
        ended = self._ended = terminated | truncated
        if not self.masks.source:
            self.masks.refuse_late_mask(info)

        if self.mode == NEXT_STEP:
            self._resetting = ended
        if self.mode == NEXT_STEP or not np.count_nonzero(ended):
            return Stepped(self._shown(observations, info, ~ended, "step()"), rewards, terminated, truncated, None)
        if self.mode == SAME_STEP:
            first = self._shown(observations, info, self._everyone, "step()")
            return Stepped(self._before_resets(first, ended, truncated), rewards, terminated, truncated, first)
        last = _copied(self._shown(observations, info, ~ended, "step()"))
        self._info = _copied_info(info)
        observations, info = self._reset(options={"reset_mask": ended.copy()})
        first = self._shown(observations, info, ended, "reset(options={'reset_mask': ...})")
        return Stepped(last, rewards, terminated, truncated, first)

    def info(self, row: int) -> dict[str, Any]:
        """Return one row's part of the last step's `info`."""
        is_final = self.mode == SAME_STEP and self._ended[row] and "final_info" in self._info
        info = self._info["final_info"] if is_final else self._info
        return _row_of(info, row) if isinstance(info, Mapping) else info[row]

    def _reset(self, **options: Any) -> tuple[Any, Any]:
        began = perf_counter()
        with naming_old_resets(_NEW_INTERFACE):
            started = self.env.reset(**options)
        self.seconds += perf_counter() - began
        if not isinstance(started, tuple) or len(started) != 2 or not isinstance(started[1], Mapping):
            raise TaskError(f"the vector environment's reset() must return (observations, a dict); {_NEW_INTERFACE}")
        return started

    def _one_for_each_row(self, values: Any, name: str, dtype: type) -> np.ndarray:
        array = np.asarray(values)
        if array.shape != (self.count,) or array.dtype.kind not in "biuf":
            raise TaskError(
                f"the vector environment's step() gave {name} of {array.dtype} {list(array.shape)}, "
                f"but must give one number for each of its {self.count} rows"
            )
        return array.astype(dtype)

    def _check_resets(self, rewards: np.ndarray) -> None:
        """One that resets in the step that ends an episode, and does not say so, would lose every first step."""
        if not self._declares_mode and (rewards[self._resetting].any() or "final_obs" in self._info):
            raise TaskError(
                "the vector environment's step() plays on after an episode's end, where by default a row only resets: "
                'name its mode in metadata["autoreset_mode"]'
            )

    def _shown(self, observations: Any, info: Any, acting: np.ndarray, call: str) -> Shown:
        try:
            columns = {
                path: value_at(observations, path, leaf, is_image=is_image, rows=(self.count,))
                for path, leaf, is_image in self._leaves
            }
            return Shown(columns, self._masks(observations, info, acting) if self.masks.source else None)
        except TaskError as error:
            raise TaskError(f"in the vector environment's {call}, {error}") from None

    def _masks(self, observations: Any, info: Any, acting: np.ndarray) -> np.ndarray:
        reader, shape = self.masks, (self.count, sum(self.actions.choices))
        value = reader.value(observations, info)
        if value is None:
            value = [None] * self.count
        if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
            numbers = np.array([reader.checked(each, ended=True) for each in value])
        else:
            numbers = np.asarray(joined(value, self.actions, reader.source))
        if numbers.shape[:1] != shape[:1] or numbers[0].size != shape[1]:
            raise TaskError(f"{reader.source} has the shape {list(numbers.shape)}, but must have {list(shape)}")
        return reader.settle(numbers.reshape(shape), acting)

    def _before_resets(self, first: Shown, ended: np.ndarray, truncated: np.ndarray) -> Shown:
        """Put back the last observation of each row that has already begun anew."""
        last = _copied(first)
        finals = self._info.get("final_obs", self._info.get("final_observation"))
        if finals is None and truncated.any():
            raise TaskError('the vector environment\'s step() cut an episode short, but gave no info["final_obs"]')
        if last.masks is not None:
            last.masks[ended] = True  # where a method gives the masks, it is too late to ask
        if finals is None:
            return last
        is_batch = not isinstance(finals, list) and getattr(finals, "dtype", None) != np.dtype(object)
        try:
            for path, leaf, is_image in self._leaves:
                if is_batch:
                    last.columns[path][ended] = value_at(finals, path, leaf, is_image=is_image, rows=ended.shape)[ended]
                    continue
                for row in np.flatnonzero(ended).tolist():
                    last.columns[path][row] = value_at(finals[row], path, leaf, is_image=is_image)
        except TaskError as error:
            raise TaskError(f'in the info["final_obs"] of the vector environment\'s step(), {error}') from None
        if last.masks is not None and (self.masks.key or self.masks.info_key):
            observations = nest(self.observation_space, last.columns.get)
            last.masks[ended] = self._masks(observations, self._info.get("final_info", {}), ~self._everyone)[ended]
        return last


def _copied(shown: Shown) -> Shown:
    columns = {path: column.copy() for path, column in shown.columns.items()}
    return Shown(columns, None if shown.masks is None else shown.masks.copy())


def _copied_info(info: Any) -> Any:
    return {key: _copied_info(value) for key, value in info.items()} if isinstance(info, Mapping) else copy.copy(info)


def _row_of(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    """`_key` says which rows have `key`."""
    own = {}
    for key, values in info.items():
        if str(key).startswith(("_", "final_")) or (f"_{key}" in info and not info[f"_{key}"][row]):
            continue
        if isinstance(values, Mapping):
            own[key] = _row_of(values, row)
        elif (isinstance(values, list) or np.ndim(values) > 0) and row < len(values):
            own[key] = values[row]
    return own


def _reseeded_pool(env: Any, seed: int) -> VectorEnv:
    """EnvPool takes a seed only when it is made, so every worker's would play the same games."""
    pool = env.unwrapped
    fresh = type(pool)(type(pool.spec)(pool.spec.config._replace(seed=seed)))
    vars(fresh).update({name: value for name, value in vars(pool).items() if name.startswith("_render")})
    pool.close()
    if env is pool:
        return fresh
    wrapper = env
    while wrapper.env is not pool:
        wrapper = wrapper.env
    wrapper.env = fresh
    return env
