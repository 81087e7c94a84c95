"""Start a run in a process that is ours alone. It imports torch late, so that the forkserver can do so alongside."""

import contextlib
import os
import pickle
import signal
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput, RunFailed
from a3c.own_process import own_process
from a3c.processes.forkserver import ensure_forkserver
from a3c.processes.signals import Overdue, StopRequest, signal_on_close
from a3c.supervisor.result import Result

if TYPE_CHECKING:
    from a3c.processes.child import Cluster


def train(given: Mapping[str, Any], stop: StopRequest) -> Result:
    if given.get("workers") != 0:
        try:
            ensure_forkserver()
        except OSError as error:
            raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None
    from a3c.supervisor.launch import prepare
    from a3c.supervisor.supervisor import Supervisor

    return Supervisor(prepare(given, _join_cluster), stop).run()


def _join_cluster(address: str) -> "Cluster":
    from a3c.cluster.connection import connect

    nodes = connect(address)
    from a3c.cluster.actors import RayCluster

    return RayCluster(nodes)


def serve(answer_end: int) -> None:
    """Be the interpreter behind `a3c.run`: read a request from standard input, train, and write back the outcome."""
    stop = StopRequest(insists=True)
    os.set_inheritable(answer_end, False)
    request = pickle.load(sys.stdin.buffer)
    signal_on_close(sys.stdin.fileno(), signal.SIGTERM)
    sys.path[:] = request["path"]
    outcome: Result | Exception
    try:
        with own_process():
            outcome = train(request["given"], stop)
    except (BadInput, RunFailed) as error:
        outcome = error
    except Overdue:
        outcome = RunFailed("the run was stopped before it had started")
    stop.acknowledge()
    with contextlib.suppress(BrokenPipeError), os.fdopen(answer_end, "wb") as stream:
        pickle.dump(outcome, stream)
