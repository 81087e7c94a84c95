"""Start a run in a process that is ours alone. It imports torch late, so that the forkserver can do so alongside."""

from collections.abc import Mapping
from typing import Any

from a3c.errors import BadInput
from a3c.runtime.forkserver import ensure_forkserver
from a3c.runtime.result import Result
from a3c.runtime.signals import StopRequest


def train(given: Mapping[str, Any], stop: StopRequest) -> Result:
    if given.get("workers") != 0:
        try:
            ensure_forkserver()
        except OSError as error:
            raise BadInput(f"cannot start processes here ({error}): check `ulimit -a`, or use --workers 0") from None
    from a3c.runtime.launch import prepare
    from a3c.runtime.supervisor import Supervisor

    return Supervisor(prepare(given), stop).run()
