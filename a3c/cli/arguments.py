"""Read a command line as people type it."""

import argparse
import contextlib
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from a3c.config import values
from a3c.errors import BadInput

_HELP = ("-h", "--help")
_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf)")


class Arguments(argparse.ArgumentParser):
    """Takes flags with underscores or capitals and values such as -1e3, and suggests the nearest flag.

    `before_help`, if it is set, is called with the other arguments before `--help` prints, and may rewrite its texts.
    """

    def __init__(self, command: str, description: str | None, **options: Any) -> None:
        self.before_help: Callable[[argparse.Namespace], None] | None = None
        self._flags: dict[str, argparse.Action] = {}
        self._sections: dict[str, Any] = {}
        super().__init__(f"a3c {command}", description=description, allow_abbrev=False, **options)

    def add_argument(self, *names: str, group: str = "", **options: Any) -> argparse.Action:
        """Add an argument as argparse does. `--help` shows it under the title `group`."""
        if group and group not in self._sections:
            self._sections[group] = self.add_argument_group(group)
        add = self._sections[group].add_argument if group else super().add_argument
        action = add(*names, **options)
        self._flags |= dict.fromkeys(action.option_strings, action)
        return action

    def add_value(self, name: str, parse: values.Parser, about: str, default: object = None, **options: Any) -> None:
        """Add a flag whose value one of the parsers in a3c.config.values reads."""

        def convert(word: str) -> Any:
            try:
                return values.read(name, word, parse)
            except BadInput as error:
                raise argparse.ArgumentTypeError(str(error)) from None

        self.add_argument(name, type=convert, default=default, help=about, **options)

    def parse(self, words: Sequence[str] | None) -> tuple[argparse.Namespace, list[str]]:
        """Return what was understood, and a message for each word that was not."""
        tidy = self._tidied(sys.argv[1:] if words is None else words)
        if self.before_help and any(word in _HELP for word in tidy):
            with contextlib.suppress(BadInput):  # a bad line is the very time to ask for help
                self.before_help(self.parse_known_args([word for word in tidy if word not in _HELP])[0])
            self.print_help()
            self.exit()
        known, rest = self.parse_known_args(tidy)
        problems = []
        for before, word in zip(["", *rest], rest, strict=False):
            if word.startswith("--"):
                flag = word.partition("=")[0][:80]
                problems.append(f"there is no flag {flag}; the nearest is {values.nearest(flag, self._flags)}")
            elif not before.startswith("--"):
                problems.append(f"{word!r:.80} belongs to no flag; see --help")
        return known, problems

    def parse_strictly(self, words: Sequence[str] | None) -> argparse.Namespace:
        """Return the arguments, or raise one BadInput for every word that was not understood."""
        known, problems = self.parse(words)
        if problems:
            raise BadInput(*problems)
        return known

    def error(self, message: str) -> NoReturn:
        raise BadInput(re.sub(r"^argument \S+: (?=--)", "", message))

    def _tidied(self, words: Sequence[str]) -> list[str]:
        """Spell each flag as it was added, and attach to it a value such as -1e3, which argparse takes for a flag."""
        tidy: list[str] = []
        for word in words:
            last_flag = self._flags.get(tidy[-1]) if tidy else None
            if last_flag and last_flag.nargs != 0 and _NEGATIVE_NUMBER.match(word):
                tidy[-1] += f"={word}"
            else:
                tidy.append(re.sub(r"^--[\w-]+", lambda flag: flag[0].lower().replace("_", "-"), word))
        return tidy
