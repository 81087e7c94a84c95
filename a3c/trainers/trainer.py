"""What a trainer is. The rest of the program goes by these declarations, and never asks which algorithm runs."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from a3c.algorithms.algorithm import Algorithm
from a3c.config import Need, Settings, option
from a3c.config.values import Device
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.tasks.sample import Sample
from a3c.trainers import parts
from a3c.trainers.context import Context, LearnerContext, SharedState
from a3c.trainers.metrics import COMMON_METRICS, Counts, Metric
from envs import TaskSpec

Defaults = Mapping[str, Mapping[str, Any]]  # the values of settings, under a recipe's name or under "all"
_WORKERS = Need("workers; for many runs at once, see a3c.sweep", lambda config: config.workers != 0)


class Memory(NamedTuple):
    """What a trainer needs beyond one network and its optimiser, so that a run that cannot fit is refused at once."""

    engines: int = 1  # in each worker
    other_weights: int = 0  # bytes of further shared networks and of their statistics
    replay: int = 0  # bytes of all the workers' replays together
    replay_steps: int = 0  # that they hold
    channel: int = 0  # bytes of shared memory for each lane


class Remarks(NamedTuple):
    """What a run should tell its user at its start."""

    notices: Sequence[str] = ()
    warnings: Sequence[str] = ()


class CentralLearnerOptions(Settings):
    """A trainer that has a central learner declares at least these."""

    batch_size: int = option(32, "the rollouts that the learner takes for an update", within="[1, 4096]")
    learner_device: Device = option("auto", "where the learner runs: cpu, cuda or cuda:N; auto prefers CUDA", free=True)
    refresh_every: int = option(
        1, "the rollouts that an actor plays with the same weights", within="[1, 1e6]", free=True
    )
    ray: str | None = option(
        None, "run the actors on Ray: local starts a cluster, auto finds one, or name one", free=True, needs=[_WORKERS]
    )


class CentralLearner(Protocol):
    def __init__(self, context: LearnerContext) -> None: ...

    def step(self) -> Counts | None:
        """As `Trainer.step`."""


class Trainer:
    """One learning algorithm. Each worker makes an instance, and calls its `step` until the run ends.

    A subclass must define `make_algorithm`, `__init__` and `step`. All else has a default.
    """

    # Its settings: a subclass of its parent's, with a field for each option of its own. Each `config` below is one.
    Options: ClassVar[type[Settings]] = Settings
    # Where its defaults differ from the recipes' and from its ancestors'.
    defaults: ClassVar[Defaults] = {}
    # The scalars that it reports beyond the common ones, by their tag in TensorBoard.
    metrics: ClassVar[Mapping[str, Metric]] = {}
    # What the network's outputs are. A built-in network has an output for the value only if "value" is here.
    heads: ClassVar[Mapping[str, slice | int]] = {"policy": slice(0, -1), "value": -1}
    # A learner that runs in a process of its own, on the GPU if there is one.
    central_learner: ClassVar[type[CentralLearner] | None] = None
    # Whether it minimises the task's info["cost"], if there is one. The best weights are then those that cost least.
    minimises_cost: ClassVar[bool] = False

    def __init__(self, context: Context) -> None:
        self.context = context
        self.config = context.config

    def follow_schedules(self) -> None:
        """Is called before each `step`, so that a subclass with a loop of its own keeps its parent's schedules."""

    def step(self) -> Counts | None:
        """Play a rollout and learn. Return what the metrics should count, or None if there was nothing to do."""
        raise NotImplementedError

    @classmethod
    def make_algorithm(cls, config: Any, spec: TaskSpec) -> Algorithm:
        """Return the maths: how outputs become actions and values, and the loss. Evaluation acts through it too."""
        raise NotImplementedError

    @classmethod
    def make_model(cls, config: Any, sample: Sample, normalisers: Normalisers) -> Model:
        """Return the network that plays, with its first weights."""
        policy_size = cls.make_algorithm(config, sample.spec).policy_size
        return parts.make_model(config, sample, normalisers, policy_size, with_value="value" in cls.heads)

    @classmethod
    def share(cls, config: Any, spec: TaskSpec, model: Model, lanes: Sequence[int]) -> SharedState:
        """Make all that the workers share. `model` is in shared memory already, and `lanes` has each worker's count."""
        return SharedState(networks={"model": model}, optimizers={"model": parts.make_optimizer(config, model)})

    @classmethod
    def check_task(cls, config: Any, spec: TaskSpec) -> None:
        """Raise BadInput if it cannot learn this task."""

    @classmethod
    def check_budget(cls, config: Any) -> None:
        """Raise BadInput if a run of `config.steps` would end before its first update."""

    @classmethod
    def check_model(cls, config: Any, model: Model) -> None:
        """Raise BadInput if it cannot train this network."""

    @classmethod
    def check_start(cls, config: Any, sample: Sample, normalisers: Normalisers, shared: SharedState) -> Remarks:
        """Look at all that is about to train, and raise BadInput if it must not."""
        return Remarks()

    @classmethod
    def pass_steps(cls, config: Any) -> int:
        """Return the most observations of one lane that an engine must hold at a time."""
        return config.t_max + 1

    @classmethod
    def memory(cls, config: Any, spec: TaskSpec, model: Model) -> Memory:
        return Memory()

    @classmethod
    def warnings(cls, totals: Mapping[str, float]) -> dict[str, str]:
        """Given the counters' totals, return warnings by their topic. A run shows the first of each topic."""
        return {}

    @classmethod
    def all_metrics(cls) -> dict[str, Metric]:
        return COMMON_METRICS | dict(cls.metrics)
