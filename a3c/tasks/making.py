"""Make a run's task, by whichever way the user has named it."""

import atexit
import re
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from ale_py.env import AtariEnv as RawAtariEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from a3c.config import ENV_FN, TaskSettings
from a3c.config.literals import split_call
from a3c.errors import BadInput
from a3c.process_setup import go_home
from a3c.tasks.functions import function_of, takes_rows
from a3c.tasks.sources import is_single, refuse_stages, rows_of, seat_lanes, vector_lanes
from a3c.tasks.stages import ResetOptions, add_stages, encoding_options
from a3c.user_code import blame, refuse_hidden
from envs import AtariEnv, TaskSpec
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.emulators import Choice, choose_emulator
from envs.atari.game import AtariGame, atari_spec
from envs.atari.names import AtariProtocol, skip_on_ale
from envs.atari.wrapped import Pipeline, ensure_pipeline
from envs.gym_task import OLD_GYM_REMEDY, GymLanes, GymTask, load_registration, make_gym_env
from envs.lanes import Lanes, TaskLanes
from envs.tables import is_game
from envs.task import Task
from envs.vector_lanes import FirstRow

_handed_out = weakref.WeakValueDictionary[int, gymnasium.Env]()
_kept: dict[str, gymnasium.Env] = {}  # the one instance of a task that allows no second, by what names it


class Built(NamedTuple):
    base: Any  # as the id or the function gave it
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
    spec: TaskSpec | None = None,
) -> Lanes:
    """Make an environment, a row or a game for each random stream. `spec` is what the first try found.

    `beat` is called after each, since a task may be slow to load.
    """
    protocol = None if training and config.train_wrappers else config.protocol
    if protocol and emulator == "builtin":
        return ConsoleLanes(protocol, rngs)
    if spec and (spec.game or (spec.vector and (training or spec.rows))):
        return _make_rows(config, rngs, beat, spec)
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


def _make_rows(
    config: TaskSettings, rngs: Sequence[np.random.Generator], beat: Callable[[], None], spec: TaskSpec
) -> Lanes:
    envs = []
    with ExitStack() as on_failure:
        for _ in rngs if spec.game else [None]:
            is_entry = spec.vector and not function_of(config)
            envs.append(make_vector_of_id(config, len(rngs)) if is_entry else make_wrapped(config, rows=len(rngs)))
            on_failure.callback(close_quietly, envs[-1])
            beat()
        lanes: Lanes
        if spec.game:
            lanes = seat_lanes(config, envs, rngs)
            lanes.versus = spec.versus
        else:
            lanes = vector_lanes(config, envs[0], rngs[0])
        on_failure.pop_all()
    return lanes


def make_env(config: TaskSettings, render_mode: str | None) -> Any:
    """Make the task as evaluation plays it: a game as it is, and all else behind Gymnasium's interface."""
    return build(config, render_mode).pipeline.env


def emulator_for(config: TaskSettings, spec: TaskSpec, wanted: str) -> Choice | None:
    """Resolve a setting such as `--emulator`. Return None if the task is no Atari game."""
    if config.plain_game:
        return choose_emulator(config.plain_game, wanted)
    if spec.on_console:
        return Choice("builtin", "the built-in console, which the task's own AtariEnv has chosen")
    if wanted == "builtin":
        raise BadInput(f"{_why_not_plain(config)}: leave the emulator to its default")
    return Choice("ale", f"the task's own, since {_why_not_plain(config)}") if spec.atari else None


def _why_not_plain(config: TaskSettings) -> str:
    if not config.named_game:
        return "the built-in console plays only a game that --env names, or an envs.AtariEnv"
    if config.wrappers:
        return "--wrappers need ale-py's raw screens"
    if unknown := [name for name in config.env_kwargs if name not in ("obs_type", "repeat_action_probability")]:
        return f"the built-in console does not take --env-kwargs {unknown[0]}"
    return "the built-in console has no raw screens, only the RAM and the pipeline's frames"


