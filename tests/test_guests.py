"""Whatever a task does to its process, the run goes on, ends when asked, and leaves nothing behind."""

import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from guests import Huge, noted
from live import ENVIRONMENT, Live, command, gone, wait_for
from rig import run_here

import a3c
from a3c.store.files import read_rows
from a3c.supervisor import launch
from a3c.trainers import parts
from envs import TaskError
from envs.observations import Observations


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_a_task_that_alters_its_process_has_no_effect_on_the_run(tmp_path, workers):
    (tmp_path / "assets").mkdir()
    with Live(tmp_path, f"--env guests:Rude-v0 --workers {workers} --envs-per-worker 2 --eval-every 0.1") as run:
        run.wait_to_say("evaluation at")
        family = run.family()
        run.process.send_signal(signal.SIGINT)
        assert run.wait(10) == 128 + signal.SIGINT, run.said
        wait_for(lambda: all(map(gone, family)), "the children end", 10)
    assert run.rows("progress")[-1]["stopped"] == "SIGINT"
    assert list((tmp_path / "assets").iterdir()) == []


def left_over(simulators):
    def is_running(pid):
        return psutil.pid_exists(pid) and not gone(psutil.Process(pid))

    return [pid for pid in simulators if is_running(pid) or Path(f"/dev/shm/a3c-test-{pid}").exists()]


def test_simulators_get_closed_and_never_outlive_their_worker(tmp_path):
    flags = "--env guests:Simulated-v0 --env-kwargs close_seconds=0.6 --workers 1 --envs-per-worker 2"
    with Live(tmp_path, flags) as run:
        for count, fault in enumerate(["raise", "segfault", signal.SIGKILL], start=1):
            run.wait_to_train()
            (worker,) = run.children()
            own = [pid for pid, maker in noted(tmp_path / "started").items() if maker == worker.pid]
            assert len(left_over(own)) == 2
            run.order(worker, fault) if isinstance(fault, str) else worker.send_signal(fault)
            run.wait_to_say("restarting it", count)
            assert left_over(own) == []
            assert (set(own) <= noted(tmp_path / "closed").keys()) == (fault == "raise")
        run.wait_to_train()
        run.stop()
    started = noted(tmp_path / "started")
    assert left_over(started) == []
    assert len(started) - len(noted(tmp_path / "closed")) == 4


@pytest.mark.slow
def test_simulators_do_not_outlive_a_killed_supervisor(tmp_path):
    with Live(tmp_path, "--env guests:Simulated-v0 --workers 1 --envs-per-worker 2") as run:
        run.wait_to_train()
        assert left_over(noted(tmp_path / "started"))
        run.process.kill()
        wait_for(lambda: not left_over(noted(tmp_path / "started")), "the simulators end", 10)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_a_task_that_allows_one_instance_trains_and_is_evaluated(tmp_path, workers):
    flags = ["--env", "guests:Single-v0"]
    done = command("train", *flags, "--workers", workers, "--steps", 300, "--run-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    (evaluation,) = read_rows(tmp_path / "evals.jsonl")
    assert len(set(evaluation["scores"])) > 1
    if workers:
        again = command("evaluate", tmp_path, *flags, "--episodes", 10, "--seed", evaluation["seed"], "--json")
        assert str(evaluation["scores"]) in again.stdout, again.stderr


@pytest.mark.parametrize(("when", "how"), [("step", "exit"), ("second", "exit"), ("second", "raise")])
def test_a_first_try_that_fails_by_chance_costs_no_lanes(tmp_path, when, how):
    options = {"note": str(tmp_path / "failed"), "when": when, "how": how}
    config = a3c.Config(env="guests:Flaky-v0", env_kwargs=options, workers=1, run_dir=str(tmp_path / "run"))
    ready = launch.prepare(config)
    assert (ready.plan.lanes, (tmp_path / "failed").exists()) == ((config.actor_learners,), True)
    assert any("exit status 3" in warning for warning in ready.warnings) == (how == "exit")


def test_only_a_crash_at_the_second_instance_means_one_to_a_process(tmp_path):
    config = a3c.Config(env="guests:Fragile-v0", workers=1, run_dir=str(tmp_path / "run"))
    with pytest.raises(a3c.BadInput, match=r"first try .* exit status 4"):
        launch.prepare(replace(config, env_kwargs={"when": "step"}))
    assert not (tmp_path / "run").exists()
    ready = launch.prepare(replace(config, env_kwargs={"when": "second"}))
    assert ready.plan.lanes == (1,)
    assert any("a second one fails" in notice and "exit status 3" in notice for notice in ready.notices)


@pytest.mark.slow
def test_a_run_goes_on_when_its_reader_has_gone(tmp_path):
    flags = "--env guests:Chatty-v0 --workers 1 --steps 3000 --run-dir run"
    line = f"set -o pipefail; '{sys.executable}' -m a3c.train {flags} 2>&1 | head -1"
    assert subprocess.run(["bash", "-c", line], cwd=tmp_path, env=ENVIRONMENT).returncode == 0
    last = list(read_rows(tmp_path / "run/progress.jsonl"))[-1]
    assert (last["stopped"], last["scalars"]["system/restarts"]) == ("steps", 0)


@pytest.mark.parametrize(("dtype", "shape", "value"), [(np.uint8, (24, 24), 300), (np.int8, (3,), -200)])
def test_a_value_that_its_space_cannot_hold_is_named(dtype, shape, value):
    encoding = Observations(gymnasium.spaces.Box(0, 100, shape, dtype))
    with pytest.raises(TaskError, match=f"holds {value}, which its space's {np.dtype(dtype)} cannot"):
        encoding.encode(np.full(shape, value), np.zeros(encoding.shape, encoding.dtype))


def test_huge_frames_are_refused_before_their_network_is_made(tmp_path, monkeypatch):
    machine = replace(launch.inspect_machine(), memory=8 * 2**30)
    monkeypatch.setattr(launch, "inspect_machine", lambda: machine)
    monkeypatch.setattr(parts, "make_model", lambda *_, **__: pytest.fail("the network was made"))
    with pytest.raises(a3c.BadInput, match="shrink the frames of 2160x3840 with --resize 84"):
        run_here(tmp_path, env_fn=Huge)


class Vast(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, **options):
        pytest.fail("the task was played")


FEW, MANY = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(10**8)


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        (FEW, MANY, "100,000,000 outputs"),
        (FEW, gymnasium.spaces.Discrete(10**15), "1,000,000,000,000,000 outputs"),
        (FEW, gymnasium.spaces.MultiDiscrete([10**8, 10**8]), "200,000,000 outputs"),
        (FEW, gymnasium.spaces.MultiDiscrete([10**5] + [2] * 9999), "1,000,000,000 outputs"),  # once padded
        (MANY, FEW, "100,000,000 inputs"),
        (gymnasium.spaces.Dict(a=FEW, b=gymnasium.spaces.Discrete(10**13)), FEW, "10,000,000,000,002 inputs"),
    ],
)
def test_huge_spaces_are_refused_before_the_task_is_played(tmp_path, monkeypatch, observations, actions, cause):
    machine = replace(launch.inspect_machine(), memory=8 * 2**30)
    monkeypatch.setattr(launch, "inspect_machine", lambda: machine)
    with pytest.raises(a3c.BadInput, match=cause) as refusal:
        run_here(tmp_path / "run", env_fn=lambda: Vast(observations, actions))
    assert len(refusal.value.problems) == 1
    assert not (tmp_path / "run").exists()
