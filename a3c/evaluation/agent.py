"""A saved agent, ready to play."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from a3c.algorithms.masks import masked
from a3c.config import Settings
from a3c.errors import BadInput
from a3c.evaluation.games import play_games
from a3c.evaluation.opponent import load_opponent
from a3c.evaluation.results import Results
from a3c.resolving import Config
from a3c.seeds import Stream, stream
from a3c.store.agents import read_agent
from a3c.tasks.making import emulator_for, make_env
from a3c.tasks.sample import sample_task
from a3c.trainers.parts import make_normalisers
from envs import TaskError
from envs.masks import MaskReader, allows_an_action, as_mask, joined, newest

# Playing needs nothing that only training had. And ale-py stays the judge, whatever the run's own evaluator played on.
_FOR_PLAYING = {"train_wrappers": (), "extra_loss": None, "opponent": None, "eval_emulator": "ale"}


@dataclass(frozen=True)
class Prediction:
    """What an agent makes of a batch of N observations."""

    actions: Any  # [N, ...]: each is ready for `step`; for a Dict or a Tuple, such an array for each part
    values: np.ndarray  # [N]: in the units that it learnt in, after clipping and normalising; NaN for SAC and LAC
    distribution: torch.distributions.Distribution  # of its actions, before they are fitted to the action space
    outputs: np.ndarray  # [N, outputs]: the network's own, such as a Q method's value of each action
    state: np.ndarray  # [N, state_size]: an LSTM's after these observations


class Agent:
    """`settings` is the run's record, `model` its torch network, and `steps` how long it had trained."""

    def __init__(self, source: str | Path, **changes: Any) -> None:
        self.file, checkpoint, problems = read_agent(source)
        for problem in problems:
            warnings.warn(problem, stacklevel=3)
        self.settings = Config(**_FOR_PLAYING | changes, resume=self.file).restore(checkpoint)
        self.steps = checkpoint.progress.steps
        with _as_bad_input():
            self.sample = sample_task(self.settings, training=False)
            self.spec = self.sample.spec
            if checkpoint.task.game and self.spec.game:  # so that its scores mean what they did in the run
                self.spec = replace(self.spec, versus=checkpoint.task.versus)
            self.emulator = emulator_for(self.settings, self.spec, self.settings.eval_emulator)
        change = checkpoint.registration_change(self.sample.registration)
        if change and self.settings.env == checkpoint.settings["env"]:
            if "env" not in changes:
                raise BadInput(f"{change}: load the agent where it is registered as it was, or name a task with --env")
            warnings.warn(change, stacklevel=3)
        unmasked_on_purpose = self.settings.action_mask == "off"
        checkpoint.check_task(replace(self.spec, masked=True) if unmasked_on_purpose else self.spec)
        self.normalisers = make_normalisers(self.settings, self.sample)
        self.model = self.settings.trainer.make_model(self.settings, self.sample, self.normalisers)
        checkpoint.restore(self.model, self.normalisers)
        self.algorithm = self.settings.trainer.make_algorithm(self.settings, self.spec)
        self.opponent = load_opponent(self.settings, replace(self.sample, spec=self.spec))
        self.reset(self.settings.seed)

    @property
    def config(self) -> Config:
        """The run's settings, as `a3c.run` and `dataclasses.replace` take them."""
        return Config.of(self.settings)

    def opponent_agent(self) -> "Agent | None":
        """Return the `opponent` that was named, as an agent for this one's task."""
        if not self.opponent:
            return None
        other = copy.copy(self)
        other.settings, other.model, other.normalisers, _ = self.opponent
        other.algorithm = other.settings.trainer.make_algorithm(other.settings, self.spec)
        other.opponent = None
        other.reset(self.settings.seed)
        return other

    def make_env(self, render_mode: str | None = None) -> Any:
        """Return the task as evaluation plays it: a Gymnasium environment, or a PettingZoo game."""
        return make_env(self.settings, render_mode)

    def mask_reader(self, env: Any) -> MaskReader | None:
        """Return what finds the legal actions in an env from `make_env`, or None if the agent uses no masks."""
        return MaskReader(env, self.settings.action_mask, self.sample.actions) if self.spec.masked else None

    def reset(self, seed: int | None = None) -> None:
        """Call it when an episode starts: it clears an LSTM's memory. A seed makes the sampled actions repeatable."""
        self._state = np.zeros((1, self.model.state_size), np.float32)
        if seed is not None:
            self._rng = stream(seed, Stream.GAME)

    def act(self, observation: Any, *, greedy: bool | None = None, mask: Any = None) -> Any:
        """Return an action, ready for `step`, for one observation of `make_env()`. `mask` says which are legal."""
        outputs, self._state = self._outputs([observation], None if mask is None else [mask], self._state)
        return self._choose(outputs[0], greedy)

    def predict(
        self, observations: Any, *, greedy: bool | None = None, mask: Any = None, state: np.ndarray | None = None
    ) -> Prediction:
        """Look at a batch: a list of observations, an array of them, or what a vector environment gives.

        It leaves the memory of `act` alone. An LSTM starts from zeros, or from the `state` of an earlier prediction.
        """
        batch = self._unbatched(observations)
        wanted = (len(batch), self.model.state_size)
        if state is not None and np.shape(state) != wanted:
            raise BadInput(f"the state must have the shape {list(wanted)}, not {list(np.shape(state))}")
        outputs, state = self._outputs(batch, mask, np.zeros(wanted) if state is None else state)
        best = self.algorithm.choose(outputs, None)
        greedy = self.config.eval_greedy if greedy is None else greedy
        chosen = best if greedy else np.array([self.algorithm.choose(row, self._rng) for row in outputs])
        return Prediction(
            actions=self.sample.actions.decode_batch(chosen),
            values=self.algorithm.value(outputs=outputs, target_outputs=outputs, actions=best),
            distribution=self.algorithm.distribution(torch.from_numpy(outputs)),
            outputs=outputs,
            state=state,
        )

    def evaluate(self, episodes: int, *, seed: int = 0, greedy: bool | None = None, device: str = "cpu") -> list[float]:
        """Play whole games as the evaluator does, and return their scores."""
        return self.play(episodes, seed=seed, greedy=greedy, device=device).scores

    def play(self, episodes: int, *, seed: int = 0, greedy: bool | None = None, device: str = "cpu") -> Results:
        """As `evaluate`, but also return the means of what the task reported in `info` at the episodes' ends."""
        return self.play_on(self.settings, episodes, seed=seed, greedy=greedy, device=device)

    def play_on(self, config: Settings, episodes: int, *, seed: int, greedy: bool | None, device: str) -> Results:
        """As `play`, on the task of another config, which must have the same spaces."""
        greedy = config.eval_greedy if greedy is None else greedy
        games = play_games(
            config,
            self.model,
            self.normalisers,
            episodes=episodes,
            seed=seed,
            greedy=greedy,
            device=device,
            spec=self.spec,
            opponent=self.opponent,
        )
        with _as_bad_input():
            while True:
                try:
                    next(games)
                except StopIteration as finished:
                    return finished.value

    def _choose(self, outputs: np.ndarray, greedy: bool | None) -> Any:
        greedy = self.settings.eval_greedy if greedy is None else greedy
        return self.sample.actions.decode(self.algorithm.choose(outputs, None if greedy else self._rng).tolist())

    @torch.no_grad()
    def _outputs(self, batch: list[Any], masks: Any, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        encoded = np.empty((len(batch), *self.spec.shape), self.spec.dtype)
        try:
            for observation, row in zip(batch, encoded, strict=True):
                self.sample.encoding.encode(observation, row)
        except TaskError as error:
            raise BadInput(f"{error}: this agent takes what agent.make_env() gives ({self.spec.pipeline})") from None
        if not np.isfinite(encoded).all():
            raise BadInput("the observation holds a NaN or an infinity")
        legal = self._masks(batch, masks)
        inputs = torch.from_numpy(self.normalisers.observation_map()(encoded))
        outputs, following = self.model(inputs, torch.tensor(state, dtype=torch.float32))
        return masked(outputs.numpy(), legal), following.numpy()

    def _masks(self, batch: list[Any], masks: Any) -> np.ndarray | None:
        key, choices = self.sample.encoding.mask_key, self.spec.choices
        if masks is None and key:
            masks = [observation[key] for observation in batch]
        if masks is None:
            if self.spec.masked:
                raise BadInput("this agent was trained with an action mask, and needs one: pass it as mask=...")
            return None
        if not choices:
            raise BadInput("a mask needs discrete actions, but this agent's are continuous")
        if not hasattr(masks, "__len__") or len(masks) != len(batch):
            raise BadInput(f"{len(batch)} observations need {len(batch)} masks")
        with _as_bad_input():
            checked = np.stack([as_mask(newest(joined(mask, self.sample.actions), choices), choices) for mask in masks])
        if not all(allows_an_action(mask, choices) for mask in checked):
            raise BadInput("the mask allows no action")
        return checked

    def _unbatched(self, observations: Any) -> list[Any]:
        space = self.sample.encoding.space
        is_columns = isinstance(observations, tuple if isinstance(space, spaces.Tuple) else Mapping)
        try:
            batch = list(iterate(batch_space(space), observations) if is_columns else observations)
        except (TypeError, ValueError, KeyError):
            batch = []
        if not batch:
            raise BadInput("predict takes a batch of one or more observations; for a single one, use act")
        return batch


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except TaskError as error:
        raise BadInput(str(error)) from None
