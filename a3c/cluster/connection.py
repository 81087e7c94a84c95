"""Join a Ray cluster or start a local one; or say, within half a minute, why not."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys

from a3c.errors import BadInput, require_extra
from a3c.processes.signals import STOP_SIGNALS

_ANSWER_SECONDS = 18


def connect(address: str) -> list[int]:
    """Return how many CPUs each node has."""
    require_extra("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address != "local":
        _probe(address)
    import ray

    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        local = {"include_dashboard": False} if address == "local" else {}
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)  # type: ignore[arg-type]
    except Exception as error:
        raise BadInput(f"cannot start Ray ({address}): {error}") from None
    finally:  # Ray's handler would end the process without a checkpoint
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]


def _probe(address: str) -> None:
    """Ray retries for many minutes in code that no signal interrupts, so a process of its own asks first."""
    script = "import ray, sys; ray.init(sys.argv[1], log_to_driver=False)"
    try:
        if port := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):  # or Ray would blame a missing token
            socket.create_connection((port[1], int(port[2])), timeout=5).close()
        done = subprocess.run([sys.executable, "-c", script, address], capture_output=True, timeout=_ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        why = f"it did not answer in {_ANSWER_SECONDS} s"
    except (OSError, OverflowError) as error:
        why = f"nothing answers there ({error})"
    else:
        if not done.returncode:
            return
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
    raise BadInput(f"cannot join Ray at {address}: {why}. Check it with `ray status`, or use --ray local")
