"""Train and load agents from Python."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from a3c.config import Config
from a3c.errors import RunFailed
from a3c.own_envs import path_without_other_envs
from a3c.supervisor.result import Result

if TYPE_CHECKING:
    from a3c.evaluation.agent import Agent


def run(
    config: Config,
    *,
    env_fn: Callable[..., Any] | None = None,
    model_fn: Callable[..., Any] | None = None,
    quiet: bool = False,
) -> Result:
    """Train, and return when the run has ended. Raise BadInput or RunFailed where the command exits with 2 or 1.

    `env_fn(**env_kwargs)` makes the environment, and `model_fn(input_shape, policy_size)` the network.

    The run has an interpreter of its own, so the caller needs no `__main__` guard, and keeps its threads and its
    signal handlers. KeyboardInterrupt, or the caller's death, stops the run with a checkpoint.
    """
    if not isinstance(config, Config):
        raise TypeError(f"a3c.run takes an a3c.Config(...), not a {type(config).__name__}")
    code = {"env_fn": env_fn, "model_fn": model_fn, "env_spec": None if env_fn else _own_registration(config.env)}
    given = Config(**config.given | {name: value for name, value in code.items() if value is not None}).given
    request = pickle.dumps({"path": sys.path, "given": given})
    answers, answer_end = os.pipe()
    start = f"import sys; sys.path[:] = {path_without_other_envs()!r}; "
    start += f"from a3c.entry import serve; serve({answer_end})"
    stderr = subprocess.DEVNULL if quiet else None
    with (
        os.fdopen(answers, "rb") as stream,
        subprocess.Popen(
            [sys.executable, "-c", start], stdin=subprocess.PIPE, stderr=stderr, pass_fds=[answer_end]
        ) as server,
    ):
        os.close(answer_end)
        assert server.stdin
        try:
            server.stdin.write(request)
            server.stdin.flush()
            answer = stream.read()
        except BaseException:
            server.send_signal(signal.SIGINT)
            server.wait()
            raise
        server.wait()  # before its standard input closes, which would tell it that the caller has died
    if not answer:
        raise RunFailed(f"the run's supervisor ended with status {server.returncode}; see its standard error")
    if isinstance(outcome := pickle.loads(answer), Exception):
        raise outcome
    return outcome


def load(agent: str | Path, **changes: Any) -> "Agent":
    """Open a run folder (its best.pt, else latest.pt), a checkpoint file, or a shipped agent by name.

    A checkpoint never runs code, so pass `env`, `wrappers`, `model`, `env_fn` or `model_fn` again if it was yours.
    """
    from a3c.evaluation.agent import Agent

    return Agent(agent, **changes)


def _own_registration(env_id: str) -> EnvSpec | None:
    """Return an id's entry if the caller has registered it, since a fresh interpreter would not know it."""
    spec = gymnasium.registry.get(env_id)
    return None if not spec or str(spec.entry_point).startswith(("gymnasium.", "ale_py.")) else spec
