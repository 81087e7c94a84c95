"""A saved agent, ready to play."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from a3c.errors import BadInput
from a3c.evaluation.games import play_games
from a3c.seeds import Stream, stream
from a3c.store.checkpoint import Checkpoint
from a3c.tasks.making import emulator_for, make_env, sample_task
from a3c.trainers.parts import make_normalisers
from envs import TaskError
from envs.actions import Actions
from envs.observations import Observations

SHIPPED = Path(__file__).parent.parent / "agents"


class Agent:
    """`config` is the run's, `model` its torch network, and `steps` how long it had trained."""

    def __init__(self, source: str | Path, **changes: Any) -> None:
        self.file = _find_checkpoint(source)
        checkpoint = Checkpoint.read(self.file)
        # ale-py stays the judge, even of a run whose own evaluator played on the built-in console.
        self.config = checkpoint.config({"eval_emulator": "ale"} | changes)
        self.steps = checkpoint.progress.steps
        try:
            sample = sample_task(self.config)
            self.emulator = emulator_for(self.config, sample.spec, self.config.eval_emulator)
            with self.make_env() as env:
                self._observations, self._actions = Observations(env.observation_space), Actions(env.action_space)
        except TaskError as error:
            raise BadInput(str(error)) from None
        checkpoint.check_task(sample.spec)
        self.spec = sample.spec
        self._normalisers = make_normalisers(self.config, sample)
        self.model = self.config.trainer.make_model(self.config, sample, self._normalisers)
        checkpoint.restore(self.model, self._normalisers)
        self._algorithm = self.config.trainer.make_algorithm(self.config, self.spec)
        self.reset(self.config.seed)

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """Return the task as evaluation plays it."""
        return make_env(self.config, render_mode)

    def reset(self, seed: int | None = None) -> None:
        """Call it when an episode starts: it clears an LSTM's memory. A seed makes the sampled actions repeatable."""
        self._state = torch.zeros(1, self.model.state_size)
        if seed is not None:
            self._rng = stream(seed, Stream.GAME)

    @torch.no_grad()
    def act(self, observation: Any, *, greedy: bool | None = None) -> Any:
        """Return an action, ready for `step`, for one observation of `make_env()`."""
        encoded = np.empty((1, *self.spec.shape), self.spec.dtype)
        try:
            self._observations.encode(observation, encoded[0])
        except TaskError as error:
            raise BadInput(f"{error}: this agent takes what agent.make_env() gives ({self.spec.pipeline})") from None
        if not np.isfinite(encoded).all():
            raise BadInput("the observation holds a NaN or an infinity")
        outputs, self._state = self.model(torch.from_numpy(self._normalisers.observation_map()(encoded)), self._state)
        greedy = self.config.eval_greedy if greedy is None else greedy
        return self._actions.decode(self._algorithm.choose(outputs[0].numpy(), None if greedy else self._rng).tolist())

    def evaluate(self, episodes: int, *, seed: int = 0, greedy: bool | None = None, device: str = "cpu") -> list[float]:
        """Play whole games as the evaluator does, and return their scores."""
        greedy = self.config.eval_greedy if greedy is None else greedy
        games = play_games(
            self.config, self.model, self._normalisers, episodes=episodes, seed=seed, greedy=greedy, device=device
        )
        while True:
            try:
                next(games)
            except StopIteration as finished:
                return finished.value


def _find_checkpoint(name: str | Path) -> Path:
    source = Path(name).expanduser()
    if not source.exists():
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.pt"))}
        if str(name).lower() not in shipped:
            raise BadInput(
                f"there is no run folder or checkpoint {source}; the shipped agents are {', '.join(shipped)}"
            )
        return shipped[str(name).lower()]
    if not source.is_dir():
        return source
    for file in (source / "best.pt", source / "latest.pt"):
        if file.exists():
            return file
    runs = sorted(file.parent for file in source.glob("*/latest.pt"))
    raise BadInput(f"{source} holds neither best.pt nor latest.pt" + (f"; did you mean {runs[-1]}?" if runs else ""))
