"""What all the Q methods have: a schedule of exploration for each lane, and a shared target network."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from a3c.algorithms.q_learning import PAPER_CHANCES, PAPER_EPSILONS, QLearning
from a3c.config import Settings, option
from a3c.engines.engine import copy_weights
from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.processes.fence import fence
from a3c.seeds import Stream, stream
from a3c.trainers.context import Context, SharedState
from a3c.trainers.metrics import Mean, Metric
from a3c.trainers.trainer import Defaults, Memory, Trainer
from envs import TaskSpec

_ON_IMAGES = {"target_every": 4000, "final_epsilon": 0.02, "epsilon_steps": 15_000}


# The paper's "40,000 frames" and "4M frames" are read as steps, as ChainerRL reads them.
class QOptions(Settings):
    target_every: int | None = option(
        40_000, "the run's steps between two refreshes of the target network; none does without it", within="[1, 1e12]"
    )
    initial_epsilon: float = option(1, "the exploration rate at the start of the run", within="[0, 1]")
    final_epsilon: float | None = option(
        None, "the final one; paper draws it for each lane from 0.1, 0.01 and 0.5", within="[0, 1]", none="paper"
    )
    epsilon_steps: int = option(
        "4M", "the steps of each lane in which it goes from one to the other", within="[1, 1e12]"
    )
    eval_epsilon: float = option(0.001, "the chance of a random action in evaluation", within="[0, 1]")


class QTrainer(Trainer):
    """The declarations that the Q methods have in common."""

    rule: ClassVar[str]  # of `QLearning`
    heads: ClassVar[Mapping[str, slice | int]] = {"Q": slice(None)}
    Options: ClassVar[type[QOptions]] = QOptions
    defaults: ClassVar[Defaults] = {
        "fast": _ON_IMAGES | {"lr": 7e-4},
        "pixels": _ON_IMAGES,
        "control": {"steps": "2M", "t_max": 5, "target_every": 500, "epsilon_steps": 5000, "lr": 5e-4, "eval_every": 2},
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "q/loss": Mean("q_loss", per="q_steps"),
        "q/value": Mean("q_value", per="q_steps"),
        "q/td_error": Mean("td_error", per="q_steps"),
        "q/epsilon": Mean("epsilon"),
    }

    @classmethod
    def make_algorithm(cls, config: QOptions, spec: TaskSpec) -> QLearning:
        """It explores as in evaluation. A worker replaces its ε by those of its lanes."""
        clips = bool(config.reward_clip) or config.cut_rare_rewards
        return QLearning(rule=cls.rule, policy_size=spec.choices[0], epsilon=config.eval_epsilon, clips_errors=clips)

    @classmethod
    def check_task(cls, config: QOptions, spec: TaskSpec) -> None:
        if len(spec.choices) != 1 or spec.controls:
            kind = "continuous actions" if spec.controls else "actions of several parts"
            raise BadInput(
                f"{config.algorithm} picks one action, but this task has {kind}: use --algorithm a3c, ppo or impala"
            )

    @classmethod
    def share(cls, config: QOptions, spec: TaskSpec, model: Model, lanes: Sequence[int]) -> SharedState:
        shared = super().share(config, spec, model, lanes)
        if not config.target_every:
            return shared
        return replace(
            shared,
            networks={"model": model, "target": copy.deepcopy(model).share_memory()},
            scratch={"target_refreshes": torch.tensor(0).share_memory_()},
        )

    @classmethod
    def memory(cls, config: Any, spec: TaskSpec, model: Model) -> Memory:
        return Memory(engines=2, other_weights=model.weight_bytes()) if config.target_every else Memory()


class Exploration:
    """A lane's final ε goes by its number in the whole run, so a resume or another count of workers keeps it."""

    def __init__(self, config: QOptions, lanes: range, all_lanes: int) -> None:
        self._final = np.array([_final_epsilon(config, lane) for lane in lanes])
        self._first = config.initial_epsilon
        self._run_steps = config.epsilon_steps * all_lanes

    def epsilons(self, run_steps: int) -> np.ndarray:
        return self._final + (self._first - self._final) * max(0.0, 1 - run_steps / self._run_steps)


def _final_epsilon(config: QOptions, lane: int) -> float:
    if config.final_epsilon is not None:
        return config.final_epsilon
    return stream(config.seed, Stream.EXPLORATION, lane).choice(PAPER_EPSILONS, p=PAPER_CHANCES)


class TargetNetwork:
    """A worker's copy of the shared target network, as `engine`.

    The first worker to see that a refresh is due does it, and publishes its number last. Two that do so at once write
    nearly the same weights. If one is killed halfway, the next starts over.
    """

    def __init__(self, context: Context) -> None:
        self.engine = context.make_engine("target")
        self._shared = context.shared
        self._every = context.config.target_every
        self._before_launch = context.clock.first_step // self._every
        self._pulled = -1

    def follow(self, steps: int) -> None:
        """Bring the shared target, and this copy of it, up to the run's count of steps."""
        refreshes = self._shared.scratch["target_refreshes"]
        due = steps // self._every - self._before_launch
        published = int(refreshes)
        if due > published:
            copy_weights(source=self._shared.model, target=self._shared.networks["target"])
            fence()
            refreshes.fill_(due)
            published = due
        if published != self._pulled:
            fence()
            self.engine.pull()
            self._pulled = published
