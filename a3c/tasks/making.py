"""Make a run's task, by whichever way the user has named it."""

import atexit
import re
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from ale_py.env import AtariEnv as RawAtariEnv
from gymnasium.envs.registration import EnvSpec

from a3c.config import ENV_FN, TaskSettings
from a3c.config.literals import split_call
from a3c.errors import BadInput
from a3c.process_setup import go_home
from a3c.tasks.stages import ResetOptions, add_stages, encoding_options
from a3c.user_code import blame, refuse_hidden
from envs import AtariEnv, TaskSpec
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.emulators import Choice, choose_emulator
from envs.atari.frames import STACK
from envs.atari.game import AtariGame
from envs.atari.names import AtariProtocol
from envs.atari.wrapped import Pipeline, ensure_pipeline
from envs.gym_task import OLD_GYM_REMEDY, GymLanes, GymTask, make_gym_env
from envs.lanes import Lanes, TaskLanes
from envs.task import Task

_handed_out = weakref.WeakValueDictionary[int, gymnasium.Env]()
_kept: dict[str, gymnasium.Env] = {}  # the one instance of a task that allows no second, by what names it


class Built(NamedTuple):
    base: gymnasium.Env  # as the id or the function gave it
    pipeline: Pipeline  # with all that the config adds, but for the wrappers of training


def make_task(config: TaskSettings, rng: np.random.Generator) -> Task:
    """Make the task as training plays it, on ale-py if it is an Atari game."""
    if config.protocol and not config.train_wrappers:
        return AtariGame(config.protocol, rng)
    return task_of(config, build(config).pipeline, rng, training=True)


def task_of(config: TaskSettings, pipeline: Pipeline, rng: np.random.Generator, *, training: bool) -> GymTask:
    wrap = partial(_wrapped, config, config.train_wrappers) if training and config.train_wrappers else None
    with ExitStack() as on_failure, blame(f"playing {config.env}"):  # looking for a mask starts the first episode
        on_failure.callback(close_quietly, pipeline.env)
        task = GymTask(pipeline, rng, action_mask=config.action_mask, train_wrappers=wrap, **encoding_options(config))
        on_failure.pop_all()
    return task


def make_lanes(
    config: TaskSettings,
    rngs: Sequence[np.random.Generator],
    emulator: str = "ale",
    beat: Callable[[], None] = lambda: None,
    *,
    training: bool = True,
) -> Lanes:
    """Make a lane for each random stream. `beat` is called after each, since a task may be slow to load."""
    protocol = None if training and config.train_wrappers else config.protocol
    if protocol and emulator == "builtin":
        return ConsoleLanes(protocol, rngs)
    tasks: list[Any] = []
    with ExitStack() as on_failure:
        for rng in rngs:
            if protocol:
                tasks.append(AtariGame(protocol, rng))
            else:
                tasks.append(task_of(config, build(config, emulator=emulator).pipeline, rng, training=training))
            on_failure.callback(tasks[-1].close)
            beat()
        on_failure.pop_all()
    return TaskLanes(tasks) if protocol else GymLanes(tasks)


def make_env(config: TaskSettings, render_mode: str | None) -> gymnasium.Env:
    """Make the task as evaluation plays it, behind Gymnasium's interface."""
    return build(config, render_mode).pipeline.env


def emulator_for(config: TaskSettings, spec: TaskSpec, wanted: str) -> Choice | None:
    """Resolve a setting such as `--emulator`. Return None if the task is no Atari game."""
    if config.protocol:
        return choose_emulator(config.protocol, wanted)
    if wanted == "builtin":
        raise BadInput(
            "the built-in console plays only an Atari game that --env names, with no --wrappers, --env-kwargs or "
            "--atari-pipeline off: leave the emulator to its default"
        )
    if not spec.atari:
        return None
    return Choice("ale", "the task's own, since the built-in console has no modes and takes no wrappers")


def build(config: TaskSettings, render_mode: str | None = None, emulator: str = "ale") -> Built:
    if config.protocol:
        game = AtariEnv(config.protocol, render_mode, emulator=emulator)
        return Built(game, Pipeline(game, [str(config.protocol)], config.protocol.frame_skip, atari=True, stack=STACK))
    if render_mode:  # which only a new instance can have
        close_kept_task()
    kept = _kept.get(_name_of(config))
    base = _KeptOpen(kept) if kept else make_base(config, render_mode)
    with ExitStack() as on_failure:
        on_failure.callback(close_quietly, base)
        env = _wrapped(config, config.wrappers, base)
        env = ResetOptions(env, config.reset_options) if config.reset_options else env
        with blame(f"playing {config.env}"):
            pipeline = ensure_pipeline(
                env, config.atari_pipeline, noop_max=config.noop_max, max_frames=config.max_frames
            )
        built = Built(base, add_stages(pipeline, config))
        on_failure.pop_all()
    return built


