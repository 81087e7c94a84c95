"""Children are forked from a server that has imported torch once: 0.04 s and a few private pages each."""

import os
import signal
import sys
import tempfile
from multiprocessing import forkserver, resource_tracker

from a3c.envs_clash import path_without_other_envs
from a3c.processes.signals import STOP_SIGNALS

_PRELOAD = [
    "a3c.processes.preload",
    "torch.multiprocessing",
    "a3c.processes.isolated",
    "a3c.workers.worker",
    "a3c.workers.evaluator",
    "a3c.workers.central_learner",
]
_LONGEST_TEMP_PATH = 70  # the server's socket lies below it, and a socket's path has 107 bytes at most


def ensure_forkserver() -> None:
    """Start the server unless it is running. It does its imports while the caller goes on."""
    if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMP_PATH:
        tempfile.tempdir = "/tmp"
    forkserver.set_forkserver_preload(_PRELOAD)
    environment = dict(os.environ)
    # Left alone, the server would import from the current folder first, and so perhaps other code than ours.
    # Older Pythons give it the path of these variables, and newer ones that of this process.
    path = sys.path.copy()
    sys.path[:] = path_without_other_envs()
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    # Both helpers inherit this mask, so they outlast a signal to the whole group, as does a child until it is ready.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # starting the tracker has unblocked them
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        sys.path[:] = path
        os.environ.clear()
        os.environ.update(environment)
