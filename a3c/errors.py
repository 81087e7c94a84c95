"""The two ways in which a command fails with a message instead of a traceback."""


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
