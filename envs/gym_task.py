"""A Gymnasium environment as a `Task`, and several as `Lanes`."""

import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from envs.actions import Actions
from envs.atari.console.lanes import ConsoleView
from envs.atari.names import is_unknown, unknown_id_message
from envs.atari.wrapped import Pipeline, emulator_of
from envs.caveats import caveats_of, layers_of
from envs.gathering import Gatherer
from envs.infos import numbers_in
from envs.lanes import Ending, Step, TaskLanes
from envs.masks import MaskReader
from envs.observations import Observations
from envs.task import Action, Outcome, TaskError, TaskSpec

OLD_GYM_REMEDY = "for a task of the old `gym`, install shimmy and wrap it in shimmy's GymV21CompatibilityV0"


def make_gym_env(env_id: Any, /, **options: Any) -> gymnasium.Env:
    """`gymnasium.make`, with its failures put in one line."""
    try:
        if isinstance(env_id, str):
            load_registration(env_id)
        return gymnasium.make(env_id, **{"disable_env_checker": True} | options)
    except gymnasium.error.UnregisteredEnv:
        raise TaskError(unknown_id_message(env_id)) from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        remedy = f"; {OLD_GYM_REMEDY}" if "<class 'gym." in str(error) or "`gym.Env`" in str(error) else ""
        raise TaskError(f"cannot make {getattr(env_id, 'id', env_id)}: {error}{remedy}") from None


def load_registration(env_id: str) -> None:
    """A plug-in for older Gymnasiums, such as MinAtar, registers its ids only when its hook is called."""
    module, _, name = env_id.rpartition(":")
    hook = getattr(importlib.import_module(module), "register_envs", None) if module else None
    if hook and hook is not gymnasium.register_envs and is_unknown(name):
        hook()


@contextmanager
def naming_old_resets(remedy: str = OLD_GYM_REMEDY) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if not re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
            raise
        raise TaskError(f"the environment's reset must take `seed` and `options`; {remedy}") from None


def spec_of(encoding: Observations, actions: Actions, masks: MaskReader, stages: list[str], **more: Any) -> TaskSpec:
    return TaskSpec(
        shape=encoding.shape,
        dtype=encoding.dtype,
        choices=actions.choices,
        controls=actions.controls,
        pipeline=f"{' > '.join([*stages, str(encoding)])}; actions {actions}",
        inputs=encoding.names(),
        outputs=actions.names(),
        masked=bool(masks.source),
        bounds=actions.bounds,
        **more,
    )


class _RawScore(gymnasium.Wrapper):
    """Sums the rewards beneath the wrappers that only training has."""

    score = 0.0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.score = 0.0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        stepped = self.env.step(action)
        self.score += np.asarray(stepped[1]).item()
        return stepped