def build(config: TaskSettings, render_mode: str | None = None, emulator: str = "ale") -> Built:
    if protocol := config.plain_game:
        game = AtariEnv(protocol, render_mode, emulator=emulator)
        pipeline = Pipeline(game, [str(protocol)], protocol.frame_skip, atari=True, stack=atari_spec(protocol).stack)
        return Built(game, pipeline if config.protocol else add_stages(pipeline, config))
    if render_mode:  # which only a new instance can have
        close_kept_task()
    kept = _kept.get(_name_of(config))
    base = _KeptOpen(kept) if kept else make_base(config, render_mode)
    with ExitStack() as on_failure:
        on_failure.callback(close_quietly, base)
        built = Built(base, _pipeline_of(config, _wrapped(config, config.wrappers, base)))
        on_failure.pop_all()
    return built


def _pipeline_of(config: TaskSettings, env: Any) -> Pipeline:
    """A vector environment becomes its first row."""
    if not is_single(env):
        refuse_stages(config, env)
        return Pipeline(env, []) if is_game(env) else add_stages(Pipeline(FirstRow(rows_of(config, env)), []), config)
    env = ResetOptions(env, config.reset_options) if config.reset_options else env
    with blame(f"playing {config.env}"):
        pipeline = ensure_pipeline(env, config.atari_pipeline, noop_max=config.noop_max, max_frames=config.max_frames)
    return add_stages(pipeline, config)


def make_wrapped(config: TaskSettings, rows: int) -> Any:
    base = make_base(config, rows=rows)
    with ExitStack() as on_failure:
        on_failure.callback(close_quietly, base)
        env = _wrapped(config, config.wrappers, base)
        on_failure.pop_all()
    return env


def make_vector_of_id(config: TaskSettings, rows: int) -> VectorEnv:
    go_home()
    env_id = config.code["env_spec"].load() if "env_spec" in config.code else config.env
    with blame(f"making {config.env}"), warnings.catch_warnings(action="ignore"):  # of a mode, which we check ourselves
        if isinstance(env_id, str):
            load_registration(env_id)
        return gymnasium.make_vec(env_id, rows, "vector_entry_point", **config.env_kwargs)


def make_base(config: TaskSettings, render_mode: str | None = None, *, rows: int = 1) -> Any:
    """`rows` goes to a function that takes `num_envs`."""
    go_home()
    options = config.env_kwargs | ({"render_mode": render_mode} if render_mode else {})
    with blame("env_fn" if config.env == ENV_FN else f"making {config.env}"):
        if takes_rows(config):
            options["num_envs"] = rows
        env = _checked(_call_maker(config, options), config.env)
    if isinstance(env, VectorEnv) and env.num_envs != options.get("num_envs", env.num_envs):
        close_quietly(env)
        raise BadInput(
            f"{config.env.strip('<>')} was given num_envs={options['num_envs']}, but made {env.num_envs} rows"
        )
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
    if function := function_of(config):
        return function(**options)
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
    meaning = {"frameskip": skip_on_ale(env_id, protocol), "repeat_action_probability": protocol.sticky_actions}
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


def _checked(env: Any, source: str) -> Any:
    if is_game(env):
        return env
    if not isinstance(env, gymnasium.Env | VectorEnv):
        kind = f"{type(env).__module__}.{type(env).__name__}"
        is_old = any(parent.__module__.startswith("gym.") for parent in type(env).__mro__)
        remedy = f"; {OLD_GYM_REMEDY}" if is_old else ""
        raise BadInput(
            f"{source.strip('<>')} must give a Gymnasium Env or VectorEnv or a PettingZoo game, not a {kind}{remedy}"
        )
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    for space in (f"{prefix}observation_space", f"{prefix}action_space"):
        found = getattr(env, space, None)
        if not isinstance(found, gymnasium.Space):
            remedy = f"; {OLD_GYM_REMEDY}" if type(found).__module__.startswith("gym.") else ""
            raise BadInput(f"{source.strip('<>')} gave an environment whose {space} is not a Gymnasium space{remedy}")
    return env


def close_quietly(env: Any) -> None:
    with suppress(Exception):  # the first failure is the one to report
        env.close()
