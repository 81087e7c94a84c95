"""Fit a run to the machine, and refuse one that cannot fit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import psutil

from a3c.config import Settings
from a3c.errors import BadInput
from a3c.supervisor.machine import Machine
from envs import TaskSpec

MOST_LANES = 16_384
_MIB = 2**20


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Bytes that a run needs, apart from the interpreters."""

    weights: int
    statistics: int
    lane: int
    replay: int = 0
    replay_steps: int = 0  # not bytes, but what the replay holds
    channel: int = 0  # of shared memory, for each lane
    remedy: str = ""  # if it is the size of a space that makes it large

    def shared(self, lanes: int) -> int:
        # The evaluator's snapshot is a second copy.
        return 2 * self.weights + self.statistics + lanes * self.channel + _MIB

    def private(self, workers: int, lanes: int) -> int:
        # The forkserver and the evaluator come first. A worker shares most of its pages with the forkserver.
        return 300 * _MIB + workers * (35 * _MIB + 2 * self.weights) + lanes * self.lane


@dataclass(frozen=True, kw_only=True)
class Plan:
    lanes: tuple[int, ...]  # of each worker
    in_process: bool
    pins: tuple[tuple[int, ...], ...]  # the CPUs of each worker; empty to leave them to the kernel
    evaluator_cores: float
    oversubscribed: bool
    notices: tuple[str, ...]

    def __str__(self) -> str:
        low, high = min(self.lanes), max(self.lanes)
        lanes = "1 lane" if high == 1 else f"{low} to {high} lanes" if low < high else f"{low} lanes"
        if self.in_process:
            return f"none, {lanes} in this process"
        return f"{len(self.lanes)} x {lanes}" + (", each pinned to a core" if self.pins else "")

    def resolved(self) -> dict[str, Any]:
        """The settings that repeat this plan on any machine."""
        even = len(set(self.lanes)) == 1
        return {
            "workers": 0 if self.in_process else len(self.lanes),
            "envs_per_worker": self.lanes[0] if even else None,
            "pin": bool(self.pins),
        }


