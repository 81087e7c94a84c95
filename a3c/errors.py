"""The two ways in which a command fails with a message instead of a traceback."""

import importlib.util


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


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise BadInput(
            f"this needs {missing[0]}: in the checkout, run ./install.sh {extra} or pip install '.[{extra}]'"
        )
