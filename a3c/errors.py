"""The two ways in which a command fails with a message instead of a traceback."""


class BadInput(ValueError):
    """What was asked for cannot be done, and nothing was started. Exit status 2."""

    def __init__(self, *problems: str) -> None:
        listed = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(problems[0] if len(problems) == 1 else f"{len(problems)} problems:{listed}")


class RunFailed(RuntimeError):
    """A run could not go on. Exit status 1."""
