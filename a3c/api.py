"""Train and load agents from Python."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from a3c.config.literals import split_call
from a3c.envs_clash import path_without_other_envs
from a3c.errors import RunFailed
from a3c.guard import cpus_before_binding
from a3c.resolving import Config
from a3c.supervisor.result import Result
from a3c.tasks.registration import registration_of
from a3c.user_code import import_named

if TYPE_CHECKING:
    from a3c.evaluation.agent import Agent

Hook = Callable[[dict[str, Any]], object]


def run(
    config: Config,
    *,
    env_fn: Callable[..., Any] | None = None,
    model_fn: Callable[..., Any] | None = None,
    quiet: bool = False,
    on_report: Hook | None = None,
) -> Result:
    """Train, and return when the run has ended. Raise BadInput or RunFailed where the command exits with 2 or 1.

    `env_fn(**env_kwargs)` makes the environment, and `model_fn(input_shape, policy_size)` the network.
    `on_report(row)` is called here with each row of progress.jsonl. If it returns False or raises, the run stops with
    a checkpoint; its exception then comes out of this call.

    The run has an interpreter of its own, so the caller needs no `__main__` guard, and keeps its threads and its
    signal handlers. KeyboardInterrupt, or the caller's death, stops the run with a checkpoint.
    """
    if not isinstance(config, Config):
        raise TypeError(f"a3c.run takes an a3c.Config(...), not a {type(config).__name__}")
    if on_report is not None and not callable(on_report):
        raise TypeError(f"on_report must be a function, not a {type(on_report).__name__}")
    code: dict[str, Any] = {"env_fn": env_fn, "model_fn": model_fn, "main": _objects_of_main(config) or None}
    if "env" in config.named and not env_fn and "env_fn" not in config.code:
        code["env_spec"] = registration_of(config.env)
    config = replace(config, **{name: value for name, value in code.items() if value is not None})

    failure = None
    with _supervisor(quiet) as connection:
        connection.send((sys.path, cpus_before_binding(), on_report is not None))
        connection.send(config)  # apart, since reading it takes that path
        while isinstance(outcome := connection.recv(), dict):
            try:
                verdict = on_report(outcome) if on_report else None
            except Exception as error:
                failure, verdict = error, False
            if isinstance(verdict, bool | np.bool_) and not verdict:
                on_report = None
                with contextlib.suppress(ConnectionError):  # that was the last row, and the outcome waits to be read
                    connection.send("stop")
    if isinstance(outcome, Exception):
        raise outcome from failure
    if failure:
        failure.add_note(f"It came from on_report, so the run was stopped, with a checkpoint in {outcome.run_dir}.")
        raise failure
    return outcome


def load(agent: str | Path, **changes: Any) -> "Agent":
    """Open a run folder (its best.pt, unless that is outdated), a checkpoint file, or a shipped agent by name.

    A checkpoint never runs code, so pass `env`, `wrappers`, `model`, `algorithm`, `env_fn` or `model_fn` again if it
    was yours.
    """
    from a3c.evaluation.agent import Agent

    return Agent(agent, **changes)


def _objects_of_main(config: Config) -> dict[str, Any]:
    """Return what the settings name in `__main__`, which is another module in every other process."""
    calls = [call for name in ("wrappers", "train_wrappers") for call in config.named.get(name, ())]
    calls += [config.named.get(name) or "" for name in ("model", "algorithm", "extra_loss")]
    names = [split_call(call)[0] for call in calls if call.startswith("__main__:")]
    return {name: import_named(name) for name in names}


@contextlib.contextmanager
def _supervisor(quiet: bool) -> Iterator[Connection]:
    """Start the run's interpreter, which `entry.serve` speaks for. It stops if its standard input closes."""
    ours, theirs = Pipe()
    start = f"import sys; sys.path[:] = {path_without_other_envs()!r}; "
    start += f"from a3c.entry import serve; serve({theirs.fileno()})"
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", start],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            pass_fds=[theirs.fileno()],
        )
    with process:
        try:
            with ours:  # closed first, or the run could wait for ever to send a row
                yield ours
        except (EOFError, OSError):
            status = process.wait()
            raise RunFailed(f"the run's supervisor ended with status {status}; see its standard error") from None
        except BaseException:
            process.send_signal(signal.SIGINT)
            raise
        finally:
            process.wait()
