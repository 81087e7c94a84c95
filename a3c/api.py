"""Train and load agents from Python."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from a3c.config import Config
from a3c.config.values import split_call
from a3c.envs_clash import path_without_other_envs
from a3c.errors import RunFailed
from a3c.guard import cpus_before_binding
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
    if not env_fn and "env_fn" not in config.code:
        code["env_spec"] = registration_of(config.env)
    given = Config(**config.given | {name: value for name, value in code.items() if value is not None}).given
    request: dict[str, Any] = {"path": sys.path, "given": pickle.dumps(given), "cpus": cpus_before_binding()}
    request["reports"] = on_report is not None

    failure = None
    with _server(request, quiet) as (answers, enough):
        for answer in answers:
            if isinstance(answer, dict) and on_report:
                try:
                    verdict = on_report(answer)
                except Exception as error:
                    failure, verdict = error, False
                if isinstance(verdict, bool | np.bool_) and not verdict:
                    on_report = None
                    enough.close()
            elif not isinstance(answer, dict):
                outcome = answer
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
    calls = [*config.wrappers, *config.train_wrappers, config.model, config.algorithm, config.extra_loss or ""]
    names = [split_call(call).name for call in calls if call.startswith("__main__:")]
    return {name: import_named(name) for name in names}


@contextlib.contextmanager
def _server(request: dict[str, Any], quiet: bool) -> Iterator[tuple[Iterator[Any], IO[bytes]]]:
    """Start the run's interpreter. Yield its rows and then its outcome, and a pipe whose closing asks it to stop."""
    answers, answer_end = os.pipe()
    enough_end, enough = os.pipe()
    start = f"import sys; sys.path[:] = {path_without_other_envs()!r}; "
    start += f"from a3c.entry import serve; serve({answer_end}, {enough_end})"
    with (
        os.fdopen(answers, "rb") as stream,
        os.fdopen(enough, "wb") as enough_pipe,
        subprocess.Popen(
            [sys.executable, "-c", start],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            pass_fds=[answer_end, enough_end],
        ) as server,
    ):
        os.close(answer_end)
        os.close(enough_end)
        assert server.stdin
        try:
            pickle.dump(request, server.stdin)
            server.stdin.flush()
            yield _answers(stream, server), enough_pipe
        except BaseException:
            stream.close()  # or it could wait for ever to write a row
            server.send_signal(signal.SIGINT)
            raise
        finally:
            server.wait()  # before its standard input closes, which would tell it that the caller has died


def _answers(stream: IO[bytes], server: subprocess.Popen[bytes]) -> Iterator[Any]:
    answer: Any = {}
    while isinstance(answer, dict):
        try:
            answer = pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):
            raise RunFailed(f"the run's supervisor ended with status {server.wait()}; see its standard error") from None
        yield answer
