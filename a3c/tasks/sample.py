"""A short spell of random play, which shows what a task is like before a run depends on it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from gymnasium import spaces

from a3c.config import ENV_FN, TaskSettings
from a3c.errors import BadInput
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.tasks.functions import takes_rows
from a3c.tasks.making import (
    Built,
    SameEnvironment,
    build,
    close_quietly,
    is_kept,
    keep_task,
    make_base,
    make_wrapped,
    task_of,
)
from a3c.tasks.registration import describe, registration_of
from a3c.tasks.row_sample import Played, is_versus, play_rows
from a3c.tasks.sources import seat_lanes, table_of, vector_lanes
from a3c.tasks.stages import encoding_options
from a3c.tasks.vector_entry import check_vector_entry
from a3c.user_code import blame
from envs import TaskSpec
from envs.actions import Actions
from envs.atari.game import AtariGame
from envs.caveats import RewardWatch, changes_rewards
from envs.gym_task import GymTask
from envs.infos import numbers_with_cost
from envs.masks import mask_key_of
from envs.observations import Observations
from envs.seat_lanes import SeatLanes, name_of_game
from envs.spaces import plain_space
from envs.tables import is_game
from envs.task import Outcome, Task
from envs.vector_lanes import FirstRow, VectorLanes

_ROWS = 3
_MANY_ROWS = 64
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
    notice: str = ""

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
    training: bool = True,
    rows: int | None = None,
) -> Sample:
    """`check_size` may refuse the task by its spaces, before anything of their size is made.

    For `training`, an id's vector entry is tried too. `rows` is how many environments a worker is to have, if named.
    """
    rng = stream(config.seed, Stream.SAMPLE)
    if config.protocol and not config.train_wrappers:
        game = AtariGame(config.protocol, rng)
        game.reset()
        encoding = Observations(spaces.Box(0, 255, game.spec.shape, np.uint8))
        return Sample(game.spec, *_play(game, rng, None), encoding, Actions(spaces.Discrete(game.spec.choices[0])))

    processes = len(psutil.Process().children())
    built = build(config)
    if is_game(built.pipeline.env) or isinstance(built.pipeline.env.unwrapped, FirstRow):
        return _sample_rows(config, built, rng, check_size, rows, processes)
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
    is_batched, notice = (False, "") if why_alone or not training else check_vector_entry(config, built.base.spec, rows)
    if is_batched:
        spec = replace(
            spec, vector=True, is_batch=_suits_many_rows(spec, rows), pipeline=f"vector entry of {spec.pipeline}"
        )
    actions = Actions(plain_space(task.actions.space))
    encoding = task.encoding.plain()
    inner = built.base.unwrapped
    name = getattr(inner.spec, "id", type(inner).__name__)
    registration = _registration(config)
    return Sample(
        spec, *played, encoding, actions, why_alone, starts_processes, unused_mask, registration, name, notice
    )


def _sample_rows(
    config: TaskSettings,
    built: Built,
    rng: np.random.Generator,
    check_size: Callable[[TaskSpec], None] | None,
    rows: int | None,
    processes: int,
) -> Sample:
    """As `sample_task`, for a vector environment or a game of several agents."""
    env: Any = built.pipeline.env
    lanes: SeatLanes | VectorLanes
    with ExitStack() as closing, blame(f"playing {config.env}"):
        closing.callback(close_quietly, env)
        if check_size:
            check_size(_outline(config, table_of(config, env)))
        if is_game(env):
            lanes = seat_lanes(config, [env], [rng])
        else:
            vector = env.unwrapped.rows.env
            if takes_rows(config):  # one row would hide a shape that lacks the rows, or has them in the wrong place
                closing.close()
                vector = make_wrapped(config, _ROWS)
            lanes = vector_lanes(config, vector, rng)
            closing.pop_all()
            closing.callback(close_quietly, lanes)
        played = play_rows(lanes, rng, _MOST_BYTES)
        starts_processes = len(psutil.Process().children()) > processes
        if isinstance(lanes, SeatLanes):
            spec, name = replace(lanes.spec, versus=is_versus(lanes, rng)), name_of_game(env)
            make_base(config).close()  # only to refuse a function that always gives the same one
        else:
            spec, name = (
                replace(lanes.spec, rows=0 if takes_rows(config) else lanes.count),
                type(vector.unwrapped).__name__,
            )
            spec = replace(spec, is_batch=_suits_many_rows(spec, rows, is_a_loop=env.unwrapped.rows.is_a_loop))
    if spec.rows:
        make_base(config).close()  # likewise
    actions = Actions(plain_space(lanes.actions.space))
    return Sample(spec, *played, lanes.encoding.plain(), actions, starts_processes=starts_processes, name=name)


def _suits_many_rows(spec: TaskSpec, rows: int | None, *, is_a_loop: bool = False) -> bool:
    rows = spec.rows or rows
    return not spec.is_image and (rows >= _MANY_ROWS if rows else not is_a_loop)


def _play(task: Task, rng: np.random.Generator, watch: RewardWatch | None) -> Played:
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
    return Played(np.stack(observations), rewards, terminated + truncated > 0, infos)


def _step(
    task: Task, rng: np.random.Generator, watch: RewardWatch | None, probe: int | None = None
) -> tuple[Outcome, dict[str, float]]:
    mask = task.mask if isinstance(task, GymTask) and task.spec.masked else None
    play = partial(task.step, task.spec.random_action(rng, mask))
    outcome = watch.step(play, probe) if watch else play()
    info = numbers_with_cost(task.info) if isinstance(task, GymTask) else {}
    if outcome.terminated or outcome.truncated:
        task.reset()
    return outcome, info


def _outline(config: TaskSettings, env: Any) -> TaskSpec:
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
