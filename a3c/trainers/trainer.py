"""What a trainer is. The rest of the program goes by these declarations, and never asks which algorithm runs."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from a3c.algorithms import Algorithm
from a3c.config import Config
from a3c.errors import BadInput
from a3c.models import Model, Normalisers
from a3c.tasks.sample import Sample
from a3c.trainers import parts
from a3c.trainers.context import Context, LearnerContext, SharedState
from a3c.trainers.metrics import COMMON_METRICS, Counts, Metric
from envs import TaskSpec


class Memory(NamedTuple):
    """What a trainer needs beyond one network and its optimiser, so that a run that cannot fit is refused at once."""

    engines: int = 1  # in each worker
    other_weights: int = 0  # bytes of further shared networks and of their statistics
    replay: int = 0  # bytes of all the workers' replays together
    channel: int = 0  # bytes of shared memory for each lane


class Remarks(NamedTuple):
    """What a run should tell its user at its start."""

    notices: Sequence[str] = ()
    warnings: Sequence[str] = ()


class CentralLearner(Protocol):
    def __init__(self, context: LearnerContext) -> None: ...

    def step(self) -> Counts | None:
        """As `Trainer.step`."""


class Trainer:
    """One learning algorithm. Each worker makes an instance, and calls its `step` until the run ends.

    A subclass must define `make_algorithm`, `__init__` and `step`. All else has a default.
    """

    # The settings that only some algorithms read, and that this one does. A run refuses the others.
    settings: ClassVar[tuple[str, ...]] = ()
    # The scalars that it reports beyond the common ones, by their tag in TensorBoard.
    metrics: ClassVar[Mapping[str, Metric]] = {}
    # What the network's outputs are. A built-in network has an output for the value only if "value" is here.
    heads: ClassVar[Mapping[str, slice | int]] = {"policy": slice(0, -1), "value": -1}
    # The options of a user's trainer, with their defaults. `--algorithm-kwargs` changes them.
    options: ClassVar[Mapping[str, Any]] = {}
    # A learner that runs in a process of its own, on the GPU if there is one.
    central_learner: ClassVar[type[CentralLearner] | None] = None
    # Whether it minimises the task's info["cost"], if there is one. The best weights are then those that cost least.
    minimises_cost: ClassVar[bool] = False

    def __init__(self, context: Context) -> None:
        self.context = context

    def step(self) -> Counts | None:
        """Play a rollout and learn. Return what the metrics should count, or None if there was nothing to do."""
        raise NotImplementedError

    @classmethod
    def make_algorithm(cls, config: Config, spec: TaskSpec) -> Algorithm:
        """Return the maths: how outputs become actions and values, and the loss. Evaluation acts through it too."""
        raise NotImplementedError

    @classmethod
    def make_model(cls, config: Config, sample: Sample, normalisers: Normalisers) -> Model:
        """Return the network that plays, with its first weights."""
        policy_size = cls.make_algorithm(config, sample.spec).policy_size
        return parts.make_model(config, sample, normalisers, policy_size, with_value="value" in cls.heads)

    @classmethod
    def share(cls, config: Config, spec: TaskSpec, model: Model, lanes: Sequence[int]) -> SharedState:
        """Make all that the workers share. `model` is in shared memory already, and `lanes` has each worker's count."""
        return SharedState(networks={"model": model}, optimizers={"model": parts.make_optimizer(config, model)})

    @classmethod
    def options_of(cls, config: Config) -> dict[str, Any]:
        return {**cls.options, **config.algorithm_kwargs}

    @classmethod
    def check_options(cls, config: Config) -> None:
        if unknown := sorted(config.algorithm_kwargs.keys() - cls.options.keys()):
            raise BadInput(f"{cls.__name__} has no option {unknown[0]!r}; it has {', '.join(cls.options) or 'none'}")

    @classmethod
    def check_task(cls, config: Config, spec: TaskSpec) -> None:
        """Raise BadInput if it cannot learn this task."""

    @classmethod
    def check_budget(cls, config: Config) -> None:
        """Raise BadInput if a run of `config.steps` would end before its first update."""

    @classmethod
    def check_model(cls, config: Config, model: Model) -> None:
        """Raise BadInput if it cannot train this network."""

    @classmethod
    def check_start(cls, config: Config, sample: Sample, normalisers: Normalisers, shared: SharedState) -> Remarks:
        """Look at all that is about to train, and raise BadInput if it must not."""
        return Remarks()

    @classmethod
    def pass_steps(cls, config: Config) -> int:
        """Return the most observations of one lane that an engine must hold at a time."""
        return config.t_max + 1

    @classmethod
    def memory(cls, config: Config, spec: TaskSpec, model: Model) -> Memory:
        return Memory()

    @classmethod
    def resume_notices(cls, config: Config) -> list[str]:
        """Say what a resumed run does not get back."""
        return []

    @classmethod
    def warnings(cls, totals: Mapping[str, float]) -> dict[str, str]:
        """Given the counters' totals, return warnings by their topic. A run shows the first of each topic."""
        return {}

    @classmethod
    def all_metrics(cls) -> dict[str, Metric]:
        return COMMON_METRICS | dict(cls.metrics)
