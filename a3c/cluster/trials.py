"""A sweep's trials as Ray actors. Files travel through Ray, so the nodes need no shared disk."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ray

from a3c.store.files import replace_file
from a3c.trials.process import LOG, TrialProcess

_FETCH_EVERY = 60.0  # seconds between copies of a running trial's folder, which is what a lost node can cost
Files = dict[str, bytes]


class TrialHost:
    def start(self, flags: list[str], files: Files, path: list[str]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._folder, self._sent = Path(self._scratch.name), dict[str, int]()
        _write(self._folder, files)
        with (self._folder / LOG).open("a") as log:
            print(f"on the node {ray.get_runtime_context().get_node_id()[:8]}, {os.uname().nodename}", file=log)
        os.environ["PYTHONPATH"] = os.pathsep.join([*sys.path, *path])  # for the user's modules, on a shared disk
        self._trial = TrialProcess(self._folder, [*flags, "--no-pin"], cpus=None)

    def look(self, stop: bool, fetch: bool) -> tuple[int | None, Files]:
        """Return the exit status if there is one, and then or if asked to, the files that have changed."""
        if stop:
            self._trial.ask_to_stop()
        status, files = self._trial.poll(), {}
        # The checkpoints first: logs that run ahead of them are rewound, while logs that lag would have a gap.
        for file in sorted(self._folder.glob("[!.]*"), key=lambda file: file.suffix != ".pt"):
            if (fetch or status is not None) and self._sent.get(file.name) != (stamp := file.stat().st_mtime_ns):
                files[file.name], self._sent[file.name] = file.read_bytes(), stamp
        if status is not None:
            self._scratch.cleanup()
        return status, files


class RayTrial:
    """Has `TrialProcess`'s methods."""

    def __init__(self, folder: Path, flags: list[str], cpus: int) -> None:
        self._folder, self._stopping, self._started = folder, False, False
        host: Any = ray.remote(TrialHost)
        self._actor = host.options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()
        files = {file.name: file.read_bytes() for file in folder.glob("[!.]*") if file.is_file()}
        self._call, self._fetched = self._actor.start.remote(flags, files, sys.path), time.monotonic()

    def ask_to_stop(self) -> None:
        self._stopping = True

    def poll(self) -> int | None:
        status = -15 if self._stopping and not self._started else None  # it may be waiting for CPUs
        if status is None and ray.wait([self._call], timeout=0)[0]:
            try:
                status, files = ray.get(self._call) or (None, {})
            except ray.exceptions.RayError as error:
                lost = not isinstance(error, ray.exceptions.RayTaskError)
                cause = (
                    f"its process or node was lost ({type(error).__name__})"
                    if lost
                    else repr(getattr(error, "cause", error))
                )
                log = (self._folder / LOG).read_bytes() if (self._folder / LOG).exists() else b""
                status, files = -9 if lost else 1, {LOG: log + f"error: {cause}\n".encode()}
            _write(self._folder, files)
            self._started = True
            if status is None:
                fetch = time.monotonic() - self._fetched > _FETCH_EVERY
                self._fetched = time.monotonic() if fetch else self._fetched
                self._call = self._actor.look.remote(self._stopping, fetch)
        if status is not None:
            ray.kill(self._actor)
        return status


def _write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in reversed(files.items()):
        replace_file(folder / Path(name).name, content)
