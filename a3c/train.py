"""Train an agent with lock-free A3C. Flags override the --config file, which overrides the recipe."""

import contextlib
import sys
from collections.abc import Sequence

from a3c.cli import Arguments, run_command
from a3c.runtime.signals import StopRequest

_EPILOG = "Defaults, in brackets, are those for Atari. --no-NAME turns a switch off."


def main(words: Sequence[str] | None = None) -> int:
    stop = StopRequest()  # first, so that a signal during the slow imports also ends in a checkpoint
    return run_command(lambda: _train(words, stop))


def _train(words: Sequence[str] | None, stop: StopRequest) -> int:
    from a3c.flags import add_settings, given_settings
    from a3c.runtime.entry import train

    arguments = Arguments("train", __doc__, usage="%(prog)s [--env ID] [--workers N] [--SETTING X ...]", epilog=_EPILOG)
    add_settings(arguments)
    result = train(given_settings(*arguments.parse(words)), stop)
    with contextlib.suppress(OSError):
        print(result, flush=True)
    return 128 + stop.signal if stop.signal else 0


if __name__ == "__main__":
    sys.exit(main())
