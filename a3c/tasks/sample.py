"""A short spell of random play, which shows what a task is like before a run depends on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

from a3c.config import ENV_FN, TaskSettings
from a3c.errors import BadInput
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.tasks.making import SameEnvironment, build, close_quietly, is_kept, keep_task, make_base, task_of
from a3c.tasks.registration import describe, registration_of
from a3c.tasks.stages import encoding_options
from a3c.user_code import blame
from envs import TaskSpec
from envs.actions import Actions
from envs.atari.game import AtariGame
from envs.caveats import RewardWatch, changes_rewards
from envs.gym_task import GymTask
from envs.infos import numbers_in
from envs.masks import mask_key_of
from envs.observations import Observations
from envs.spaces import plain_space
from envs.task import Outcome, Task

_Played = tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, float]]]
_OBSERVATIONS = 32
_MOST_BYTES = 2**26  # of them together; of larger ones it keeps fewer


@dataclass(frozen=True)
class Sample:
    """Plain data, so that it can come from another process without any of the user's code."""

    spec: TaskSpec
    observations: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    infos: list[dict[str, float]]  # the numbers in each step's `info`
    encoding: Observations
    actions: Actions
    why_alone: str = ""  # what making a second instance in one process came to, if that cannot be done
    starts_processes: bool = False
    unused_mask: str = ""  # where the task has one
    registration: str = ""  # what the task's id is registered as, if it has one
    name: str = ""  # the id that the environment gives for itself, or else its class

    @property
    def alone(self) -> bool:
        return bool(self.why_alone)


def try_second_instance(config: TaskSettings) -> str:
    """Make another instance beside the first. Return why that fails, or nothing if it does not."""
    if config.named_game:
        return ""
    for _ in range(2):  # one failure may be chance
        try:
            second = make_base(config)
        except SameEnvironment:
            raise
        except ValueError as error:  # which is how the user's own errors arrive here
            cause = str(error)
        else:
            with blame(f"closing {config.env}"):
                second.close()
            return ""
    return cause


def seeded_sample(config: TaskSettings, **options: Any) -> Sample:
    """For a process that is ours: a task may draw from the global generators too."""
    seed_global_streams(stream(config.seed, Stream.SAMPLE, 0))
    return sample_task(config, **options)


def sample_task(
    config: TaskSettings,
    *,
    try_second: Callable[[TaskSettings], str] = try_second_instance,
    check_size: Callable[[TaskSpec], None] | None = None,
) -> Sample:
    """`check_size` may refuse the task by its spaces, before anything of their size is made."""
    rng = stream(config.seed, Stream.SAMPLE)
    if config.protocol and not config.train_wrappers:
        game = AtariGame(config.protocol, rng)
        game.reset()
        encoding = Observations(spaces.Box(0, 255, game.spec.shape, np.uint8))
        return Sample(game.spec, *_play(game, rng, None), encoding, Actions(spaces.Discrete(game.spec.choices[0])))

    processes = len(psutil.Process().children())
    built = build(config)
    with ExitStack() as closing:
        closing.callback(close_quietly, built.pipeline.env)
        if check_size:
            check_size(_outline(config, built.pipeline.env))
        closing.pop_all()  # since `task_of` closes it if it fails
        task = task_of(config, built.pipeline, rng, training=True)
        closing.callback(close_quietly, built.pipeline.env)
        with blame(f"playing {config.env}"):
            task.reset()
        unused_mask = task.unused_mask()
        watch = RewardWatch(built.pipeline.env)
        with _hinting_at(unused_mask, config.env):
            played = _play(task, rng, watch)
            for probe in range(4):
                _step(task, rng, watch, probe)
        starts_processes = len(psutil.Process().children()) > processes
        why_alone = "it failed earlier in this process" if is_kept(config) else try_second(config)
        closing.pop_all()
    if why_alone:
        keep_task(config, built.base)
    else:
        with blame(f"closing {config.env}"):
            task.close()
    caveats = dict.fromkeys([*task.spec.caveats, *map(changes_rewards, watch.culprits)])
    spec = replace(task.spec, caveats=tuple(caveats))
    actions = Actions(plain_space(task.actions.space))
    encoding = task.encoding.plain()
    inner = built.base.unwrapped
    name = getattr(inner.spec, "id", type(inner).__name__)
    registration = _registration(config)
    return Sample(spec, *played, encoding, actions, why_alone, starts_processes, unused_mask, registration, name)


def _play(task: Task, rng: np.random.Generator, watch: RewardWatch | None) -> _Played:
    """Return some observations; and every step's reward, whether it ended an episode, and its `info`."""
    every = 8 if task.spec.atari else 1  # another task's steps may be slow
    most = max(2, _MOST_BYTES // task.observation.nbytes)
    observations: list[np.ndarray] = []
    outcomes = []
    infos = []
    for step in range(_OBSERVATIONS * every):
        if step % every == 0 and len(observations) < most:
            observations.append(task.observation.copy())
        outcome, info = _step(task, rng, watch)
        outcomes.append(outcome)
        infos.append(info)
    rewards, terminated, truncated, _ = np.array(outcomes).T
    return np.stack(observations), rewards, terminated + truncated > 0, infos


def _step(
    task: Task, rng: np.random.Generator, watch: RewardWatch | None, probe: int | None = None
) -> tuple[Outcome, dict[str, float]]:
    mask = task.mask if isinstance(task, GymTask) and task.spec.masked else None
    play = partial(task.step, task.spec.random_action(rng, mask))
    outcome = watch.step(play, probe) if watch else play()
    reported = task.info if isinstance(task, GymTask) and isinstance(task.info, dict) else {}
    info = ({"cost": math.nan} if "cost" in reported else {}) | numbers_in(reported)  # a bad cost is still a cost
    if outcome.terminated or outcome.truncated:
        task.reset()
    return outcome, info


def _outline(config: TaskSettings, env: gymnasium.Env) -> TaskSpec:
    """Return a spec that has the task's sizes, from arithmetic on its spaces."""
    space, actions = env.observation_space, env.action_space
    encoding = Observations(space, mask_key=mask_key_of(env, config.action_mask), **encoding_options(config))
    spec = TaskSpec(shape=encoding.shape, dtype=encoding.dtype)
    if isinstance(actions, spaces.MultiDiscrete):
        return replace(spec, choices=tuple(actions.nvec.ravel().tolist()))
    size = spaces.flatdim(actions) if actions.is_np_flattenable else 1
    return replace(spec, controls=size) if isinstance(actions, spaces.Box) else replace(spec, choices=(int(size),))


def _registration(config: TaskSettings) -> str:
    if config.env == ENV_FN:
        return ""
    return describe(config.code["env_spec"].load() if "env_spec" in config.code else registration_of(config.env))


@contextmanager
def _hinting_at(unused_mask: str, env: str) -> Iterator[None]:
    """A task that has a mask may well raise on an illegal move."""
    try:
        with blame(f"playing {env}"):
            yield
    except BadInput as error:
        if not unused_mask:
            raise
        raise BadInput(f"{error}; it has a mask in {unused_mask}, which --action-mask auto would obey") from error
