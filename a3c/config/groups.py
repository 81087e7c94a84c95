"""How a setting is declared, and the groups in which `--help` shows the settings."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field
from typing import Any

from a3c.config.needs import AlgorithmNeed, Need, TaskNeed
from a3c.config.values import Parser, keywords, optional


@dataclass(frozen=True)
class Group:
    title: str

    def fixed(self, about: str, parse: Parser, **options: Any) -> Any:
        """Declare a setting that a resumed run cannot change. `_declare` lists the options."""
        return self._declare(about, parse, fixed=True, **options)

    def free(self, about: str, parse: Parser, **options: Any) -> Any:
        """Declare a setting that each launch of a run may choose anew. `_declare` lists the options."""
        return self._declare(about, parse, fixed=False, **options)

    def _declare(
        self,
        about: str,
        parse: Parser,
        *,
        fixed: bool,
        default: Any = MISSING,
        before: Any = MISSING,
        none: str = "",
        needs: Sequence[Need | AlgorithmNeed | TaskNeed] = (),
        repeatable: bool = False,
    ) -> Any:
        """Return the dataclass field of a setting, which makes it a flag, a TOML key and a keyword.

        about: the help text, as a full phrase.
        parse: reads a value as people type it; see values.py.
        default: the value wherever no recipe gives one. Without it, recipes/deepmind.toml must give one.
        before: the value that gives the behaviour from before this setting existed. Every new setting has one, even if
            it equals `default`, which may be retuned. defaults.py explains which stored runs take it.
        none: the word that stands for None, such as "auto", since TOML has no null.
        needs: what a run must have for this setting to matter; see needs.py.
        repeatable: whether the flag's values add up when it is given several times.
        """
        metadata = {
            "group": self.title,
            "help": about,
            "parse": optional(parse, none) if none else parse,
            "fixed": fixed,
            "before": before,
            "none": none,
            "needs": tuple(needs),
            "repeatable": repeatable,
        }
        return field(default=default, metadata=metadata, hash=parse is not keywords)


TASK = Group("the task and its recipe")
BUDGET = Group("when to stop")
FOLDER = Group("the run's folder")
WORKERS = Group("workers")
INPUTS = Group("observations and rewards")
ATARI = Group("Atari games")
MODEL = Group("the network")
LEARNING = Group("the algorithm")
ACTOR_CRITIC = Group("actor-critic methods")
Q_LEARNING = Group("Q methods and replay")
SOFT = Group("SAC and LAC")
CENTRAL_LEARNER = Group("a central learner and its actors")
OPTIMIZER = Group("the optimiser")
EVALUATION = Group("evaluation")
UPKEEP = Group("reports, checkpoints and restarts")
