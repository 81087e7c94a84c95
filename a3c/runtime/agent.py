"""A saved agent, ready to play."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from a3c.algorithms import ActorCritic
from a3c.errors import BadInput
from a3c.runtime.checkpoint import Checkpoint
from a3c.runtime.evaluation import play_games
from a3c.runtime.parts import make_network, make_task
from a3c.runtime.seeds import Stream, stream
from envs import AtariEnv
from envs.gym_task import make_gym_env


class Agent:
    """`config` is the run's, `model` its torch network, and `steps` how long it had trained."""

    def __init__(self, source: str | Path, **changes: Any) -> None:
        self.file = _find_checkpoint(Path(source).expanduser())
        checkpoint = Checkpoint.read(self.file)
        self.config, self.steps = checkpoint.config(changes), checkpoint.progress.steps
        self._rng = stream(self.config.seed, Stream.GAME)
        task = make_task(self.config, self._rng)
        task.close()
        checkpoint.check_task(task.observation.shape, task.action_count)
        self._first_action, self._dtype = getattr(task, "first_action", 0), task.observation.dtype
        self.model = make_network(self.config, checkpoint.observation_shape, checkpoint.action_count)
        checkpoint.restore(self.model)

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """Return the task as evaluation plays it."""
        if protocol := self.config.protocol:
            return AtariEnv(protocol, render_mode)
        return make_gym_env(self.config.env, **{"render_mode": render_mode} if render_mode else {})

    def reset(self, seed: int | None = None) -> None:
        """Call it when an episode starts. A seed makes the sampled actions repeatable."""
        if seed is not None:
            self._rng = stream(seed, Stream.GAME)

    @torch.no_grad()
    def act(self, observation: np.ndarray, *, greedy: bool | None = None) -> int:
        """Return an action for one observation of `make_env()`."""
        observation, shape = np.asarray(observation), self.model.input_shape
        if observation.shape != shape or (self._dtype == np.uint8 and observation.dtype != np.uint8):
            raise BadInput(
                f"this agent takes {self._dtype} {list(shape)}, as agent.make_env() gives it, "
                f"not {observation.dtype} {list(observation.shape)}"
            )
        outputs = self.model(torch.from_numpy(observation.astype(self._dtype))[None])[0].numpy()
        greedy = self.config.eval_greedy if greedy is None else greedy
        return self._first_action + int(ActorCritic.choose(outputs, None if greedy else self._rng))

    def evaluate(self, episodes: int, *, seed: int = 0, greedy: bool | None = None, device: str = "cpu") -> list[float]:
        """Play whole games as the evaluator does, and return their scores."""
        greedy = self.config.eval_greedy if greedy is None else greedy
        games = play_games(self.config, self.model, episodes=episodes, seed=seed, greedy=greedy, device=device)
        while True:
            try:
                next(games)
            except StopIteration as finished:
                return finished.value


def _find_checkpoint(source: Path) -> Path:
    if not source.is_dir():
        return source
    for name in ("best.pt", "latest.pt"):
        if (source / name).exists():
            return source / name
    runs = sorted(file.parent for file in source.glob("*/latest.pt"))
    raise BadInput(f"{source} holds neither best.pt nor latest.pt" + (f"; did you mean {runs[-1]}?" if runs else ""))
