"""Start a run in a process that is ours alone. It imports torch late, so that the forkserver can do so alongside."""

import contextlib
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from a3c.errors import BadInput, RunFailed
from a3c.process_setup import dedicated_process, forgive_closed_output, leave_despite_threads
from a3c.processes.forkserver import ensure_forkserver
from a3c.processes.signals import Overdue, StopRequest, signal_on_close
from a3c.supervisor.result import Result

if TYPE_CHECKING:
    from a3c.processes.child import Cluster
    from a3c.resolving import Config
    from a3c.supervisor.supervisor import Listener


def start_forkserver(workers: object) -> None:
    """Call it before torch loads, so that the server's imports run alongside this process's."""
    try:
        if str(workers) != "0":
            ensure_forkserver()
    except OSError as error:
        raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None


def train(config: "Config", stop: StopRequest, listener: "Listener | None" = None) -> Result:
    forgive_closed_output()
    start_forkserver(config.named.get("workers"))
    from a3c.supervisor.launch import prepare
    from a3c.supervisor.supervisor import Supervisor

    return Supervisor(prepare(config, _join_cluster), stop, listener).run()


def _join_cluster(address: str) -> "Cluster":
    from a3c.cluster.connection import connect

    nodes = connect(address)
    from a3c.cluster.actors import RayCluster

    return RayCluster(nodes)


class _Caller:
    """The process that called `a3c.run`. Whatever it sends after its request asks for a stop."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def tell(self, answer: object) -> None:
        with contextlib.suppress(ConnectionError):
            self._connection.send(answer)

    def has_had_enough(self) -> bool:
        return self._connection.poll()


def serve(descriptor: int) -> None:
    """Be the interpreter behind `a3c.run`: take a request, train, and send back the rows and then the outcome."""
    stop = StopRequest(insists=True)
    signal_on_close(sys.stdin.fileno(), signal.SIGTERM)
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    caller = _Caller(connection)
    first_threads = threading.enumerate()
    sys.path[:], cpus, reports = connection.recv()
    if cpus:
        os.sched_setaffinity(0, cpus)
    outcome: Result | Exception
    try:
        with dedicated_process():
            outcome = train(_without_stock_registration(connection.recv()), stop, caller if reports else None)
    except (BadInput, RunFailed) as error:
        outcome = error
    except Overdue:
        outcome = RunFailed("the run was stopped before it had started")
    stop.acknowledge()
    caller.tell(outcome)
    leave_despite_threads(0, first_threads)


def _without_stock_registration(config: "Config") -> "Config":
    """Drop the caller's entry for the task if this interpreter has the same, so that a command can resume the run."""
    from a3c.tasks.registration import registration_of

    if "env_spec" in config.code and config.code["env_spec"].description == repr(registration_of(config.env)):
        del config.code["env_spec"]
    return config
