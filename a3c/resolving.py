"""From what the user asked for to the record that a run goes by.

A setting's value is the first of these: the one that was named; one that an earlier run or sweep stored for the same
recipe and algorithm; the trainer's default for the recipe. It imports the trainers, and with them torch, on first use.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from a3c.config import ENV_FN, MODEL_FN, Settings, TaskSettings
from a3c.config.recipes import ATARI_RECIPE, PICKED_BY_TASKS, defaults_key, recipe_for
from a3c.config.settings import FOLDER_SETTINGS, MACHINE_SETTINGS
from a3c.config.values import Keywords, parser
from a3c.errors import BadInput, read_value
from a3c.store.config_file import split_settings
from a3c.store.upgrade import REMOVED_SETTINGS
from a3c.user_code import Portable
from a3c.wording import canonical, flag, nearest

if TYPE_CHECKING:
    from a3c.store.checkpoint import Checkpoint
    from a3c.trainers import Trainer
    from envs import TaskSpec

# Each kind of code, and the setting whose place it takes. `env_spec` is an id's registration in `a3c.run`'s caller,
# and `main` holds the objects that settings name in that caller's `__main__`.
_CODE = {"env_fn": "env", "model_fn": "model", "env_spec": "env", "main": ""}
_MARKERS = {"env_fn": ENV_FN, "model_fn": MODEL_FN}


@dataclass(frozen=True, init=False)
class Config:
    """The settings that you name, checked together. Values may be text, as in `steps="80M"`.

    Any setting can be read as an attribute, unless its value waits for the task's spaces to pick a recipe.
    `dataclasses.replace` makes the Config that the changed call would have made.
    """

    named: dict[str, Any]
    code: dict[str, Portable]  # the user's functions, which are no settings since a run cannot save them
    defaults: dict[str, dict[str, Any]]  # what an earlier run or sweep stored, under "RECIPE for ALGORITHM"

    def __init__(self, *, named: Any = (), code: Any = (), defaults: Any = "", **settings: Any) -> None:
        functions = {name: settings.pop(name) for name in _CODE if name in settings}
        changes, stored = split_settings({canonical(key): value for key, value in settings.items()})
        named = dict(named)
        changed = {name for name, value in changes.items() if value != named.get(name)}
        kept = {name: each for name, each in dict(code).items() if _CODE[name] not in changed}  # `env` ends `env_fn`
        code = {name: _portable(name, each) for name, each in (kept | functions).items() if each is not None}
        named |= changes | {_CODE[name]: marker for name, marker in _MARKERS.items() if name in code}
        defaults = read_value("--defaults", defaults, parser(Keywords)) | stored
        named, problems = read_settings(named, code, may_resume=True)
        vars(self).update(named=named, code=code, defaults=defaults)
        if problems := problems + self._foreseen_problems():
            raise BadInput(*dict.fromkeys(problems))

    @classmethod
    def of(cls, record: Settings) -> "Config":
        """Return the Config that makes this record again."""
        named = {name: value for name, value in record.stored().items() if name in (*record.named, "recipe")}
        others = {name: value for name, value in record.stored().items() if name not in (*named, *MACHINE_SETTINGS)}
        return cls(named=named, code=record.code, defaults={defaults_key(record.recipe, record.algorithm): others})

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("named", ()):
            return self.named[name]
        if name.startswith("_") or name not in self.trainer().Options.declared:
            raise AttributeError(f"there is no setting {name!r}")
        if self.named.get("resume") and name not in FOLDER_SETTINGS:
            raise AttributeError(f"{name} is that of the run in {self.named['resume']}: see a3c.load(...).config")
        first, *others = (self._values(recipe)[name] for recipe in self.possible_recipes())
        if all(other == first for other in others):
            return first
        if name == "recipe":
            return "auto"
        raise AttributeError(f"{name} waits for the task to pick a recipe: name one, or see the run's config.toml")

    def __hash__(self) -> int:
        return hash(frozenset(self.named))

    def trainer(self) -> Any:
        return _trainer(self.named, self.code)

    def possible_recipes(self) -> tuple[str, ...]:
        """Return the recipe, or all that the task's spaces may still pick."""
        if self.named.get("recipe", "auto") != "auto":
            return (self.named["recipe"],)
        return (ATARI_RECIPE,) if self._record(ATARI_RECIPE).protocol else PICKED_BY_TASKS

    def first_guess(self) -> Settings:
        """Return a record that is good for trying the task: that of the likeliest recipe."""
        recipes, algorithm = self.possible_recipes(), self.named.get("algorithm", "a3c")
        return self._record(max(recipes, key=lambda recipe: defaults_key(recipe, algorithm) in self.defaults))

    def record_for(self, task: "TaskSpec") -> Settings:
        """Return the record of a new run on this task."""
        if problems := read_settings(self.named, self.code)[1]:
            raise BadInput(*problems)
        recipes = self.possible_recipes()
        return self._record(recipes[0] if len(recipes) == 1 else recipe_for(task))

    def restore(self, saved: "Checkpoint") -> Settings:
        """Return a stored run's record, with these settings as changes to it. The file's own code is never imported."""
        saved.require_code(self.named)
        stored = {n: v for n, v in saved.settings.items() if n in saved.named or n not in MACHINE_SETTINGS}
        asked = {name: value for name, value in self.named.items() if (name, value) != ("recipe", "auto")}
        changes, problems = read_settings({"algorithm": stored["algorithm"]} | asked, self.code)
        trainer = _trainer(changes, self.code)
        values, unreadable = trainer.Options.read(stored)
        record = _record_of(trainer, values | changes, self.code, named={*saved.named, *asked})
        problems += [why for name, why in record.unused().items() if name in asked and asked[name] != values.get(name)]
        if problems := [*problems, *unreadable, *record.conflicts()]:
            raise BadInput(*problems)
        return record

    def defaults_under(self, recipe: str) -> dict[str, Any]:
        from a3c.trainers.registry import defaults_of

        trainer, algorithm = self.trainer(), self.named.get("algorithm", "a3c")
        stored, problems = trainer.Options.read(self.defaults.get(defaults_key(recipe, algorithm), {}))
        if problems:
            raise BadInput(*problems)
        return {**defaults_of(trainer, recipe), **stored, "algorithm": algorithm}

    def _values(self, recipe: str) -> dict[str, Any]:
        values = self.defaults_under(recipe)
        for name, option in self.trainer().Options.declared.items():
            if option.yields_to and option.yields_to[0] in self.named:
                values[name] = option.yields_to[1]
        return values | {name: value for name, value in self.named.items() if name in values} | {"recipe": recipe}

    def _record(self, recipe: str) -> Settings:
        return _record_of(self.trainer(), self._values(recipe), self.code, named=set(self.named))

    def _foreseen_problems(self) -> list[str]:
        """Return what is wrong whichever recipe the task picks. Of a run that may go on, only its checkpoint tells."""
        from envs import TaskError

        try:
            records = [self._record(recipe) for recipe in self.possible_recipes()]
            if self.named.get("resume") or self.named.get("resume_if_exists"):
                return Settings.conflicts(records[0])
            first, *others = ([*record.unused().values(), *record.conflicts()] for record in records)
        except BadInput as error:
            return list(error.problems)
        except TaskError as error:
            return [str(error)]
        return [problem for problem in first if all(problem in other for other in others)]


