"""What the Q methods add to a worker: a schedule of exploration for each lane, and the shared target network."""

import copy

import numpy as np
import torch

from a3c.algorithms.q_learning import PAPER_CHANCES, PAPER_EPSILONS
from a3c.config import Config
from a3c.engines import Engine
from a3c.engines.engine import copy_weights
from a3c.models import Model
from a3c.seeds import Stream, stream


class Exploration:
    """A lane's final ε goes by its number in the whole run, so a resume or another count of workers keeps it."""

    def __init__(self, config: Config, lanes: range, all_lanes: int) -> None:
        drawn = [
            stream(config.seed, Stream.EXPLORATION, lane).choice(PAPER_EPSILONS, p=PAPER_CHANCES) for lane in lanes
        ]
        self._final = np.array(drawn if config.final_epsilon is None else [config.final_epsilon] * len(lanes))
        self._run_steps = config.epsilon_steps * all_lanes

    def epsilons(self, run_steps: int) -> np.ndarray:
        return self._final + (1 - self._final) * max(0.0, 1 - run_steps / self._run_steps)


class SharedTarget:
    """The first worker to see that a refresh is due does it, and publishes its number last.

    Two that do so at once write nearly the same weights. If one is killed halfway, the next starts over.
    """

    def __init__(self, online: Model, every: int, steps: int) -> None:
        self.model = copy.deepcopy(online).share_memory()
        self._online, self._every = online, every
        self._published = torch.tensor(steps // every).share_memory_()
        self._pulled = -1  # each process has its own

    def follow(self, steps: int, engine: Engine) -> None:
        """Bring the shared target, and this worker's copy of it in `engine`, up to the run's count of steps."""
        if (due := steps // self._every) > (published := int(self._published)):
            copy_weights(source=self._online, target=self.model)
            self._published.fill_(published := due)
        if published != self._pulled:
            engine.pull()
            self._pulled = published
