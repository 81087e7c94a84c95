"""Fitting a run to what the machine really gives it, and the warnings about a run that has stopped learning."""

import contextlib
import os
import resource
import subprocess
import sys
from pathlib import Path

import gymnasium
import psutil
import pytest
import torch
from live import Live, command
from rig import Rig, run_here, untried

from a3c.errors import BadInput
from a3c.supervisor import health
from a3c.supervisor.machine import Machine, inspect_machine
from a3c.supervisor.plan import Footprint, make_plan
from a3c.workers import devices

MIB = 2**20
FOOTPRINT = Footprint(weights=3 * MIB, statistics=3 * MIB, lane=5 * MIB)
XEON = tuple((core, core + 24) for core in range(24))


def plan(limits, **settings):
    return make_plan(untried(**settings), Machine(**{"cores": XEON} | limits), FOOTPRINT)


def fake_root(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/cpu.max": "350000 100000",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/memory.max": "1000",
            "sys/fs/cgroup/job/memory.current": "700",
            "sys/fs/cgroup/job/memory.stat": "inactive_file 200",
            "sys/fs/cgroup/job/step/pids.max": "12",
            "sys/fs/cgroup/job/step/pids.current": "2",
        },
        {
            "proc/self/cgroup": "0::/job",
            "sys/fs/cgroup/job/cpu.max": "350000 100000",
            "sys/fs/cgroup/job/memory.max": "max",
            "sys/fs/cgroup/job/memory.high": "1200",
            "sys/fs/cgroup/job/memory.current": "700",
            "sys/fs/cgroup/job/pids.max": "10",
        },
        {
            "proc/self/cgroup": "3:cpu,cpuacct:/docker/1\n2:memory:/docker/1\n1:pids:/docker/1",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "350000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "900",
            "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 100",
            "sys/fs/cgroup/pids/pids.max": "10",
        },
    ],
    ids=["version 2", "memory.high", "version 1"],
)
def test_cgroup_limits_are_read(tmp_path, files):
    machine = inspect_machine(fake_root(tmp_path, files), {})
    assert (machine.cpu_quota, machine.memory, machine.processes) == (3.5, 500, 10)


def test_slurm_hyper_threads_and_numa_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 4, 5})
    files = {}
    for cpu in range(8):
        folder = f"sys/devices/system/cpu/cpu{cpu}"
        files |= {
            f"{folder}/topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}",
            f"{folder}/node{cpu % 2}/x": "",
        }
    machine = inspect_machine(fake_root(tmp_path, files), {"SLURM_CPUS_PER_TASK": "2", "SLURM_MEM_PER_NODE": "64"})
    assert (machine.cores, machine.usable_cores, machine.memory) == (((0, 4), (2,), (1, 5)), 2, 64 * MIB)


def test_slurms_memory_for_each_cpu_is_read(tmp_path):
    assert inspect_machine(tmp_path, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "10"}).memory == 40 * MIB


def test_the_shared_state_of_a_thousand_actors_can_be_handed_to_a_child():
    rig = Rig("native", env="CartPole-v1", algorithm="impala", envs_per_worker=1)
    shared = rig.config.trainer.share(rig.config, rig.spec, rig.model, [1] * 1024)
    child = torch.multiprocessing.get_context("forkserver").Process(target=id, args=(shared,))
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("limits", "lanes", "pinned"),
    [
        ({}, (1,) * 16, False),
        ({"cores": XEON[:16]}, (1,) * 16, True),
        ({"cores": XEON[:3]}, (6, 5, 5), True),
        ({"cpu_quota": 2.5}, (8, 8), False),
        ({"memory": 480 * MIB}, (8, 8), False),
        ({"processes": 7}, (4, 4, 4, 4), False),
    ],
)
def test_the_papers_recipe_fits_the_machine_and_keeps_16_lanes(limits, lanes, pinned):
    fitted = plan(limits, recipe="deepmind")
    assert (fitted.lanes, bool(fitted.pins)) == (lanes, pinned)