def read_settings(
    asked: Mapping[str, Any], code: Mapping[str, Portable], *, may_resume: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """Return the values that are valid for the algorithm among them, and a message for each of the others."""
    from a3c.trainers.registry import TRAINERS, algorithm_name

    try:
        if "algorithm" in asked:
            asked = {**asked, "algorithm": algorithm_name(Settings.declared["algorithm"].read(asked["algorithm"]))}
        options = _trainer(asked, code).Options
    except BadInput as error:
        parsed, problems = Settings.read({name: value for name, value in asked.items() if name != "algorithm"})
        return parsed, [*error.problems, *problems]
    parsed, problems = options.read(asked)
    awaits_algorithm = (
        may_resume and "algorithm" not in asked and (asked.get("resume") or asked.get("resume_if_exists"))
    )
    for name in (name for name in asked if name not in options.declared):
        readers = [algorithm for algorithm, trainer in TRAINERS.items() if name in trainer.Options.declared]
        if readers and awaits_algorithm:  # a user's trainer is always named again
            parsed[name] = asked[name]
        elif readers:
            problems.append(f"{flag(name)} would be ignored: it needs --algorithm {' or '.join(readers)}")
        else:
            unknown = f"there is no setting {flag(name[:80])}; the nearest is {flag(nearest(name, options.declared))}"
            problems.append(REMOVED_SETTINGS.get(name, unknown))
    return parsed, problems


def check_record(record: Settings, task: "TaskSpec") -> None:
    """Raise BadInput for all that does not suit the task."""
    record.trainer.check_task(record, task)
    problems = [*record.unused(task).values(), *record.conflicts()]
    if record.action_mask not in ("auto", "off") and not task.masked:
        problems.append("--action-mask would be ignored: it needs a task other than a plain Atari game")
    if problems:
        raise BadInput(*problems)


def task_settings_of(record: Settings) -> TaskSettings:
    values = {name: getattr(record, name) for name in TaskSettings.declared}
    return TaskSettings(code=record.code, grids=record.grids, **values)


def _trainer(named: Mapping[str, Any], code: Mapping[str, Portable]) -> "type[Trainer]":
    from a3c.trainers.registry import trainer_for

    return trainer_for(named.get("algorithm", "a3c"), code)


def _record_of(trainer: Any, values: Mapping[str, Any], code: Mapping[str, Portable], named: set[str]) -> Settings:
    named -= {name for name in FOLDER_SETTINGS if name in values and not values[name]}
    named -= {name for name in MACHINE_SETTINGS if values.get(name) in (None, "auto")}
    return trainer.Options(
        **values, trainer=trainer, code=code, grids=values["model"] == "small", named=frozenset(named)
    )


def _portable(name: str, value: object) -> Portable:
    if isinstance(value, Portable):
        return value
    if name in _MARKERS and not callable(value):
        raise BadInput(f"{name} must be a function or a class that makes one, not a {type(value).__name__}")
    return Portable(name, value)
