"""What the actor-critic methods have in common: their options, their policy and their value's first bias."""

from collections.abc import Mapping
from typing import ClassVar

from a3c.algorithms import ActorCritic
from a3c.algorithms.distributions import Categorical, Distribution, Gaussian, Mixed, MultiCategorical
from a3c.config import Need, Settings, option
from a3c.config.needs import BUILT_IN_MODEL, CONTINUOUS_ACTIONS, DISCRETE_ACTIONS
from a3c.models.model import Model
from a3c.models.network import Network
from a3c.models.normalisers import Normalisers
from a3c.tasks.sample import Sample
from a3c.trainers import parts
from a3c.trainers.context import Context
from a3c.trainers.exploring import ExplorationSchedule
from a3c.trainers.metrics import ExplainedVariance, Mean, Metric
from a3c.trainers.trainer import Defaults, Trainer
from envs import TaskSpec

_SCHEDULE = Need("--final-entropy-weight", lambda config: config.final_entropy_weight is not None)


# fmt: off
class ActorCriticOptions(Settings):
    gae_lambda: float = option(
        1, "the lambda of generalised advantage estimation; 1 gives plain n-step returns", within="[0, 1]")
    entropy_weight: float = option(
        0.01, "the weight of each step's entropy bonus, in a loss that is summed over the rollout", within="[0, 1000]")
    final_entropy_weight: float | None = option(
        None, "move the entropy bonus's weight linearly to this value; none keeps it constant",
        within="[0, 1000]", yields_to=("entropy_weight", None))
    entropy_steps: int | None = option(
        None, "the steps after which the weight reaches its final value; auto takes the whole run",
        within="[1, 1e15]", none="auto", needs=[_SCHEDULE])
    entropy_reference: float | None = option(
        None, "shrink the entropy bonus in proportion while the advantages' root mean square is below this",
        within="(0, 1e6]", yields_to=("entropy_weight", None))
    action_floor: float = option(
        0, "try each action this share as often as random play would; it falls to 0 in the run's first quarter",
        within="[0, 1]", needs=[DISCRETE_ACTIONS])
    value_weight: float = option(  # read literally, the paper's is 0.5
        0.25, "the weight of each step's value loss, which is (return - value)^2", within="[0, 1000]")
    value_bias: float | None = option(
        0, "add this to the first bias of the value; auto takes -3, or 0 if random play is paid at every step",
        within="[-1e6, 1e6]", none="auto", needs=[BUILT_IN_MODEL])
    separate_critic: bool = option(False, "give the value function a network of its own", needs=[BUILT_IN_MODEL])
    min_std: float = option(
        0.01, "the smallest standard deviation of a continuous action, on a scale where its bounds are -1 and 1",
        within="[1e-6, 10]", needs=[CONTINUOUS_ACTIONS])
    max_std: float = option(2, "the largest, on the same scale", within="[1e-6, 10]", needs=[CONTINUOUS_ACTIONS])
    bounds_weight: float = option(
        0, "the weight of each step's squared distance by which a continuous action's mean lies beyond its bounds",
        within="[0, 1000]", needs=[CONTINUOUS_ACTIONS])

    def conflicts(self) -> list[str]:
        return super().conflicts() + ["--min-std is above --max-std"] * (self.min_std > self.max_std)
# fmt: on


class ActorCriticTrainer(Trainer):
    """Before each `step`, `self.algorithm` is given the weights of exploration that are due."""

    Options: ClassVar[type[ActorCriticOptions]] = ActorCriticOptions
    defaults: ClassVar[Defaults] = {
        "fast": {"gae_lambda": 0.8, "bounds_weight": 0.01},
        "pixels": {"gae_lambda": 0.9, "bounds_weight": 0.01},
        "control": {"gae_lambda": 0.95, "bounds_weight": 0.01, "separate_critic": True},
        "continuous": {
            "gae_lambda": 0.9,
            "bounds_weight": 0.01,
            "separate_critic": True,
            "entropy_weight": 1e-4,
            "min_std": 0.2,  # the mean's gradient grows as the deviation shrinks
        },
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "loss/policy": Mean("policy_loss", per="loss_steps"),
        "loss/value": Mean("value_loss", per="loss_steps"),
        "loss/entropy": Mean("entropy", per="loss_steps"),
        "policy/mean_value": Mean("value", per="loss_steps"),
        "policy/deviation": Mean("deviation", per="deviation_steps"),
        "loss/explained_variance": ExplainedVariance(),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.algorithm = self.make_algorithm(context.config, context.spec)
        self._exploration = ExplorationSchedule(context)

    def follow_schedules(self) -> None:
        self.algorithm = self._exploration.applied(self.algorithm)

    @classmethod
    def make_algorithm(cls, config: ActorCriticOptions, spec: TaskSpec) -> ActorCritic:
        return ActorCritic(
            policy=make_policy(config, spec),
            gae_lambda=config.gae_lambda,
            entropy_weight=config.entropy_weight,
            value_weight=config.value_weight,
            bounds_weight=config.bounds_weight,
            action_floor=config.action_floor,
        )

    @classmethod
    def make_model(cls, config: ActorCriticOptions, sample: Sample, normalisers: Normalisers) -> Model:
        size = cls.make_algorithm(config, sample.spec).policy_size
        model = parts.make_model(config, sample, normalisers, size, with_value=True, apart=config.separate_critic)
        if isinstance(model, Network):
            model.towers()[-1].head.bias.data[-1] += _value_bias(config, sample) / model.head_scale
        return model


def make_policy(config: ActorCriticOptions, spec: TaskSpec) -> Distribution:
    if spec.controls:
        gaussian = Gaussian(controls=spec.controls, min_std=config.min_std, max_std=config.max_std, bounds=spec.bounds)
        return Mixed(MultiCategorical(spec.choices), gaussian) if spec.choices else gaussian
    return MultiCategorical(spec.choices) if len(spec.choices) > 1 else Categorical(spec.choices[0])


def _value_bias(config: ActorCriticOptions, sample: Sample) -> float:
    """Start the value below the returns.

    Otherwise it sinks to them through its features. It then rates unfamiliar observations, which excite those most, as
    the worst, and the policy learns to keep still. Where every step is paid, 0 is below the returns already, and
    anything lower would make an early end look like a gain.
    """
    if config.value_bias is not None:
        return config.value_bias
    return 0.0 if (sample.rewards > 0).all() else -3.0  # scaled returns are rarely lower
