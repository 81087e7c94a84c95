"""What this process may really use, which `os.cpu_count()` and the machine's total memory do not tell."""

import math
import os
import platform
import re
import resource
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True, kw_only=True)
class Machine:
    cores: tuple[tuple[int, ...], ...]  # the allowed CPUs of each physical core, NUMA node by node
    cpu_quota: float = math.inf  # in cores, from a cgroup or SLURM
    memory: float = math.inf  # bytes still to be had
    shared_memory: float = math.inf
    processes: float = math.inf  # that may still be started
    open_files: float = math.inf

    @property
    def usable_cores(self) -> int:
        return max(1, int(min(len(self.cores), self.cpu_quota)))

    @property
    def usable_cpus(self) -> float:
        """Like `usable_cores`, but counting hyper-threads and fractions of a quota."""
        return min(sum(map(len, self.cores)), self.cpu_quota)


def inspect_machine(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> Machine:
    groups = list(_cgroups(root))
    slurm_cpus = environment.get("SLURM_CPUS_PER_TASK") or environment.get("SLURM_CPUS_ON_NODE", "")
    shm = root / "dev/shm"
    return Machine(
        cores=_physical_cores(root, os.sched_getaffinity(0)),
        cpu_quota=min([_number(slurm_cpus), *map(_cpu_quota, groups)]),
        memory=min([psutil.virtual_memory().available, _slurm_memory(environment), *map(_memory_left, groups)]),
        shared_memory=(shutil.disk_usage(shm).free if shutil.disk_usage(shm).total else math.inf)
        if shm.exists()
        else 0,
        processes=min([_processes_left_to_user(), *(_left(group, "pids.max", "pids.current") for group in groups)]),
        open_files=_limit(resource.RLIMIT_NOFILE),
    )


def cpu_name() -> str:
    named = re.search(r"model name\s*: (.*)", _read(Path("/proc/cpuinfo")))
    return named[1] if named else platform.machine()


def _slurm_memory(environment: Mapping[str, str]) -> float:
    """SLURM counts in MiB, and 0 asks for the whole node."""
    cpus = _number(environment.get("SLURM_CPUS_ON_NODE") or environment.get("SLURM_CPUS_PER_TASK") or "1")
    per_node = _number(environment.get("SLURM_MEM_PER_NODE", "")) or math.inf
    per_cpu = _number(environment.get("SLURM_MEM_PER_CPU", "")) or math.inf
    return min(per_node, per_cpu * cpus) * 2**20


def _physical_cores(root: Path, allowed: set[int]) -> tuple[tuple[int, ...], ...]:
    cores: dict[tuple[str, str], list[int]] = {}
    for cpu in sorted(allowed):
        folder = root / f"sys/devices/system/cpu/cpu{cpu}"
        node = next((path.name for path in folder.glob("node[0-9]*")), "")
        cores.setdefault((node, _read(folder / "topology/thread_siblings_list") or str(cpu)), []).append(cpu)
    return tuple(tuple(cores[key]) for key in sorted(cores, key=lambda key: key[0]))


def _cgroups(root: Path) -> Iterator[Path]:
    """Yield this process's cgroups, of either version, and their ancestors: any of them can set a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / level


def _cpu_quota(group: Path) -> float:
    words = _read(group / "cpu.max").split() or [_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
    quota, period = map(_number, words)
    return quota / period if quota < math.inf else math.inf


def _memory_left(group: Path) -> float:
    # The usage includes the cache of files, which the kernel gives up when it must.
    # Under version 1 it also includes the groups below, which only the `total_` lines count.
    statistics = _read(group / "memory.stat")
    prefix = "total_" if "total_inactive_file" in statistics else ""
    cache = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", statistics, re.MULTILINE)
    left = min(
        _left(group, "memory.max", "memory.current"),
        _left(group, "memory.high", "memory.current"),  # past this nothing is killed, but everything stalls
        _left(group, "memory.limit_in_bytes", "memory.usage_in_bytes"),
    )
    return left + sum(map(int, cache))


def _processes_left_to_user() -> float:
    limit = _limit(resource.RLIMIT_NPROC)
    if os.getuid() == 0 or limit > 50_000:
        return math.inf
    everyone = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    return limit - sum(
        info["num_threads"] or 1 for info in everyone if info["uids"] and info["uids"].real == os.getuid()
    )


def _left(group: Path, limit: str, usage: str) -> float:
    return _number(_read(group / limit)) - int(_read(group / usage) or 0)


def _limit(kind: int) -> float:
    return _number(str(resource.getrlimit(kind)[0]))


def _number(word: str) -> float:
    """A limit as the kernel or SLURM writes it: "max", "-1" and nothing at all mean that there is none."""
    return int(word) if word.isdecimal() else math.inf


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""
