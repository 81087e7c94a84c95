"""`Config`: what a request resolves to once a recipe has filled it in."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.config import algorithms, defaults
from a3c.config.needs import TaskNeed
from a3c.config.request import Request
from a3c.config.settings import ENV_FN, FOLDER_SETTINGS, MODELS, SETTINGS, Settings, flag
from a3c.errors import BadInput
from a3c.user_code import Portable, import_named

if TYPE_CHECKING:
    from a3c.trainers import Trainer
    from envs import AtariProtocol, TaskSpec

_SHIPPED_TASKS = ("envs.control:Oscillator-v0", "envs.control:CartPoleCost-v0")  # whose code is not the user's


@dataclass(frozen=True, init=False, kw_only=True)
class Config(Settings):
    """The given settings over the recipe's, validated together. Values may be text, as in `steps="80M"`.

    Where the recipe depends on spaces that only the task can tell, it stays "auto" until a run starts, and the settings
    that were not given show stand-in values. A Config remembers which settings were given, so `dataclasses.replace`
    makes the Config that the changed call would have made. Two Configs are equal if they show the same values.
    """

    def __init__(self, **settings: Any) -> None:
        if "_request" not in settings:
            self._resolve(Request({}, {}), settings)
            return
        # `dataclasses.replace` passes its caller's changes, and then each other field in order, `_request` first.
        # Comparing values could not tell a change from a copy where the caller names the value that the recipe had.
        changes = dict(itertools.takewhile(lambda item: item[0] != "_request", settings.items()))
        original = settings["_request"]
        self._resolve(original, changes)
        new_recipe = self.request.named.get("recipe") != original.named.get("recipe")
        if new_recipe and defaults.overrides_any_recipe(original.named):
            raise BadInput("--recipe would be ignored: this Config names all that a recipe sets, as a saved run's does")

    @classmethod
    def restored(cls, settings: Mapping[str, Any]) -> "Config":
        """Make the Config of a checkpoint. A setting that it lacks takes the value that gives the older behaviour."""
        config = cls.__new__(cls)
        config._resolve(Request({}, {}, restored=True), settings)
        return config

    def _resolve(self, earlier: Request, keywords: Mapping[str, Any]) -> None:
        from envs import TaskError

        request, problems = earlier.updated(keywords)
        vars(self).update(request.resolve("auto"), _request=request)
        try:
            # A checkpoint has every value, and may not import the trainer that it names.
            family = None if request.restored else self.family
            recipe = defaults.ATARI_RECIPE if self.protocol else "auto"  # a game's name is enough to pick its recipe
            vars(self).update(request.resolve(recipe, family))
        except BadInput as error:
            raise BadInput(*problems, *error.problems) from None
        except TaskError as error:
            raise BadInput(*problems, str(error)) from None
        problems += self._conflicts()
        if problems:
            raise BadInput(*problems)

    def _conflicts(self) -> list[str]:
        problems: list[str] = []
        restored = self.request.restored
        awaits_checkpoint = bool(self.resume) and not restored
        # A config.toml names settings that its run does not use, so only a changed one shows a misunderstanding.
        if not (restored or awaits_checkpoint or self.recipe == "auto"):
            problems += filter(None, map(self.why_unused, self.changed))
        if self.ray and not awaits_checkpoint and (self.workers == 0 or "ray" not in self.trainer.settings):
            readers = " or ".join(algorithms.readers_of("ray"))
            problems.append(f"--ray needs --algorithm {readers}, and workers; for many runs at once, see a3c.sweep")
        if self.min_std > self.max_std:
            problems.append("--min-std is above --max-std")
        if self.resume and self.run_dir and Path(self.run_dir).resolve() != _folder_of(Path(self.resume).resolve()):
            problems.append("--resume continues a run in its own folder: leave out --run-dir")
        if self.resume_if_exists and not self.run_dir:
            problems.append("--resume-if-exists needs --run-dir, to know where to look")
        return problems

    def for_task(self, task: "TaskSpec") -> "Config":
        """Pick the recipe if it is still open, and refuse the settings that this task would ignore."""
        self.trainer.check_options(self)
        self.trainer.check_task(self, task)
        config = self
        if self.recipe == "auto":
            recipe = defaults.recipe_for(task)
            self._refuse_copied_stand_ins(recipe)
            config = Config(**self.given | {"recipe": recipe})
        problems = [
            f"{flag(name)} would be ignored: it needs {need.what}"
            for name in config.changed
            for need in SETTINGS[name].metadata["needs"]
            if isinstance(need, TaskNeed) and not need.is_met(task) and getattr(config, name) is not False
        ]
        if config.action_mask not in ("auto", "off") and not task.masked:
            problems.append("--action-mask would be ignored: it needs a task other than a plain Atari game")
        if problems:
            raise BadInput(*problems)
        return config

    def _refuse_copied_stand_ins(self, recipe: str) -> None:
        """`Config(**asdict(config))` names the stand-in values too, which would then train under `recipe`'s name."""
        if not defaults.overrides_any_recipe(self.request.named):
            return
        if len(self._differences_from("auto")) < len(self._differences_from(recipe)):
            raise BadInput(
                f"these settings were all copied from a Config whose recipe was still auto, so they are those of "
                f"{defaults.STAND_IN_RECIPE}, while this task's recipe is {recipe}: "
                "copy a Config with dataclasses.replace, or name the recipe that you mean"
            )

    @property
    def request(self) -> Request:
        """What was asked for."""
        return vars(self)["_request"]

    @property
    def code(self) -> Mapping[str, Portable]:
        """`env_fn` and `model_fn`, if they were given."""
        return self.request.code

    @property
    def given(self) -> dict[str, Any]:
        """The keywords that make this Config again: those that were named, as opposed to taken from the recipe."""
        return self.request.settings | self.request.code

    @property
    def changed(self) -> list[str]:
        """The named settings that differ from the recipe's."""
        return self._differences_from(self.recipe)

    def _differences_from(self, recipe: str) -> list[str]:
        usual = defaults.recipe_settings(recipe, self.family, self.recipe_version) | {"recipe": self.recipe}
        named = self.request.settings
        return [name for name in SETTINGS if name in named and getattr(self, name) != usual[name]]

    @property
    def named_game(self) -> "AtariProtocol | None":
        """The Atari game that `env` names, whatever is then done to it."""
        from envs import atari_protocol

        protocol = None if "env_spec" in self.code else atari_protocol(self.env)
        own = {name: getattr(self, name) for name in ("noop_max", "max_frames", "full_action_space")}
        return replace(protocol, **own) if protocol else None

    @property
    def protocol(self) -> "AtariProtocol | None":
        """The protocol of an Atari game that is named and no more. Any other task goes through Gymnasium."""
        protocol = self.named_game
        return None if self.wrappers or self.env_kwargs or self.atari_pipeline == "off" else protocol

    @property
    def has_own_model(self) -> bool:
        return self.model not in MODELS

    @property
    def leaves_own_model_bare(self) -> bool:
        """Before version 3, a user's model got no background, pixel scale or frozen biases, whatever was stored."""
        return self.has_own_model and self.recipe_version < 3

    @property
    def trainer(self) -> "type[Trainer]":
        """The algorithm's trainer. Asking for it loads torch."""
        if not self.has_own_trainer:
            return algorithms.trainer_for(self.algorithm)
        trainer = self.load(self.algorithm)
        if not isinstance(trainer, type) or not issubclass(trainer, import_named("a3c.trainers:Trainer")):
            raise BadInput(f"--algorithm {self.algorithm} must name a subclass of a3c.trainers.Trainer")
        return trainer

    @property
    def has_own_trainer(self) -> bool:
        return self.algorithm not in algorithms.TRAINERS

    @property
    def family(self) -> str:
        """The built-in algorithm whose defaults apply."""
        return algorithms.family_of(self.trainer) if self.has_own_trainer else self.algorithm

    def load(self, name: str) -> Any:
        """Return the object that a setting names as `module:attribute`."""
        carried = self.code["main"].load() if name.startswith("__main__:") and "main" in self.code else {}
        return carried[name] if name in carried else import_named(name)

    @property
    def is_q_method(self) -> bool:
        return "Q" in self.trainer.heads

    def code_settings(self) -> dict[str, str]:
        """Return the settings whose use runs the user's code, each with its value as it is typed."""
        from envs import atari_protocol

        typed = {}
        if self.env == ENV_FN or (":" in self.env and self.env not in _SHIPPED_TASKS and not atari_protocol(self.env)):
            typed["env"] = self.env
        for name in ("wrappers", "train_wrappers"):
            if getattr(self, name):
                typed[name] = ",".join(getattr(self, name))
        if self.has_own_trainer:
            typed["algorithm"] = self.algorithm
        if self.extra_loss:
            typed["extra_loss"] = self.extra_loss
        if self.has_own_model:
            typed["model"] = self.model
        return typed

    def saved(self) -> dict[str, Any]:
        """Return every setting that a run stores."""
        return {name: getattr(self, name) for name in SETTINGS if name not in FOLDER_SETTINGS}

    def why_unused(self, name: str) -> str:
        """Say why this run would ignore a setting, whatever its task; empty if it would not."""
        for need in SETTINGS[name].metadata["needs"]:
            if not isinstance(need, TaskNeed) and (what := need.unmet(name, self)):
                return f"{flag(name)} would be ignored: it needs {what}"
        return ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_request" in state:
            vars(self).update(state)
        else:  # pickled by release 0.1
            self._resolve(Request({}, state["code"]), {"recipe_version": 1} | state["_given"])


def _folder_of(path: Path) -> Path:
    return path.parent if path.is_file() else path
