"""The user's own functions and classes: find them by name, carry them between processes, and report their failures."""

import contextlib
import functools
import importlib
import pickle
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from a3c.envs_clash import hidden_envs
from a3c.errors import BadInput

_OUR_TASKS = ("envs.probes", "envs.control", "envs.operations", "envs.disturbances")  # a command line may name these


class Portable:
    """An object that other processes can rebuild, even a lambda or a notebook's class.

    It is unpickled on first use, so a process can apply the guard before the object's imports run.
    """

    def __init__(self, name: str, original: object) -> None:
        import cloudpickle

        self._name = name
        self.description = repr(original)
        try:
            self._pickled = cloudpickle.dumps(original)
        except Exception as error:
            raise BadInput(
                f"{name} cannot be sent to the workers ({error}): make such things inside it, not before it"
            ) from None

    @property
    def digest(self) -> int:
        return hash(self._pickled)

    def load(self) -> Any:
        with blame(f"loading {self._name}"):
            return _unpickle(self._pickled)


_unpickle = functools.cache(pickle.loads)


def import_named(name: str) -> Any:
    """Return what `module:attribute` names."""
    module, _, attribute = name.partition(":")
    refuse_hidden(module)
    with blame(f"importing {name}"):
        return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))


def load_named(name: str, code: Mapping[str, Portable]) -> Any:
    """As `import_named`, but `code["main"]` holds what `a3c.run`'s caller has in its `__main__`."""
    carried = code["main"].load() if name.startswith("__main__:") and "main" in code else {}
    return carried[name] if name in carried else import_named(name)


def refuse_hidden(module: str) -> None:
    if module.partition(".")[0] == "envs" and module not in _OUR_TASKS and (theirs := hidden_envs()):
        raise BadInput(f"{theirs} is hidden by hogwild-a3c's own package `envs`: rename it")


@contextlib.contextmanager
def blame(doing: str) -> Iterator[None]:
    """Turn an exception in the user's code into one message, with the line of theirs that it came from."""
    try:
        yield
    except Exception as error:
        if clash := re.search(r"'(envs[.\w]*)'", str(error)):  # their module has imported their `envs`, and got ours
            refuse_hidden(clash[1])
        if isinstance(error, BadInput) or type(error).__name__ == "TaskError":
            raise
        ours = (str(Path(__file__).parent.with_name(package)) + "/" for package in ("a3c", "envs"))
        not_theirs = (*ours, "<frozen")
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith(not_theirs) and "/lib/python" not in f.filename]
        where = f" (in {theirs[-1].name}, {theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        raise BadInput(f"{doing} raised {type(error).__name__}: {error}{where}") from error
