"""A short spell of random play, which shows what a task is like before a run depends on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import psutil
from gymnasium import spaces

from a3c.config import Config
from a3c.errors import BadInput
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.tasks.making import SameEnvironment, build, close_quietly, is_kept, keep_task, make_base, task_of
from a3c.user_code import blame
from envs import AtariGame, GymTask, Task, TaskSpec
from envs.actions import Actions
from envs.caveats import RewardWatch, changes_rewards
from envs.infos import numbers_in
from envs.observations import Observations
from envs.spaces import plain_space
from envs.task import Outcome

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
    alone: bool = False  # a second instance cannot be made in one process
    starts_processes: bool = False
    unused_mask: str = ""  # where the task has one


def seeded_sample(config: Config, *, known_alone: bool = False) -> Sample:
    """For a process that is ours: a task may draw from the global generators too."""
    seed_global_streams(stream(config.seed, Stream.SAMPLE, 0))
    return sample_task(config, known_alone=known_alone)


def sample_task(config: Config, *, known_alone: bool = False) -> Sample:
    rng = stream(config.seed, Stream.SAMPLE)
    if config.protocol and not config.train_wrappers:
        game = AtariGame(config.protocol, rng)
        game.reset()
        encoding = Observations(spaces.Box(0, 255, game.spec.shape, np.uint8))
        return Sample(game.spec, *_play(game, rng, None), encoding, Actions(spaces.Discrete(game.spec.choices[0])))

    processes = len(psutil.Process().children())
    built = build(config)
    with ExitStack() as closing:
        task = task_of(config, built.piped, rng, training=True)
        closing.callback(close_quietly, built.piped.env)
        with blame(f"playing {config.env}"):
            task.reset()
        unused_mask = task.unused_mask()
        watch = RewardWatch(built.piped.env)
        with _hinting_at(unused_mask, config.env):
            played = _play(task, rng, watch)
            for trial in range(4):
                _step(task, rng, watch, trial)
        starts_processes = len(psutil.Process().children()) > processes
        alone = known_alone or is_kept(config) or not _allows_a_second(config)
        closing.pop_all()
    if alone:
        keep_task(config, built.base)
    else:
        with blame(f"closing {config.env}"):
            task.close()
    caveats = dict.fromkeys([*task.spec.caveats, *map(changes_rewards, watch.culprits)])
    spec = replace(task.spec, caveats=tuple(caveats))
    actions = Actions(plain_space(task.actions.space))
    return Sample(spec, *played, task.encoding.plain(), actions, alone, starts_processes, unused_mask)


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
    task: Task, rng: np.random.Generator, watch: RewardWatch | None, trial: int | None = None
) -> tuple[Outcome, dict[str, float]]:
    mask = task.mask if isinstance(task, GymTask) and task.spec.masked else None
    play = partial(task.step, task.spec.random_action(rng, mask))
    outcome = watch.step(play, trial) if watch else play()
    info = numbers_in(task.info) if isinstance(task, GymTask) else {}
    if outcome.terminated or outcome.truncated:
        task.reset()
    return outcome, info


def _allows_a_second(config: Config) -> bool:
    if config.named_game:
        return True
    try:
        second = make_base(config)
    except SameEnvironment:
        raise
    except ValueError:  # which is how the user's own errors arrive here
        return False
    second.close()
    return True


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
