"""Give an Atari game that arrives as a Gymnasium environment each stage of the pipeline exactly once.

What its wrappers have done already is measured, on the emulator's frame count and on the observation space.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from ale_py import Action, ALEInterface
from ale_py.env import AtariEnv as RawAtariEnv
from gymnasium import spaces

from envs.atari import frames
from envs.atari.console.lanes import ConsoleView
from envs.atari.env import AtariEnv
from envs.caveats import layers_of
from envs.task import TaskError

SKIP = 4
_RAM = (128,)
_MEASURED_STARTS = 5
_SETTLE = "set --atari-pipeline to on (skip, grey, resize and stack, where missing) or off (take it as it comes)"


class Pipeline(NamedTuple):
    env: gymnasium.Env
    stages: list[str]  # in words, from the innermost environment outwards
    frame_skip: int = 1
    atari: bool = False
    stack: int = 1  # of frames, where this module has stacked them


def emulator_of(env: gymnasium.Env) -> ALEInterface | ConsoleView | None:
    return env.unwrapped.ale if isinstance(env.unwrapped, RawAtariEnv | AtariEnv) else None


def ensure_pipeline(
    env: gymnasium.Env, mode: str = "auto", *, noop_max: int = 30, max_frames: int = 108_000
) -> Pipeline:
    """Add the stages that are missing. Where that cannot be known, `mode` must say "on" or "off"."""
    stages, ale, space = _stages(env), emulator_of(env), env.observation_space
    shape = space.shape or ()
    is_screen = space.dtype == np.uint8 and shape[1:] in ((160,), (160, 1), (160, 3)) and 210 <= shape[0] <= 250
    if ale is None and mode != "on":
        if is_screen and mode == "auto":
            raise TaskError(f"{list(shape)} looks like an Atari screen, but no emulator is in sight: {_SETTLE}")
        return Pipeline(env, stages)

    skip, starts_at_random = _measure(env, ale)
    added = []
    if starts_at_random:
        stages.append("its own random starts")
    elif isinstance(env.unwrapped, RawAtariEnv) and noop_max:
        env = _wrap_innermost(env, lambda inner: _NoopStart(inner, noop_max))
        added.append(f"up to {noop_max} no-ops")

    def with_frames_as_given(verdict: str) -> Pipeline:
        limited = env if ale is None else _wrap_innermost(env, lambda inner: _FrameLimit(inner, ale, max_frames))
        words = ", ".join([*added, f"cut at {max_frames:,} frames"])
        return Pipeline(limited, [*stages, verdict] if ale is None else [*stages, verdict, words], skip, atari=True)

    if mode == "off" or (shape == _RAM and mode == "auto"):
        return with_frames_as_given(f"skip {skip}, no Atari pipeline")
    emulator_skip = _emulator_skip(env)
    if mode == "auto" and 1 < emulator_skip < skip:
        raise TaskError(
            f"frames are skipped twice, {emulator_skip} by the game and {skip} in all: "
            f"use a NoFrameskip-v4 id under the wrappers, or {_SETTLE}"
        )
    one_frame = is_screen or shape in ((84, 84), (84, 84, 1))
    if mode == "auto" and not one_frame:
        if skip > 1 and sorted(shape) in ([4, 84, 84], [1, 4, 84, 84]):
            return with_frames_as_given(f"skip {skip}, 84x84 and stack 4 are there already")
        raise TaskError(f"cannot tell what has been done to this Atari game's {list(shape)} observations: {_SETTLE}")
    if not isinstance(space, spaces.Box) or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise TaskError(f"the Atari pipeline takes single grey or RGB frames, not {space}: set --atari-pipeline off")

    if skip == 1:
        env, skip = _SkipAndMax(env, SKIP), SKIP
        added.append(f"skip {skip}, max of 2")
    elif isinstance(raw := env.unwrapped, RawAtariEnv) and emulator_skip == skip:
        raw._frameskip = 1  # ALE's own skip drops the flickering sprites, so take it over, below the user's wrappers
        env = _wrap_innermost(env, lambda inner: _SkipAndMax(inner, skip))
        added.append(f"max of 2 within the game's skip of {skip}")
    if shape[2:] == (3,):
        added.append("grey")
    if shape[:2] != (84, 84):
        added.append("bilinear 84x84")
    added.append("stack 4")
    env = gymnasium.wrappers.TimeLimit(_GreyStack(env), max(1, max_frames // skip))
    return Pipeline(env, [*stages, f"added: {', '.join(added)}"], skip, atari=True, stack=frames.STACK)


def _stages(env: gymnasium.Env) -> list[str]:
    *wrappers, base = layers_of(env)
    name = str(base.protocol) if isinstance(base, AtariEnv) else base.spec.id if base.spec else type(base).__name__
    if isinstance(base, RawAtariEnv):
        name += f" (sticky actions {base.ale.getFloat('repeat_action_probability'):g})"
    names = (type(wrapper).__name__ for wrapper in reversed(wrappers))
    return [name, *(name for name in names if name not in ("OrderEnforcing", "PassiveEnvChecker", "_KeptOpen"))]


def _emulator_skip(env: gymnasium.Env) -> int:
    """The skip of the innermost environment. The old ids' random 2 to 4 becomes 4, as it does for a game's name."""
    base = env.unwrapped
    if isinstance(base, RawAtariEnv):
        return base._frameskip if isinstance(base._frameskip, int) else base._frameskip[1] - 1
    return base.protocol.frame_skip if isinstance(base, AtariEnv) else 1


def _measure(env: gymnasium.Env, ale: ALEInterface | ConsoleView | None) -> tuple[int, bool]:
    """Return the most frames that a step takes, and whether the wrappers start games after a random number of frames.

    Each wrapper's attributes are put back before every reset, and at the end. Otherwise one that restarts only a game
    that is over would neither restart here, nor pass on the seed of the first real reset.
    """
    *wrappers, game = layers_of(env)
    untouched = [vars(wrapper).copy() for wrapper in wrappers]
    plain_reset = game.reset
    instance_reset = {"reset": plain_reset} if "reset" in vars(game) else {}
    game_start = 0  # the frame at which the game's own reset ended, which varies in some modes

    def put_back() -> None:
        for wrapper, attributes in zip(wrappers, untouched, strict=True):
            vars(wrapper).clear()
            vars(wrapper).update(attributes)

    def frame(info: dict[str, Any]) -> int:
        return ale.getEpisodeFrameNumber() if ale else info.get("episode_frame_number", 0)

    @functools.wraps(plain_reset)
    def watched_reset(**options: Any) -> Any:
        nonlocal game_start
        started = plain_reset(**options)
        game_start = frame(started[1])
        return started

    plain_reset(seed=0)
    vars(game)["reset"] = watched_reset
    try:
        delays = set()
        for _ in range(_MEASURED_STARTS):
            put_back()
            start = frame(env.reset()[1])
            delays.add(start - game_start)
        env.action_space.seed(0)
        counts = [start, *(frame(env.step(env.action_space.sample())[4]) for _ in range(20))]
    finally:
        del vars(game)["reset"]
        vars(game).update(instance_reset)
        put_back()
    return max(1, int(np.diff(counts).max())), len(delays) > 1


def _wrap_innermost(env: gymnasium.Env, wrap: Callable[[Any], gymnasium.Wrapper]) -> gymnasium.Env:
    """Wrap the innermost environment, below all the wrappers that it has."""
    *wrappers, game = layers_of(env)
    if not wrappers:
        return wrap(game)
    wrappers[-1].env = wrap(game)
    return env


class _NoopStart(gymnasium.Wrapper):
    def __init__(self, env: RawAtariEnv, most: int) -> None:
        super().__init__(env)
        self._game, self._most, self._early_reward = env, most, 0.0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(**kwargs)
        self._early_reward = sum(
            self._game.ale.act(Action.NOOP) for _ in range(self.np_random.integers(self._most + 1))
        )
        return self._game._get_obs(), info | self._game._get_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, *rest = self.env.step(action)
        reward, self._early_reward = float(reward) + self._early_reward, 0.0
        return observation, reward, *rest  # type: ignore[return-value]


class _FrameLimit(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, ale: ALEInterface | ConsoleView, most: int) -> None:
        super().__init__(env)
        self._ale, self._most = ale, most

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        cut = not terminated and self._ale.getEpisodeFrameNumber() >= self._most
        return observation, reward, terminated, truncated or cut, info


class _SkipAndMax(gymnasium.Wrapper):
    """Unlike Gymnasium's, it returns no stale frame when the game ends inside the skip."""

    def __init__(self, env: gymnasium.Env, skip: int) -> None:
        super().__init__(env)
        self._skip = skip

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, screens = 0.0, []
        for _ in range(self._skip):
            screen, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            screens.append(screen)
            if terminated or truncated:
                break
        pooled = np.maximum(*screens[-2:]) if len(screens) == self._skip else screen
        return pooled, total, terminated, truncated, info


