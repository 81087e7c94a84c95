"""What a run must have for a setting to matter. A setting that would be ignored is refused, with what it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from a3c.config import algorithms

if TYPE_CHECKING:
    from a3c.config.resolved import Config
    from envs import TaskSpec


@dataclass(frozen=True)
class Need:
    """A condition on the other settings. `what` completes the sentence "it needs ..."."""

    what: str
    is_met: Callable[["Config"], object]

    def unmet(self, setting: str, config: "Config") -> str:
        return "" if self.is_met(config) else self.what


class AlgorithmNeed:
    """Marks a setting that only some algorithms read. The algorithms are consulted about no other setting."""

    def unmet(self, setting: str, config: "Config") -> str:
        if setting in config.trainer.settings:
            return ""
        return f"--algorithm {' or '.join(algorithms.readers_of(setting))}"


@dataclass(frozen=True)
class TaskNeed:
    """A condition on the task, which can be checked only once the task has been made."""

    what: str
    is_met: Callable[["TaskSpec"], object]


ITS_ALGORITHM = AlgorithmNeed()
BUILT_IN_MODEL = Need("a built-in model", lambda config: not config.has_own_model)
PREPARED_MODEL = Need("a built-in model, or --recipe-version 3", lambda config: not config.leaves_own_model_bare)
NAMED_GAME = Need("an Atari game that --env names", lambda config: config.named_game)
OWN_TRAINER = Need("--algorithm module:Trainer", lambda config: config.has_own_trainer)
ENTROPY_SCHEDULE = Need("--final-entropy-weight", lambda config: config.final_entropy_weight is not None)
NORMALISED_REWARDS = Need("--normalize-rewards", lambda config: config.normalize_rewards)
RMSPROP = Need("--optimizer rmsprop", lambda config: config.optimizer == "rmsprop")
MOMENTUM = Need("--rmsprop-momentum above 0", lambda config: config.rmsprop_momentum > 0)
ADAM = Need("--optimizer adam", lambda config: config.optimizer == "adam")

ATARI_GAME = TaskNeed("an Atari game", lambda task: task.atari)
NO_ATARI_PIPELINE = TaskNeed("a task without the Atari pipeline, which has its own", lambda task: task.stack == 1)
IMAGES = TaskNeed("observations that are images", lambda task: task.is_image)
BYTE_IMAGES = TaskNeed("observations that are images of bytes", lambda task: task.dtype == "uint8")
NO_BYTE_IMAGES = TaskNeed("observations other than images of bytes", lambda task: task.dtype != "uint8")
CONTINUOUS_ACTIONS = TaskNeed("continuous actions", lambda task: task.controls)
