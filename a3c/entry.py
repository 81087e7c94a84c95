"""Start a run in a process that is ours alone. It imports torch late, so that the forkserver can do so alongside."""

import contextlib
import os
import pickle
import select
import signal
import sys
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput, RunFailed
from a3c.process_setup import dedicated_process, forgive_closed_output, leave_despite_threads
from a3c.processes.forkserver import ensure_forkserver
from a3c.processes.signals import Overdue, StopRequest, signal_on_close
from a3c.supervisor.result import Result

if TYPE_CHECKING:
    from a3c.processes.child import Cluster
    from a3c.supervisor.supervisor import Listener


def train(given: Mapping[str, Any], stop: StopRequest, listener: "Listener | None" = None) -> Result:
    forgive_closed_output()
    if given.get("workers") != 0:
        try:
            ensure_forkserver()
        except OSError as error:
            raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None
    from a3c.supervisor.launch import prepare
    from a3c.supervisor.supervisor import Supervisor

    return Supervisor(prepare(given, _join_cluster), stop, listener).run()


def _join_cluster(address: str) -> "Cluster":
    from a3c.cluster.connection import connect

    nodes = connect(address)
    from a3c.cluster.actors import RayCluster

    return RayCluster(nodes)


class _Caller:
    """The process that called `a3c.run`. It asks for a stop by closing a pipe."""

    def __init__(self, answer_end: int, enough_end: int) -> None:
        self._answers = os.fdopen(answer_end, "wb", buffering=0)
        self._enough = select.poll()
        self._enough.register(enough_end, select.POLLIN)
        for end in (answer_end, enough_end):
            os.set_inheritable(end, False)

    def tell(self, answer: object) -> None:
        content = memoryview(pickle.dumps(answer))
        with contextlib.suppress(BrokenPipeError):
            while content:
                content = content[self._answers.write(content) :]

    def has_had_enough(self) -> bool:
        return bool(self._enough.poll(0))


def serve(answer_end: int, enough_end: int) -> None:
    """Be the interpreter behind `a3c.run`: read a request from standard input, train, and write back the outcome."""
    stop = StopRequest(insists=True)
    caller = _Caller(answer_end, enough_end)
    first_threads = threading.enumerate()
    request = _read_request()
    outcome: Result | Exception
    try:
        with dedicated_process():
            given = _without_stock_registration(pickle.loads(request["given"]))
            outcome = train(given, stop, caller if request["reports"] else None)
    except (BadInput, RunFailed) as error:
        outcome = error
    except Overdue:
        outcome = RunFailed("the run was stopped before it had started")
    stop.acknowledge()
    caller.tell(outcome)
    leave_despite_threads(0, first_threads)


def _read_request() -> dict[str, Any]:
    request = pickle.load(sys.stdin.buffer)
    signal_on_close(sys.stdin.fileno(), signal.SIGTERM)
    sys.path[:] = request["path"]
    if request["cpus"]:
        os.sched_setaffinity(0, request["cpus"])
    return request


def _without_stock_registration(given: dict[str, Any]) -> dict[str, Any]:
    """Drop the caller's entry for the task if this interpreter has the same, so that a command can resume the run."""
    from a3c.tasks.registration import registration_of

    if "env_spec" in given and given["env_spec"].description == repr(registration_of(given["env"])):
        del given["env_spec"]
    return given
