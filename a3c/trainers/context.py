"""What a trainer is given: the shared state, the run's clock, and ways to make its parts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from a3c.engines import Engine, make_engine
from a3c.engines.eager import TorchEngine
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.rollouts.channel import Channels
from a3c.rollouts.collector import Collector
from a3c.rollouts.replay import Replay
from a3c.rollouts.turns import TurnCollector
from a3c.trainers.extra_loss import ExtraLoss
from a3c.trainers.learner import Learner
from a3c.trainers.schedules import Position, lr_share
from a3c.trainers.tracing import DescentTracer, TracingLearner
from envs import TaskSpec
from envs.lanes import Lanes
from shared_optim.base import SharedOptimizer


@dataclass(frozen=True, kw_only=True)
class SharedState:
    """All that a run's processes share, in shared memory. A checkpoint holds the networks and the optimisers."""

    networks: dict[str, Model]  # "model" is the one that plays, and that is evaluated
    optimizers: dict[str, SharedOptimizer]  # "model" trains that one
    scratch: dict[str, Tensor] = field(default_factory=dict)  # not saved, so each launch starts it anew
    channels: Channels | None = None  # from the workers to a central learner

    @property
    def model(self) -> Model:
        return self.networks["model"]

    def tensors(self) -> list[Tensor]:
        weights = [parameter for network in self.networks.values() for parameter in network.parameters()]
        states = [state for optimizer in self.optimizers.values() for state in optimizer.state.values()]
        return [*weights, *(tensor for state in states for tensor in state.values()), *self.scratch.values()]


class Clock(Protocol):
    first_step: int  # the run's count of steps when this launch began

    def steps(self) -> int:
        """Return the steps of the whole run, over all workers and launches."""

    def position(self) -> Position:
        """Return how far the run has come, which is what schedules go by."""

    def updates(self) -> int:
        """Return the updates of all workers in this launch."""

    def totals(self) -> dict[str, float]:
        """Return the sums of what all workers' steps have counted in this launch."""


@dataclass(kw_only=True)
class LearnerContext:
    """For a process that learns. A central learner gets just this, since it plays nothing."""

    config: Any  # an instance of the trainer's Options
    spec: TaskSpec
    shared: SharedState
    clock: Clock
    engine_kind: str  # "native" or "torch"
    device: str = "cpu"
    engines: list[Engine] = field(default_factory=list)  # those that it has made

    def learning_rate(self) -> float:
        return self.config.lr * lr_share(self.config, self.clock.position())

    def make_batch_engine(self, lanes: int, network: str = "model", *, first_tile: float = 0.0) -> Engine:
        """Make a private copy of a shared network, which runs `lanes` sequences side by side."""
        shared = self.shared.networks[network]
        engine: Engine
        if self.device == "cpu":
            steps = self.config.trainer.pass_steps(self.config)
            engine = make_engine(self.engine_kind, shared, lanes=lanes, steps=steps, first_tile=first_tile)
        else:
            engine = TorchEngine(shared, self.device)
        self.engines.append(engine)
        return engine

    def make_learner(self, engine: Engine, optimizer: str = "model", *, together: bool = False) -> Learner:
        """Make what turns a loss into updates: one for each lane, or with `together` one for their sum."""
        shared = self.shared.optimizers[optimizer]
        return Learner(engine, shared, self.config.max_grad_norm, together=together, **self._learning(optimizer))

    def _learning(self, optimizer: str) -> dict[str, Any]:
        return {
            "whiten": self.config.values().get("whiten_gradients", False),
            "extra_loss": ExtraLoss(self.config) if self.config.extra_loss and optimizer == "model" else None,
        }


@dataclass(kw_only=True)
class Context(LearnerContext):
    """For a worker, which also plays."""

    lanes: Lanes
    normalisers: Normalisers
    rng: np.random.Generator
    rank: int
    lane_counts: tuple[int, ...]  # of every worker
    beat: Callable[[], None] = lambda: None  # shows that a long step is no hang
    trace_file: Path | None = None  # where its first learner records its first updates
    collectors: list[Collector] = field(default_factory=list)  # those that it has made
    replay: Replay | None = None  # the one that it has made
    tracer: TracingLearner | DescentTracer | None = None

    @property
    def lane_numbers(self) -> range:
        """This worker's lanes, numbered among all of the run's."""
        first = sum(self.lane_counts[: self.rank])
        return range(first, first + self.lanes.count)

    @property
    def all_lanes(self) -> int:
        return sum(self.lane_counts)

    def make_engine(self, network: str = "model") -> Engine:
        """Make a private copy of a shared network, for this worker's lanes."""
        return self.make_batch_engine(self.lanes.count, network, first_tile=self.rank / len(self.lane_counts))

    def make_collector(
        self,
        engine: Engine,
        *,
        target: Engine | None = None,
        target_only_at_cuts: bool = False,
        after_step: Callable[[np.ndarray], None] | None = None,
    ) -> Collector:
        """Make what plays this worker's lanes. Its steps and episodes are reported without the trainer's help."""
        collector = (TurnCollector if self.spec.game == "turns" else Collector)(
            self.config,
            self.lanes,
            engine,
            self.normalisers,
            self.rng,
            target=target,
            target_only_at_cuts=target_only_at_cuts,
            beat=self.beat,
            after_step=after_step,
        )
        self.collectors.append(collector)
        return collector

    def make_replay(self, size: int, *, life_loss_ends_return: bool) -> Replay:
        """Make this worker's share of a replay of `size` steps. It is saved when the worker stops, for a resume."""
        self.replay = Replay(self.spec, self.lanes.count, size // self.all_lanes, life_loss_ends_return)
        return self.replay

    def make_learner(self, engine: Engine, optimizer: str = "model", *, together: bool = False) -> Learner:
        if not self.trace_file or self.tracer:
            return super().make_learner(engine, optimizer, together=together)
        learner = self.tracer = TracingLearner(
            engine,
            self.shared.optimizers[optimizer],
            self.config,
            self.trace_file,
            together=together,
            **self._learning(optimizer),
        )
        return learner