def make_base(config: TaskSettings, render_mode: str | None = None) -> gymnasium.Env:
    go_home()
    options = config.env_kwargs | ({"render_mode": render_mode} if render_mode else {})
    with blame("env_fn" if config.env == ENV_FN else f"making {config.env}"):
        env = _checked(_call_maker(config, options), config.env)
    if _handed_out.get(id(env.unwrapped)) is env.unwrapped:
        raise SameEnvironment(
            f"{config.env.strip('<>')} gave the same environment twice, and every lane needs its own: make a new one "
            "at each call, as in `lambda: gymnasium.make(...)`"
        )
    _handed_out[id(env.unwrapped)] = env.unwrapped
    return env


class SameEnvironment(BadInput):
    pass


class _KeptOpen(gymnasium.Wrapper):
    def close(self) -> None:
        """The next user gets the same instance."""


def keep_task(config: TaskSettings, base: gymnasium.Env | None = None) -> None:
    """From now on, give this one instance to all who make the task in this process, one after another."""
    if not is_kept(config):
        _kept[_name_of(config)] = base or make_base(config)


def is_kept(config: TaskSettings) -> bool:
    return _name_of(config) in _kept


@atexit.register
def close_kept_task() -> None:
    while _kept:
        _kept.popitem()[1].close()


def _name_of(config: TaskSettings) -> str:
    makers = [config.code[name].digest for name in ("env_fn", "env_spec") if name in config.code]
    return repr((config.env, config.env_kwargs, makers))


def _call_maker(config: TaskSettings, options: dict[str, Any]) -> object:
    if config.env == ENV_FN:
        return config.code["env_fn"].load()(**options)
    if "env_spec" in config.code:
        return make_gym_env(config.code["env_spec"].load(), **options)
    if config.named_game:
        return _raw_game(config.env, config.named_game, options)
    refuse_hidden(config.env.rpartition(":")[0])
    return make_gym_env(config.env, **options)


def _raw_game(env_id: str, protocol: AtariProtocol, options: dict[str, Any]) -> gymnasium.Env:
    """Return a game's raw screens, which is what wrappers are written for."""
    options = options.copy()
    most_steps = options.pop("max_episode_steps", None)  # these two are `gymnasium.make`'s own
    options.pop("disable_env_checker", None)
    skip = 1 if "noframeskip" in env_id.lower() else protocol.frame_skip
    meaning = {"frameskip": skip, "repeat_action_probability": protocol.sticky_actions}
    limits = {"max_num_frames_per_episode": protocol.max_frames, "full_action_space": protocol.full_action_space}
    env = RawAtariEnv(protocol.game, **meaning | limits | options)  # type: ignore[arg-type]
    env.spec = EnvSpec(re.sub(r"[^\w/.-]", "", env_id.rpartition(":")[2]), kwargs=meaning)
    return gymnasium.wrappers.TimeLimit(env, most_steps) if most_steps else env


def _wrapped(config: TaskSettings, wrappers: Sequence[str], env: gymnasium.Env) -> gymnasium.Env:
    for call in wrappers:
        name, arguments, keywords = split_call(call)
        with blame(f"the wrapper {call}"):
            env = _checked(config.load(name)(env, *arguments, **keywords), name)
    return env


def _checked(env: object, source: str) -> gymnasium.Env:
    if not isinstance(env, gymnasium.Env):
        kind = f"{type(env).__module__}.{type(env).__name__}"
        is_old = any(parent.__module__.startswith("gym.") for parent in type(env).__mro__)
        remedy = f"; {OLD_GYM_REMEDY}" if is_old else ""
        raise BadInput(f"{source.strip('<>')} must give one gymnasium.Env, not a {kind}{remedy}")
    for space in ("observation_space", "action_space"):
        found = getattr(env, space, None)
        if not isinstance(found, gymnasium.Space):
            remedy = f"; {OLD_GYM_REMEDY}" if type(found).__module__.startswith("gym.") else ""
            raise BadInput(f"{source.strip('<>')} gave an environment whose {space} is not a Gymnasium space{remedy}")
    return env


def close_quietly(env: gymnasium.Env) -> None:
    with suppress(Exception):  # the first failure is the one to report
        env.close()
