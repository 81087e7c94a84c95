"""The two ways in which a command fails with a message instead of a traceback."""

import importlib.util
from collections.abc import Callable
from typing import Any

Parser = Callable[[Any], Any]  # it raises ValueError saying what fits, or Ambiguous


class BadInput(ValueError):
    """What was asked for cannot be done, and nothing was started. Exit status 2."""

    @property
    def problems(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return f"{len(self.problems)} problems:" + "".join(f"\n  - {problem}" for problem in self.problems)


class RunFailed(RuntimeError):
    """A run could not go on. Exit status 1."""


class Ambiguous(Exception):
    """A value has two readings. The message goes on from "could mean", names both, and says how to write each."""


def read_value(flag: str, value: object, parse: Parser) -> Any:
    """Parse the value of a flag, or raise BadInput with a message that names both."""
    try:
        return parse(value)
    except ValueError as expected:
        found = "but it has no value" if value is True else f"not {value!r:.80}"
        raise BadInput(f"{flag} must be {expected}, {found}") from None
    except Ambiguous as readings:
        raise BadInput(f"{flag} {value!s:.80} could mean {readings}") from None


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise BadInput(
            f"this needs {missing[0]}: in the checkout, run ./install.sh {extra} or pip install '.[{extra}]'"
        )
