"""Read a command line as people type it."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from a3c.errors import BadInput, Parser, read_value
from a3c.wording import canonical, flag, nearest


class Arguments(argparse.ArgumentParser):
    """Takes flags with underscores or capitals and values such as -1e3, and suggests the nearest flag."""

    def __init__(self, command: str, description: str | None, **options: Any) -> None:
        super().__init__(f"a3c {command}", description=description, allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def add_value(self, name: str, parse: Parser, about: str, default: object = None, **options: Any) -> None:
        """Add a flag whose value `parse` reads. `--help` shows it in the `group`, if there is one."""

        def convert(word: str) -> Any:
            try:
                return read_value(name, word, parse)
            except BadInput as error:
                raise argparse.ArgumentTypeError(str(error)) from None

        options.pop("group", self).add_argument(name, type=convert, default=default, help=about, **options)

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def parse(self, words: Sequence[str] | None) -> argparse.Namespace:
        """Return the arguments, or raise one BadInput for all the words that were not understood."""
        known, rest = self.parse_known_args(respelt(words))
        problems = []
        for before, word in zip(["", *rest], rest, strict=False):
            if word.startswith("--"):
                name = word.partition("=")[0][:80]
                problems.append(f"there is no flag {name}; the nearest is {nearest(name, self.flags)}")
            elif not before.startswith("--"):
                problems.append(f"{word!r:.80} belongs to no flag; see --help")
        if problems:
            raise BadInput(*problems)
        return known

    def error(self, message: str) -> NoReturn:
        raise BadInput(re.sub(r"^argument \S+: (?=--)", "", message))


def respelt(words: Sequence[str] | None) -> list[str]:
    words = sys.argv[1:] if words is None else words
    return [re.sub(r"^--\w[\w-]*", lambda name: flag(canonical(name[0])), word) for word in words]
