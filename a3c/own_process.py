"""Set up a process that is ours alone: a command's, or the one behind `a3c.run`."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput
from a3c.guard import force_single_thread
from a3c.own_envs import import_own_envs


@contextlib.contextmanager
def own_process() -> Iterator[None]:
    """Apply the guard, make `envs` ours, and turn that package's refusals into BadInput."""
    force_single_thread()
    if str(Path.cwd()) not in sys.path:  # for the user's modules, which `python -m` finds and a script would not
        sys.path.append(str(Path.cwd()))
    try:
        import_own_envs()
        yield
    except Exception as error:
        # By name, since importing `envs` is one of the things that can fail.
        if type(error).__name__ in ("TaskError", "StaleExtensionError"):
            raise BadInput(str(error)) from None
        raise