def make_plan(
    config: Settings,
    machine: Machine,
    footprint: Footprint,
    cluster_cpus: int | None = None,
    *,
    one_lane: bool = False,
    task: TaskSpec | None = None,
) -> Plan:
    """`one_lane` says that the task allows only one instance in a process."""
    if task and task.rows:
        if config.envs_per_worker not in (None, task.rows):
            raise BadInput(
                f"this vector environment always has {task.rows} rows: leave out --envs-per-worker, or let its "
                "function take num_envs"
            )
        config = replace(config, envs_per_worker=task.rows)
    if task and task.seats > 1:
        footprint = replace(footprint, lane=task.seats * footprint.lane, channel=task.seats * footprint.channel)
    if one_lane:
        if (config.envs_per_worker or 1) > 1:
            raise BadInput("a second instance of this task cannot be made in one process: use --envs-per-worker 1")
        config = replace(config, envs_per_worker=1)
    if cluster_cpus is not None:
        return _cluster_plan(config, machine, footprint, cluster_cpus)
    notices = []
    workers = config.workers
    has_learner = config.trainer.central_learner is not None
    if workers is None:
        cores = machine.usable_cores
        if has_learner and cores > 2:  # of two cores, the learner needs only part of one
            cores -= 1
        each = 1 if task and task.vector else config.envs_per_worker or 1  # a worker's rows step as one
        wanted = min(cores, max(1, config.actor_learners // each))
        workers = next((n for n in range(wanted, 0, -1) if not _obstacles(config, machine, footprint, n)), 1)
        if workers < wanted:
            notices.append(f"using {workers} workers: {_obstacles(config, machine, footprint, wanted)[0]}")
    if obstacles := _obstacles(config, machine, footprint, workers):
        raise BadInput(*obstacles)

    lanes = _share_lanes(config, workers)
    is_the_recipes_least = config.least_lanes > 1 and set(lanes) == {config.least_lanes}
    if sum(lanes) != config.actor_learners and not (has_learner or is_the_recipes_least or (task and task.is_batch)):
        notices.append(
            f"the recipe is for {config.actor_learners} lanes in all; with {sum(lanes)} it may learn differently"
        )
    oversubscribed = workers > math.ceil(machine.usable_cpus)
    if oversubscribed:
        notices.append(
            f"{workers} workers will take turns on {machine.usable_cpus:g} CPUs; "
            f"--workers {machine.usable_cores} would be faster"
        )
    return Plan(
        lanes=lanes,
        in_process=workers == 0,
        pins=_choose_pins(bool(config.pin) if has_learner else config.pin, machine, workers),
        evaluator_cores=config.eval_cpu_share * min(machine.usable_cores, machine.cpu_quota),
        oversubscribed=workers + has_learner > math.ceil(machine.usable_cpus),
        notices=tuple(notices),
    )


def _cluster_plan(config: Settings, machine: Machine, footprint: Footprint, cpus: int) -> Plan:
    workers = config.workers or max(1, min(cpus, config.actor_learners // (config.envs_per_worker or 1)))
    if workers > cpus:
        raise BadInput(f"{workers} workers need a CPU each, and the cluster has {cpus}: lower --workers, or add nodes")
    # Of an actor, this machine holds only the channel.
    here = replace(footprint, weights=0, statistics=2 * footprint.weights + footprint.statistics, lane=0)
    if obstacles := _obstacles(config, replace(machine, memory=math.inf, processes=math.inf), here, workers):
        raise BadInput(*obstacles)
    return Plan(
        lanes=_share_lanes(config, workers),
        in_process=False,
        pins=(),
        evaluator_cores=config.eval_cpu_share * machine.usable_cores,
        oversubscribed=True,  # or at least, this machine cannot tell
        notices=(f"the workers are Ray actors, on a cluster of {cpus} CPUs",),
    )


def _share_lanes(config: Settings, workers: int) -> tuple[int, ...]:
    workers = max(workers, 1)
    if config.envs_per_worker:
        return (config.envs_per_worker,) * workers
    each, extra = divmod(max(config.actor_learners, workers * config.least_lanes), workers)
    return (each + 1,) * extra + (each,) * (workers - extra)


def _obstacles(config: Settings, machine: Machine, footprint: Footprint, workers: int) -> list[str]:
    lanes = sum(_share_lanes(config, workers))
    if lanes > MOST_LANES:
        return [f"{lanes:,} lanes in all are over the limit of {MOST_LANES:,}: lower --workers or --envs-per-worker"]
    obstacles = []
    shared = footprint.shared(lanes)
    needed = shared + footprint.private(workers, lanes)
    if shared > machine.shared_memory and needed <= machine.memory:  # or room there would not help
        obstacles.append(
            f"the run needs {shared / _MIB:,.0f} MiB of /dev/shm, which has {machine.shared_memory / _MIB:,.0f} MiB "
            f"free: make room there, or in Docker pass --shm-size={max(256, 2 * shared // _MIB)}m{footprint.remedy}"
        )
    if needed <= machine.memory < needed + footprint.replay:
        fitting = (machine.memory - needed) / footprint.replay * footprint.replay_steps
        obstacles.append(
            f"a replay of {footprint.replay_steps:,} steps needs {footprint.replay / _MIB:,.0f} MiB of memory, and "
            f"{(machine.memory - needed) / _MIB:,.0f} MiB are left for it: lower --replay-size below {fitting:,.0f}"
        )
    if needed > machine.memory:
        obstacles.append(
            f"the run needs about {needed / _MIB:,.0f} MiB of memory, and {machine.memory / _MIB:,.0f} MiB are left: "
            f"ask for more, or lower --workers, --envs-per-worker or --t-max{footprint.remedy}"
        )
    if workers and (needed := workers + 3) > machine.processes:
        obstacles.append(
            f"{workers} workers need {needed} more processes, and {machine.processes:.0f} are allowed: "
            "raise `ulimit -u` or the container's --pids-limit, or lower --workers"
        )
    if workers and (needed := 4 * workers + 42) > machine.open_files:
        obstacles.append(
            f"{workers} workers need {needed} open files, and {machine.open_files:.0f} are allowed: "
            "raise `ulimit -n`, or lower --workers"
        )
    return obstacles


def _choose_pins(pin: bool | None, machine: Machine, workers: int) -> tuple[tuple[int, ...], ...]:
    """Unasked, pin only a run that fills its cores: smaller ones side by side would pile up on the same few."""
    if pin is None:
        return machine.cores if workers == len(machine.cores) == machine.usable_cores else ()
    if not pin:
        return ()
    if not 0 < workers <= len(machine.cores):
        raise BadInput(f"--pin gives each worker a physical core, so it needs 1 to {len(machine.cores)} workers here")
    loads = psutil.cpu_percent(interval=0.1, percpu=True)
    busy = {cpu for cpu, load in enumerate(loads) if load > 50}
    # The sort is stable, so the idle cores stay in order and one NUMA node fills before the next.
    return tuple(sorted(machine.cores, key=lambda cpus: not busy.isdisjoint(cpus))[:workers])
