"""A vector environment's rows as `Lanes`, and its first row as a single environment."""

from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from envs.caveats import caveats_of
from envs.gym_task import spec_of
from envs.infos import numbers_in
from envs.lanes import Ending, Step, WaitingLanes
from envs.observations import Observations
from envs.spaces import Columns, nest, part_of, stacked_space
from envs.vector_rows import Shown, VectorRows


class VectorLanes(WaitingLanes):
    """`grids`, `stack` and `sort_keys` are as for `Observations`. The lanes do the stacking themselves."""

    def __init__(self, rows: VectorRows, rng: np.random.Generator, *, stack: int = 1, **options: bool) -> None:
        self._rows = rows
        self.actions = rows.actions
        space = stacked_space(rows.observation_space, stack) if stack > 1 else rows.observation_space
        self.encoding = Observations(space, mask_key=rows.masks.key, stack=stack, **options)
        self._depth = stack
        self._stacks: Columns = {}
        self._endings: dict[int, Ending] = {}
        shown = rows.reset(int(rng.integers(2**30)))
        mode = {"NextStep": "in the next step", "SameStep": "in the same step"}.get(rows.mode, "when asked")
        stages = [f"{type(rows.env.unwrapped).__name__}, whose rows reset {mode}", *[f"stack {stack}"] * (stack > 1)]
        spec = spec_of(self.encoding, self.actions, rows.masks, stages, vector=True, caveats=caveats_of(rows.env))
        super().__init__(spec, rows.count)
        self._hold(shown, np.ones(self.count, bool))

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        """A row cannot stand still, so one that is not `playing` takes its first legal action."""
        began, theirs_before = perf_counter(), self._rows.seconds
        if playing is not None:
            actions = actions.copy()
            actions[~playing] = first_legal(self.masks, self.spec.choices, actions)[~playing]
        last, out.rewards[:], out.terminated[:], out.truncated[:], first = self._rows.step(
            self.actions.decode_batch(actions)
        )
        self.encoding.encode_batch(self._stacked(last.columns, fresh=~self.acting), out.observations)
        if self.masks is not None:
            self.masks[:] = last.masks
        ended = out.terminated | out.truncated
        self.acting[:] = True
        if first:
            self._hold(first, ended)
        else:
            self._next_acting[:] = False
        if playing is not None:  # such a caller resets nothing, and asks for the endings later
            for lane in np.flatnonzero(ended).tolist():
                if playing[lane]:
                    self._endings[lane] = self.ending(lane)
                self.reset(lane, out.observations[lane])
        self.preprocess_seconds += perf_counter() - began - (self._rows.seconds - theirs_before)

    def info(self, lane: int) -> Any:
        return self._rows.info(lane)

    def ending(self, lane: int) -> Ending:
        return self._endings.get(lane) or Ending(numbers_in(self.info(lane)))

    def close(self) -> None:
        self._rows.env.close()

    def _hold(self, first: Shown, fresh: np.ndarray) -> None:
        """Keep the first observations of some rows for `reset`."""
        self.encoding.encode_batch(self._stacked(first.columns, fresh, advance=False), self._next_observations)
        if first.masks is not None:
            self._next_masks[:] = first.masks
        self._next_acting[:] = True

    def _stacked(self, columns: Columns, fresh: np.ndarray, *, advance: bool = True) -> Columns:
        """Return each row's last few observations. An episode's first one fills its row's whole stack."""
        if self._depth == 1:
            return columns
        for path, column in columns.items():
            stack = self._stacks.get(path)
            if stack is None:
                stack = column[:, None].repeat(self._depth, axis=1)
            elif advance:
                stack = np.concatenate([stack[:, 1:], column[:, None]], axis=1)
            stack[fresh] = column[fresh, None]
            self._stacks[path] = stack
        return self._stacks


def first_legal(masks: np.ndarray | None, choices: tuple[int, ...], like: np.ndarray) -> np.ndarray:
    """Return a policy's actions, shaped `like` these, that pick the first legal options and leave controls at 0."""
    actions = np.zeros_like(like).reshape(len(like), -1)
    if masks is not None:
        for pick, options in enumerate(np.split(masks, np.cumsum(choices[:-1], dtype=int), axis=1)):
            actions[:, pick] = options.argmax(1)
    return actions.reshape(like.shape)


class FirstRow(gymnasium.Env):
    """For playing one game at a time. Any other rows take their first legal actions."""

    def __init__(self, rows: VectorRows) -> None:
        self.rows = rows
        self.observation_space = rows.observation_space
        self.action_space = rows.action_space
        self.metadata = {name: value for name, value in rows.env.metadata.items() if name.startswith("render")}
        self.render_mode = rows.env.render_mode
        self._masks: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._first_of(self.rows.reset(seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rows, actions = self.rows, self.rows.actions
        like = np.zeros((rows.count, len(actions.choices) + actions.controls))
        batch = actions.decode_batch(first_legal(self._masks, actions.choices, like))
        for path in actions.parts:
            part_of(batch, path)[0] = part_of(action, path)
        last, rewards, terminated, truncated, first = rows.step(batch)
        observation, info = self._first_of(last)
        if first and first.masks is not None and self._masks is not None:
            self._masks = np.where((terminated | truncated)[:, None], first.masks, self._masks)
        return observation, rewards[0].item(), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self.rows.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.rows.env.close()

    def _first_of(self, shown: Shown) -> tuple[Any, dict[str, Any]]:
        info, reader = self.rows.info(0), self.rows.masks
        self._masks = shown.masks
        if shown.masks is not None and not reader.key:
            info[reader.info_key or reader.source.removesuffix("()")] = shown.masks[0].copy()
        return nest(self.observation_space, lambda path: shown.columns[path][0].copy()), info