class _GreyStack(gymnasium.ObservationWrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self._to_bytes = 255 / min(float(space.high.max()), 255) if space.dtype.kind == "f" else 1
        self.observation_space = spaces.Box(0, 255, (frames.SIZE, frames.SIZE, frames.STACK), np.uint8)
        self._stack: np.ndarray | None = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._stack = None
        return super().reset(**options)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        if observation.dtype.kind == "f" and self.env.observation_space.dtype.kind != "f":  # type: ignore[union-attr]
            raise TaskError(
                f"a wrapper gives {observation.dtype} frames, but its space is {self.env.observation_space}"
            )
        screen = (observation * self._to_bytes).round() if observation.dtype.kind == "f" else observation
        if screen.dtype != np.uint8:
            if screen.min() < 0 or screen.max() > 255:
                raise TaskError(
                    f"a wrapper gives frames from {observation.min()} to {observation.max()}, outside their space"
                )
            screen = screen.astype(np.uint8)
        grey = frames.luma(screen) if screen.shape[2:] == (3,) else screen.reshape(screen.shape[:2])
        frame = frames.resize(grey)[..., None]
        older = frame.repeat(frames.STACK - 1, axis=-1) if self._stack is None else self._stack[..., 1:]
        self._stack = np.concatenate([older, frame], axis=-1)
        return self._stack.copy()
