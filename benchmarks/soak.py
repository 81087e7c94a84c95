"""Train under random faults, and report what was survived. Exits with 1 if a promise of docs/faults.md was broken.

Workers and the evaluator are killed, crashed and frozen; the parent is killed or interrupted, and the run resumed;
and the whole job is suspended. From this folder, `--env simulated:Simulated-v0` gives every lane a process of its own.
"""

import argparse
import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil
from simulated import MARK

from a3c.store.files import Row, read_rows

CHECKPOINT_SECONDS, WORKERS = 20, 2
SUSPENDED_SECONDS = 17
FLAGS = f"--workers {WORKERS} --resume-if-exists --steps 1G --report-every 1 --eval-every 20 --eval-episodes 2"
FLAGS += f" --checkpoint-every {CHECKPOINT_SECONDS} --hang-timeout 15 --max-restarts 1000"


def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return bool(condition())


def alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Soak:
    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.folder, self.log = folder, folder.with_suffix(".log")
        self._command = [sys.executable, "-m", "a3c.train", "--run-dir", str(folder), *FLAGS.split(), *flags]
        self.seconds_lost: list[float] = []
        self._launch()

    def rows(self, log: str = "progress") -> list[Row]:
        return list(read_rows(self.folder / f"{log}.jsonl"))

    def memory_mib(self) -> float:
        def now() -> float:
            time.sleep(2)
            return sum(p.memory_full_info().pss for p in (self.parent, *self.parent.children(recursive=True))) / 2**20

        return statistics.median(now() for _ in range(15))

    def hit_child(self, role: str, number: signal.Signals, rng: random.Random) -> bool:
        victim = self._crew[rng.randrange(WORKERS) if role == "worker" else WORKERS]
        warnings = self.log.read_text().count("; restarting it")
        simulators = victim.children(recursive=True)
        victim.send_signal(number)
        if not within(60, lambda: self.log.read_text().count("; restarting it") > warnings and not alive(victim)):
            return False
        (successor,) = set(self._children()) - set(self._crew)
        self._crew[self._crew.index(victim)] = successor
        return self._trains() and alive(successor) and not any(map(alive, simulators))

    def suspend(self) -> bool:
        """A suspension longer than the hang timeout is no hang, and no training."""
        before, warnings = self.rows()[-1]["seconds"], self.log.read_text().count("; restarting it")
        began = time.monotonic()
        os.killpg(self.parent.pid, signal.SIGSTOP)
        time.sleep(SUSPENDED_SECONDS)
        os.killpg(self.parent.pid, signal.SIGCONT)
        trains = self._trains()
        uncounted = time.monotonic() - began - (self.rows()[-1]["seconds"] - before)
        restarted = self.log.read_text().count("; restarting it") > warnings
        return trains and uncounted > SUSPENDED_SECONDS - 2 and not restarted

    def hit_parent(self, number: signal.Signals) -> bool:
        family, before = self.parent.children(recursive=True), self.rows()[-1]["seconds"]
        self.parent.send_signal(number)
        ended = within(10, lambda: self.parent.poll() is not None and not any(map(alive, family)))
        self._launch()
        first_step = self.rows("launches")[-1]["steps"]
        kept = max((row["seconds"] for row in self.rows() if row["steps"] <= first_step), default=0)
        self.seconds_lost.append(max(0, before - kept))
        return ended

    def _launch(self) -> None:
        launches = len(self.rows("launches"))
        with self.log.open("a") as log:
            self.parent = psutil.Popen(self._command, stdout=log, stderr=subprocess.STDOUT, process_group=0)
        started = within(120, lambda: len(self.rows("launches")) > launches and len(self._children()) == WORKERS + 1)
        self._crew = sorted(self._children(), key=lambda child: (child.create_time(), child.pid))
        if not started or not self._trains():
            self.parent.kill()
            raise SystemExit(f"the run did not start, or did not resume: see {self.log}")

    def _children(self) -> list[psutil.Process]:
        return [child for helper in self.parent.children() for child in helper.children() if alive(child)]

    def _trains(self) -> bool:
        """Whether every worker's clock and the step count go on."""
        steps = max((row["steps"] for row in self.rows()), default=0)
        clocks = {worker: worker.cpu_times().user + 1 for worker in self._crew[:WORKERS]}
        working = within(60, lambda: all(worker.cpu_times().user > clock for worker, clock in clocks.items()))
        return working and within(60, lambda: any(row["steps"] > steps for row in self.rows()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to a3c.train.")
    parser.add_argument("folder", type=Path, help="a new run folder")
    parser.add_argument("--minutes", type=float, default=30)
    options, flags = parser.parse_known_args()
    rng, injected, survived = random.Random(0), Counter[str](), Counter[str]()
    deadline, soak = time.monotonic() + 60 * options.minutes, Soak(options.folder, flags)
    try:
        time.sleep(40)
        first_memory = soak.memory_mib()
        while time.monotonic() < deadline - 70:
            time.sleep(rng.uniform(0, 20))
            role = rng.choices(["worker", "evaluator", "parent", "job"], [3, 2, 1, 1])[0]
            if role == "job":
                injected["suspension of the job"] += 1
                survived["suspension of the job"] += soak.suspend()
                continue
            others = [signal.SIGTERM] if role == "parent" else [signal.SIGSEGV, signal.SIGSTOP]
            number = rng.choice([signal.SIGKILL, signal.SIGKILL, *others])
            injected[fault := f"{number.name} to the {role}"] += 1
            survived[fault] += soak.hit_parent(number) if role == "parent" else soak.hit_child(role, number, rng)
        time.sleep(40)
        last_memory = soak.memory_mib()
    finally:
        soak.parent.terminate()
        soak.parent.wait()

    steps, lost = [row["steps"] for row in soak.rows()], max(soak.seconds_lost, default=0)
    logged_episodes = sum(row.get("episodes", 1) for row in soak.rows("episodes"))
    one_curve = steps == sorted(steps) and soak.rows()[-1]["episodes"] == logged_episodes
    for fault, count in sorted(injected.items()):
        print(f"{fault:28} {survived[fault]} of {count} survived")
    print(f"most training lost           {lost:.0f} s, with a checkpoint every {CHECKPOINT_SECONDS} s")
    print(f"memory (PSS)                 {first_memory:.0f} MiB at the start, {last_memory:.0f} MiB at the end")
    print(f"logs                         {'one curve' if one_curve else 'BROKEN'} of {steps[-1]:,} steps")
    left_over = len(list(Path("/dev/shm").glob(f"{MARK}-*")))
    print(f"simulators' files left       {left_over}")
    flat = abs(last_memory / first_memory - 1) <= 0.05
    return int(not (survived == injected and lost <= CHECKPOINT_SECONDS + 1 and flat and one_curve and not left_over))


if __name__ == "__main__":
    sys.exit(main())
