"""What every command does first and last. It imports nothing heavy, so that the guard goes before torch."""

import argparse
import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from a3c.errors import BadInput, RunFailed
from a3c.own_process import own_process
from a3c.values import Parser, nearest

REPEATABLE = ("env_kwargs", "wrappers")  # flags that add up when they are given several times


def run_command(body: Callable[[], int | None]) -> int:
    """Run a command's body, and turn the way it ends into a message and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with own_process():
            return body() or 0
    except (BadInput, RunFailed) as error:
        with contextlib.suppress(OSError):
            print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def check_output(file: str, suffixes: Collection[str]) -> Path:
    """Refuse a file that could not be written, before the work that would fill it."""
    path = Path(file)
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"cannot tell the format of {file}: end its name with {' or '.join(suffixes)}")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {file}: it is a folder, or its folder is missing or read-only")
    return path


class Arguments(argparse.ArgumentParser):
    """Takes flags with underscores or capitals and values such as -1e3, and suggests the nearest flag."""

    def __init__(self, command: str, description: str | None, **options: Any) -> None:
        super().__init__(f"a3c {command}", description=description, allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def add_value(self, name: str, parse: Parser, about: str, default: object = None, **options: Any) -> None:
        def convert(word: str) -> Any:
            try:
                return parse(word)
            except ValueError as expected:
                raise argparse.ArgumentTypeError(f"{name} must be {expected}, not {word!r:.80}") from None

        self.add_argument(name, type=convert, default=default, help=about, **options)

    def parse(self, words: Sequence[str] | None) -> tuple[argparse.Namespace, list[str]]:
        """Return what was understood, and a message for each word that was not."""
        words = sys.argv[1:] if words is None else words
        tidy = [re.sub(r"^--[\w-]+", lambda flag: flag[0].lower().replace("_", "-"), word) for word in words]
        known, rest = self.parse_known_args(tidy)
        problems = []
        for before, word in zip(["", *rest], rest, strict=False):
            if word.startswith("--"):
                flag = word.partition("=")[0][:80]
                problems.append(f"there is no flag {flag}; the nearest is {nearest(flag, self._option_string_actions)}")
            elif not before.startswith("--"):
                problems.append(f"{word!r:.80} belongs to no flag; see --help")
        return known, problems

    def parse_strictly(self, words: Sequence[str] | None) -> argparse.Namespace:
        known, problems = self.parse(words)
        if problems:
            raise BadInput(*problems)
        return known

    def error(self, message: str) -> NoReturn:
        raise BadInput(re.sub(r"^argument \S+: (?=--)", "", message))
