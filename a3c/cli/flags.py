"""Settings on the command line. Which ones there are depends on the algorithm, so `Config` checks their names."""

import argparse
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from a3c.arguments import Arguments, respelt
from a3c.cli.help import show_help
from a3c.config.options import PYTHON_ONLY, Repeated
from a3c.config.values import PathName, parser
from a3c.errors import BadInput
from a3c.resolving import Config
from a3c.store.config_file import read_table, split_settings
from a3c.wording import canonical, flag
from envs.atari.names import is_unknown, unknown_id_message
from envs.task import TaskError


class Asked(NamedTuple):
    options: argparse.Namespace  # the command's own
    from_file: dict[str, Any]  # those that `--config` names, and the `defaults` of the run that wrote it
    flags: dict[str, Any]
    problems: list[str]

    def config(self, **beneath: Any) -> Config:
        """Return the flags over the file, or raise one BadInput for everything that is wrong."""
        settings, problems = beneath | self.from_file | self.flags, self.problems
        try:
            config = Config(**settings)
        except BadInput as error:
            problems = [*problems, *map(self._with_origin, error.problems)]
        if not problems:
            return config
        with contextlib.suppress(TaskError):  # the launch would report an unknown task, but it will not get that far
            if isinstance(env := settings.get("env"), str) and is_unknown(env):
                problems.append(unknown_id_message(env))
        raise BadInput(*problems)

    def _with_origin(self, problem: str) -> str:
        is_the_files = any(problem.startswith(f"{flag(name)} ") for name in self.from_file.keys() - self.flags.keys())
        return f"{problem} (it is set in {self.options.config})" if is_the_files else problem


def parse_with_settings(arguments: Arguments, words: Sequence[str] | None, beneath: Mapping[str, Any] = {}) -> Asked:
    """Take each flag that the command has not added for a setting. `beneath` holds the command's own defaults."""
    arguments.add_value("--config", parser(PathName), "a TOML file of settings, such as a run's", metavar="FILE")
    words = respelt(words)
    settings = Arguments("", "", add_help=False, argument_default=argparse.SUPPRESS)
    for name in {word.partition("=")[0] for word in words if word.startswith("--")} - {*arguments.flags, "--"}:
        if name.startswith("--no-"):
            settings.add_argument(name, dest=canonical(name[5:]), action="append_const", const=False)
        else:
            settings.add_argument(name, dest=canonical(name), action="append", nargs="?", const=True)
    found, rest = settings.parse_known_args(words)
    flags = {name: Repeated(values) if len(values) > 1 else values[0] for name, values in vars(found).items()}

    options, strays = arguments.parse_known_args([word for word in rest if word not in ("-h", "--help")])
    problems = [f"{word!r:.80} belongs to no flag; see --help" for word in strays]
    from_file: dict[str, Any] = {}
    try:
        if options.config:
            named, defaults = split_settings(read_table(options.config))
            if defaults and "algorithm" in flags:
                named = _without_other_options(named, flags["algorithm"])
            from_file = named | ({"defaults": defaults} if defaults else {})
    except BadInput as error:
        problems += error.problems
    for settings_of in (from_file, flags):
        problems += [f"there is no setting {flag(name)}" for name in PYTHON_ONLY if settings_of.pop(name, None)]
    if "-h" in rest or "--help" in rest:
        show_help(arguments, {**beneath, **from_file}, flags)
    return Asked(options, from_file, flags, problems)


def _without_other_options(named: dict[str, Any], algorithm: object) -> dict[str, Any]:
    """What a run chose for its own algorithm stays behind when its config.toml is used with another."""
    with contextlib.suppress(BadInput):  # the Config will name it along with the rest
        old, new = (Config(algorithm=each).trainer().Options for each in (named.get("algorithm", "a3c"), algorithm))
        return {name: value for name, value in named.items() if name in new.declared or name not in old.declared}
    return named
