"""Make a run's task, by whichever way the user has named it."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv as RawAtariEnv

from a3c.config import ENV_FN, Config
from a3c.errors import BadInput
from a3c.seeds import Stream, stream
from a3c.user_code import blame, import_named, refuse_hidden
from envs import AtariEnv, AtariGame, GymTask, Task, TaskSpec, ensure_pipeline
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.emulators import Choice, choose_emulator
from envs.atari.wrapped import Piped
from envs.gym_task import make_gym_env
from envs.lanes import Lanes, TaskLanes

_handed_out = weakref.WeakValueDictionary[int, gymnasium.Env]()


@dataclass(frozen=True)
class Sample:
    """What a short spell of random play shows of a task."""

    spec: TaskSpec
    observations: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray


def make_task(config: Config, rng: np.random.Generator) -> Task:
    protocol = config.protocol
    return AtariGame(protocol, rng) if protocol else GymTask(_make_piped(config, {}), rng)


def emulator_for(config: Config, spec: TaskSpec, wanted: str) -> Choice | None:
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


def make_lanes(
    config: Config, rngs: Sequence[np.random.Generator], emulator: str = "ale", beat: Callable[[], None] = lambda: None
) -> Lanes:
    """Make a lane for each random stream. `beat` is called after each, since a task may be slow to load."""
    if config.protocol and emulator == "builtin":
        return ConsoleLanes(config.protocol, rngs)
    tasks = []
    with ExitStack() as on_failure:
        for rng in rngs:
            tasks.append(make_task(config, rng))
            on_failure.callback(tasks[-1].close)
            beat()
        on_failure.pop_all()
    return TaskLanes(tasks)


def make_env(config: Config, render_mode: str | None) -> gymnasium.Env:
    """The same task behind Gymnasium's interface."""
    if protocol := config.protocol:
        return AtariEnv(protocol, render_mode)
    return _make_piped(config, {"render_mode": render_mode} if render_mode else {}).env


def sample_task(config: Config) -> Sample:
    rng = stream(config.seed, Stream.SAMPLE)
    task, observations, outcomes = make_task(config, rng), [], []
    every = 8 if task.spec.atari else 1  # another task's steps may be slow
    with blame(f"playing {config.env}"):
        task.reset()
        for step in range(32 * every):
            if step % every == 0:
                observations.append(task.observation.copy())
            outcomes.append(outcome := task.step(task.spec.random_action(rng)))
            if outcome.terminated or outcome.truncated:
                task.reset()
        task.close()
    if config.env == ENV_FN:
        _make_piped(config, {}).env.close()  # to see now whether a second one is new
    rewards, terminated, truncated, _ = np.array(outcomes).T
    return Sample(task.spec, np.stack(observations), rewards, terminated + truncated > 0)


def _make_piped(config: Config, options: dict[str, Any]) -> Piped:
    with blame("env_fn" if config.env == ENV_FN else f"making {config.env}"):
        env = _checked(_make_base(config, config.env_kwargs | options), config.env)
    if _handed_out.get(id(env.unwrapped)) is env.unwrapped:
        raise BadInput(
            f"{config.env.strip('<>')} gave the same environment twice, and every lane needs its own: make a new one "
            "at each call, as in `lambda: gymnasium.make(...)`"
        )
    _handed_out[id(env.unwrapped)] = env.unwrapped
    for name in config.wrappers:
        with blame(f"the wrapper {name}"):
            env = _checked(import_named(name)(env), name)
    with blame(f"playing {config.env}"):
        return ensure_pipeline(env, config.atari_pipeline, noop_max=config.noop_max, max_frames=config.max_frames)


def _make_base(config: Config, options: dict[str, Any]) -> object:
    if config.env == ENV_FN:
        return config.code["env_fn"].load()(**options)
    if "env_spec" in config.code:
        return make_gym_env(config.code["env_spec"].load(), **options)
    if protocol := config.named_game:  # the raw screens, which is what wrappers are written for
        skip = 1 if "noframeskip" in config.env.lower() else protocol.frame_skip
        meaning = {"frameskip": skip, "repeat_action_probability": protocol.sticky_actions}
        limits = {"max_num_frames_per_episode": protocol.max_frames, "full_action_space": protocol.full_action_space}
        env = RawAtariEnv(protocol.game, **meaning | limits | options)  # type: ignore[arg-type]
        env.spec = gymnasium.envs.registration.EnvSpec(config.env.rpartition(":")[2], kwargs=meaning)
        return env
    refuse_hidden(config.env.rpartition(":")[0])
    return make_gym_env(config.env, **options)


def _checked(env: object, source: str) -> gymnasium.Env:
    if not isinstance(env, gymnasium.Env):
        kind = f"{type(env).__module__}.{type(env).__name__}"
        raise BadInput(f"{source.strip('<>')} must give one gymnasium.Env, not a {kind}")
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise BadInput(f"{source.strip('<>')} gave an environment whose {space} is not a Gymnasium space")
    return env