@pytest.mark.parametrize(
    ("settings", "lanes"),
    [
        ({}, (2,) * 16),
        ({"workers": 3}, (6, 5, 5)),
        ({"workers": 12}, (2,) * 12),
        ({"workers": 1}, (16,)),
        ({"workers": 16, "actor_learners": 16}, (1,) * 16),
        ({"workers": 16, "envs_per_worker": 1}, (1,) * 16),
    ],
)
def test_the_fast_recipe_gives_each_worker_2_lanes_at_least_unless_a_number_is_named(settings, lanes):
    fitted = plan({}, **settings)
    assert (fitted.lanes, fitted.notices) == (lanes, ())


@pytest.mark.parametrize(
    ("limits", "settings", "remedy"),
    [
        ({"shared_memory": 2 * MIB}, {}, "--shm-size"),
        ({"memory": 600 * MIB}, {"workers": 16}, "lower --workers"),
        ({"processes": 10}, {"workers": 16}, "ulimit -u"),
        ({"open_files": 64}, {"workers": 16}, "ulimit -n"),
        ({}, {"workers": 1000, "envs_per_worker": 1000}, "over the limit"),
        ({}, {"workers": 30, "pin": True}, "1 to 24 workers"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_remedy(limits, settings, remedy):
    with pytest.raises(BadInput, match=remedy):
        plan(limits, **settings)


def test_asked_to_pin_it_avoids_busy_cores(monkeypatch):
    monkeypatch.setattr(psutil, "cpu_percent", lambda **_: [100 * (cpu in (0, 25)) for cpu in range(48)])
    assert plan({}, workers=2, pin=True).pins == XEON[2:4]


@pytest.mark.slow
def test_a_real_limit_is_refused_before_anything_starts(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    done = command("train", "--workers", 16, cwd=tmp_path, preexec_fn=limit)
    assert (done.returncode, "ulimit -n" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@contextlib.contextmanager
def only_on(cpus):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.slow
def test_a_real_affinity_mask_sizes_the_run_and_a_rival_for_its_core_is_noticed(tmp_path):
    with contextlib.ExitStack() as stack:
        with only_on({max(os.sched_getaffinity(0))}):
            run = stack.enter_context(Live(tmp_path, "--env CartPole-v1 --workers auto"))
            run.wait_to_train()
            rival = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while 1: pass"], start_new_session=True)
            )
        stack.callback(rival.kill)
        run.wait_to_say("the cores are oversubscribed")
    assert "1 x 16 lanes, each pinned" in run.said


def test_a_gpu_that_torch_cannot_use_is_mentioned(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices._nvidia_gpu_present, "__defaults__", (Path(tmp_path),))
    assert devices.choose_device("auto") == ("cpu", None)
    (tmp_path / "nvidia0").touch()
    assert "has an NVIDIA GPU, but torch" in devices.choose_device("auto")[1]


def rewardless():
    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: 0)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"env": "CartPole-v1"}, None),
        ({"env": "CartPole-v1", "lr": 0.3, "entropy_weight": 0}, "entropy is at zero"),
        (
            {
                "env": "envs.probes:Cue-v0",
                "lr": 1,
                "recipe": "deepmind",
                "rmsprop_eps": 1e-3,
                "envs_per_worker": 2,
                "steps": 600,
            },
            "are dead",
        ),
        ({"env": "Breakout", "steps": 8000, "report_every": 1e4}, None),
        ({"env": "Breakout", "steps": 8000, "report_every": 1e4, "lr": 1, "warmup_steps": 0}, "nearly the same output"),
        ({"env_fn": rewardless}, "no reward has been seen"),
    ],
)
def test_collapse_gets_one_warning(tmp_path, monkeypatch, capsys, settings, warning):
    monkeypatch.setattr(health, "LEAST_STEPS", 1000)
    monkeypatch.setattr(health, "_DEAD_UNITS_EVERY", 0)
    monkeypatch.setattr(health, "MOST_WAITING", 1)
    run_here(tmp_path, **{"steps": 4000, "report_every": 1e-4} | settings)
    said = capsys.readouterr().err
    assert said.count(warning) == 1 if warning else "warning:" not in said
