"""Train an agent with lock-free A3C. Flags override the --config file, which overrides the recipe."""

import contextlib
import sys
from collections.abc import Sequence

from a3c.arguments import Arguments
from a3c.cli.command import run_command
from a3c.processes.signals import StopRequest

_USAGE = "%(prog)s [--env ID] [--workers N] [--SETTING X ...]"


def main(words: Sequence[str] | None = None) -> int:
    stop = StopRequest(insists=True)  # first, so that a signal during the slow imports also ends in a checkpoint

    def final_status(status: int) -> int:
        stop.acknowledge()
        return 128 + stop.signal if stop.signal and status not in (1, 2) else status

    return run_command(lambda: _train(words, stop), final_status)


def _train(words: Sequence[str] | None, stop: StopRequest) -> None:
    from a3c.cli.flags import parse_with_settings
    from a3c.entry import start_forkserver, train

    asked = parse_with_settings(Arguments("train", __doc__, usage=_USAGE), words)
    start_forkserver((asked.from_file | asked.flags).get("workers"))
    result = train(asked.config(), stop)
    with contextlib.suppress(OSError):
        print(result, flush=True)


if __name__ == "__main__":
    sys.exit(main())