class GymTask:
    """Takes what `ensure_pipeline` returns, so that no Atari game can come here without that check.

    action_mask: "auto", "off" or a key. With a mask, `mask` holds the present one.
    grids, stack, sort_keys: as for `Observations`.
    train_wrappers: puts wrappers around the task that may change its rewards, but not its spaces or its score.
    """

    preprocess_seconds = 0.0  # `GymLanes` times it

    def __init__(
        self,
        pipeline: Pipeline,
        rng: np.random.Generator,
        *,
        action_mask: str = "off",
        grids: bool = False,
        stack: int = 1,
        sort_keys: bool = True,
        train_wrappers: Callable[[gymnasium.Env], gymnasium.Env] | None = None,
    ) -> None:
        env = self._env = pipeline.env
        self._raw_score = None
        if train_wrappers:
            self._raw_score = _RawScore(env)
            self._env = train_wrappers(self._raw_score)
            if (self._env.observation_space, self._env.action_space) != (env.observation_space, env.action_space):
                raise TaskError("--train-wrappers must keep the spaces, since evaluation plays without them")
        self.actions = Actions(env.action_space)
        self.masks = MaskReader(self._env, action_mask, self.actions)
        self.encoding = Observations(
            env.observation_space, grids=grids, mask_key=self.masks.key, stack=stack, sort_keys=sort_keys
        )
        self._seed: int | None = int(rng.integers(2**31))
        self._ale = emulator_of(env)
        self._lives = 0
        self.seconds = 0.0  # spent in the environment's own calls
        self.info: Any = {}  # of the last `reset` or `step`
        self._started: tuple[Any, Any] | None = None  # an episode that `reset` has yet to hand out
        if self.masks.may_be_hidden:
            self._started = self._start_episode()
            self.masks.find(self._started[1])
        self.spec = spec_of(
            self.encoding,
            self.actions,
            self.masks,
            pipeline.stages,
            frame_skip=pipeline.frame_skip,
            stack=pipeline.stack,
            atari=pipeline.atari,
            on_console=isinstance(self._ale, ConsoleView),
            caveats=caveats_of(env),
        )
        self.observation = np.zeros(self.spec.shape, self.spec.dtype)
        self.mask = np.ones(sum(self.spec.choices), bool)

    def reset(self) -> float:
        observation, self.info = self._started or self._start_episode()
        self._started = None
        self._lives = self._ale.lives() if self._ale else 0
        self.encoding.encode(observation, self.observation)
        if self.spec.masked:
            self.mask[:] = self.masks.read(observation, self.info)
        return 0.0

    def step(self, action: Action) -> Outcome:
        observation, outcome = self.play(self.actions.decode(action))
        self.encoding.encode(observation, self.observation)
        if self.spec.masked:
            self.mask[:] = self.masks.read(observation, self.info, ended=outcome.terminated or outcome.truncated)
        return outcome

    def play(self, action: Any) -> tuple[Any, Outcome]:
        """Play an action of the task's space, and return the observation as the task gave it."""
        began = perf_counter()
        stepped = self._env.step(action)
        self.seconds += perf_counter() - began
        if not isinstance(stepped, tuple | list) or len(stepped) != 5 or stepped[1] is None:
            raise TaskError(
                "the environment's step must return (observation, reward, terminated, truncated, info); "
                + OLD_GYM_REMEDY
            )
        observation, reward, terminated, truncated, self.info = stepped
        if self.info and not self.spec.masked:
            self.masks.refuse_late_mask(self.info)
        life_lost = False
        if self._ale:
            life_lost = self._ale.lives() < self._lives
            self._lives = self._ale.lives()
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return observation, Outcome(float(reward), bool(terminated), bool(truncated and not terminated), life_lost)

    def ending(self) -> Ending:
        return Ending(numbers_in(self.info), self._raw_score.score if self._raw_score else None)

    def unused_mask(self) -> str:
        """Say where the task has a mask that is not being used; empty if it has none. Call it after `reset`."""
        reader = MaskReader(self._env, "auto", self.actions)
        return reader.source if not self.spec.masked and self.spec.choices and reader.find(self.info) else ""

    def close(self) -> None:
        self._env.close()

    def _start_episode(self) -> tuple[Any, Any]:
        began = perf_counter()
        with naming_old_resets():
            started = self._first_reset() if self._seed is not None else self._env.reset(seed=None)
        self.seconds += perf_counter() - began
        if not isinstance(started, tuple) or len(started) != 2:
            raise TaskError(f"the environment's reset must return (observation, info); {OLD_GYM_REMEDY}")
        return started

    def _first_reset(self) -> Any:
        """An emulator always has a seed, so if a wrapper drops ours, every lane would play the same games."""
        seed, self._seed = self._seed, None
        game = self._env.unwrapped
        self._seed_spaces(seed)
        stream = game.np_random if self._ale else None
        started = self._env.reset(seed=seed)
        if stream is None or game.np_random is not stream:
            return started
        game.reset(seed=seed)
        return self._env.reset()

    def _seed_spaces(self, seed: int | None) -> None:
        """A task may draw an opponent's move, or noise, from its own spaces."""
        names = ("action_space", "observation_space")
        found = (getattr(env, name, None) for env in layers_of(self._env) for name in names)
        every = {id(space): space for space in found if isinstance(space, gymnasium.Space)}
        for space, own in zip(every.values(), np.random.SeedSequence(seed).generate_state(len(every)), strict=True):
            space.seed(int(own))


class GymLanes(TaskLanes):
    """Steps its tasks one after another, and then encodes all their observations at once."""

    def __init__(self, tasks: Sequence[GymTask]) -> None:
        super().__init__(tasks)
        self._gym_tasks = tasks
        self._gatherer = Gatherer(tasks[0].encoding, tasks[0].masks, self.spec, len(tasks))
        self._seconds = sum(task.seconds for task in tasks)
        if self.spec.masked:
            self.masks = np.stack([task.mask for task in tasks])
            for task, row in zip(tasks, self.masks, strict=True):
                task.mask = row

    @property
    def preprocess_seconds(self) -> float:
        """All but the environments' own calls."""
        return self._seconds - sum(task.seconds for task in self._gym_tasks)

    def reset(self, lane: int, observation: np.ndarray) -> float:
        began = perf_counter()
        reward = super().reset(lane, observation)
        self._seconds += perf_counter() - began
        return reward

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        began = perf_counter()
        observations, rewards, terminated, truncated, life_lost = out
        gatherer = self._gatherer
        for lane, (task, action) in enumerate(zip(self._gym_tasks, actions.tolist(), strict=True)):
            if playing is None or playing[lane]:
                observation, outcome = task.play(task.actions.decode(action))
                rewards[lane], terminated[lane], truncated[lane], life_lost[lane] = outcome
                gatherer.put(lane, observation)
                if gatherer.takes_masks:
                    gatherer.put_mask(lane, task.masks.value(observation, task.info), outcome[1] or outcome[2])
        gatherer.encode(observations)
        if self.masks is not None:
            going_on = ~(terminated | truncated)
            self.masks[:] = gatherer.masks(going_on if playing is None else going_on & playing)
        self._seconds += perf_counter() - began

    def info(self, lane: int) -> Any:
        return self._gym_tasks[lane].info

    def ending(self, lane: int) -> Ending:
        return self._gym_tasks[lane].ending()
