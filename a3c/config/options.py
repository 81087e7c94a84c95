"""How a setting is declared. One declaration makes a flag, a line of `--help`, a TOML key and a keyword."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, dataclass_transform, get_args

from a3c.config.values import parser
from a3c.errors import BadInput, read_value
from a3c.wording import canonical, flag

PYTHON_ONLY = ("named", "code", "env_fn", "model_fn", "env_spec", "main")  # keywords of Config that are no flags
_RESERVED = ("config", "defaults", "format", "checksums", "help", *PYTHON_ONLY)


class Need(NamedTuple):
    """What a run must have for a setting to matter. One that is named and would be ignored is refused."""

    what: str  # completes "it needs ..."
    is_met: Callable[[Any], object]  # given the run's settings, or with `of_task` the task's spec
    of_task: bool = False


class Repeated(list[Any]):
    """The values of a flag that was given several times."""


@dataclass(frozen=True)
class Option:
    default: Any
    about: str = ""
    within: str = ""  # a number's interval, such as "[0, 1)"
    none: str = ""  # the word that stands for None, such as "auto", since TOML has no null
    free: bool = False  # whether a resumed run may change it
    needs: Sequence[Need] = ()
    yields_to: tuple[str, Any] | None = None  # another setting, and the default of this one where that is named
    repeatable: bool = False  # whether the values of its flag add up
    name: str = ""  # the class that declares it fills in these three
    kind: Any = None
    group: str = ""

    def parse(self, value: object) -> Any:
        return parser(self.kind, self.within, self.none)(value)

    def read(self, value: object) -> Any:
        if isinstance(value, Repeated):
            each = [self.read(item) for item in value]
            join = operator.or_ if isinstance(each[0], dict) else operator.add
            return functools.reduce(join, each) if self.repeatable else each[-1]
        return read_value(flag(self.name), value, self.parse)

    def plain(self, value: Any) -> Any:
        """Return a value in a form that TOML and JSON can hold, and that `read` takes back."""
        if value is None:
            return self.none
        return repr(value) if isinstance(value, dict) else list(value) if isinstance(value, tuple) else value


def option(default: Any, about: str, **details: Any) -> Any:
    """Declare a setting, as in `clip: float = option(0.2, "the help text", within="(0, 1]")`. See `Option`."""
    return Option(default, about, **details)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Declared:
    """A subclass is a frozen dataclass, each of whose fields is a setting."""

    declared: ClassVar[Mapping[str, Option]] = {}

    def __init_subclass__(cls, title: str = "the algorithm's options", hidden: Sequence[str] = ()) -> None:
        """`title` heads its settings in `--help`. The `hidden` fields are no settings."""
        declared = {name: each for base in cls.__bases__[::-1] for name, each in getattr(base, "declared", {}).items()}
        kinds = inspect.get_annotations(cls, eval_str=True)
        for name, value in vars(cls).items():
            if name in declared:
                raise TypeError(f"{name} is a setting already: give it another default in the trainer's `defaults`")
            if isinstance(value, Option) and name not in kinds:
                raise TypeError(f"the option {name} needs a type, as in `{name}: float = ...`")
        for name, kind in kinds.items():
            if name in hidden:
                continue
            if name not in vars(cls):
                raise TypeError(f"the option {name} needs a default")
            if name in (*_RESERVED, *dir(cls.__base__)) or name.startswith("no_") or name != canonical(name):
                raise TypeError(f"the option {name} needs another name: an unused one in lower case, without no_")
            given = vars(cls)[name] if isinstance(vars(cls)[name], Option) else Option(vars(cls)[name])
            none = given.none or ("none" if type(None) in get_args(kind) else "")
            declared[name] = replace(given, name=name, kind=kind, group=title, none=none)
            setattr(cls, name, field(default_factory=functools.partial(declared[name].read, given.default)))
            if not cls.__module__.startswith("a3c."):  # ours are tested, and checking them would slow every start
                declared[name].read(given.default)
        cls.declared = declared
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Return those of the values that it declares and that are valid, and a message for each that is not."""
        parsed, problems = {}, list[str]()
        for name in (name for name in values if name in cls.declared):
            try:
                parsed[name] = cls.declared[name].read(values[name])
            except BadInput as error:
                problems += error.problems
        return parsed, problems

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared}
