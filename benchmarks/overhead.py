"""What a run costs apart from playing and learning: its start, its memory, and its supervision.

The arguments go to a3c.train, and should include --time-limit.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from a3c.store.files import read_rows
from a3c.supervisor.speed import speed_of_run


def measure(folder: Path) -> None:
    command = [sys.executable, "-m", "a3c.train", "--run-dir", str(folder), "--eval-every", "0", *sys.argv[1:]]
    launched, reports = time.monotonic(), []  # each report, when it was seen, and the supervisor's CPU time then
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as supervisor:
        while supervisor.poll() is None:
            for row in list(read_rows(folder / "progress.jsonl"))[len(reports) :]:
                if "stopped" not in row:
                    reports.append((row, time.monotonic(), sum(supervisor.cpu_times()[:2])))
            time.sleep(0.2)
    (first, seen, cpu_then), (last, _, cpu_now) = reports[0], reports[-1]
    workers, speed = len(next(read_rows(folder / "launches.jsonl"))["lanes"]), speed_of_run(folder)
    memory = [row["scalars"]["system/memory_mib"] for row, _, _ in reports]
    in_phases = sum(speed.microseconds.values()) * 1e-6 * speed.steps_per_second / workers
    supervising = (cpu_now - cpu_then) / (last["cpu_seconds"] - first["cpu_seconds"])
    print(f"launch to first step   {seen - launched - first['seconds']:.1f} s")
    print(f"memory (PSS)           {memory[0]:.0f} MiB at first, {memory[-1]:.0f} at last, {max(memory):.0f} at most")
    print(f"the supervisor         {supervising:.2%} of the CPU time")
    print(f"workers' bookkeeping   {1 - in_phases:.2%} of their time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
