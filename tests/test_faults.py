"""Faults injected into real processes. The ten seconds here are a promise of the product, not a measure of speed."""

import os
import re
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch
from live import Live, command, gone, wait_for
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from a3c.processes.signals import PATIENCE
from a3c.store.checkpoint import Checkpoint

FAULTY = "--env faulty:Faulty-v0"


def assert_stopped_cleanly(run, number):
    assert run.wait(10) == 128 + number, run.said
    last = run.rows("progress")[-1]
    assert last["stopped"] == number.name
    assert last["episodes"] == len(run.rows("episodes"))
    assert torch.load(run.folder / "latest.pt", weights_only=True)["steps"] == last["steps"]
    assert "-m a3c.train --resume run" in run.said
    assert not re.search("Traceback|restarting|leaked", run.said)


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.killpg)])
def test_a_signal_in_training_ends_in_a_checkpoint(tmp_path, number, send):
    with Live(tmp_path, "--env CartPole-v1 --eval-every 0.1") as run:
        run.wait_to_train()
        family = run.family()
        send(run.process.pid, number)
        assert_stopped_cleanly(run, number)
        wait_for(lambda: all(map(gone, family)), "the children end", 10)


@pytest.mark.parametrize("moment", ["imports", "workers"])
@pytest.mark.slow
def test_a_signal_during_start_up_ends_in_a_checkpoint(tmp_path, moment):
    with Live(tmp_path, "--env Pong") as run:
        wait_for(run.family if moment == "imports" else run.children, "the first children")
        os.killpg(run.process.pid, signal.SIGTERM)
        sent = time.monotonic()
        assert run.wait(30) == 128 + signal.SIGTERM
        if moment == "imports" and time.monotonic() - sent >= PATIENCE and not run.folder.exists():
            pytest.skip("this machine is too busy to import torch in the time that a stop may take")
        assert_stopped_cleanly(run, signal.SIGTERM)


@pytest.mark.slow
def test_a_signal_gets_through_a_task_that_hangs_in_the_parent(tmp_path):
    (early := tmp_path / "early").mkdir()
    with Live(tmp_path, f"{FAULTY} --workers 0") as training, Live(early, f"{FAULTY} --workers 0") as starting:
        starting.order(starting.process, "hang")
        training.wait_to_train()
        training.order(training.process, "hang")
        for run in (training, starting):
            wait_for(lambda run=run: not (run.home / str(run.process.pid)).exists(), "the hang")
            run.process.terminate()
        assert_stopped_cleanly(training, signal.SIGTERM)
        assert (starting.wait(10), starting.folder.exists()) == (128 + signal.SIGTERM, False)


@pytest.mark.slow
def test_a_slow_task_is_not_taken_for_a_hung_one(tmp_path):
    with Live(tmp_path, f"{FAULTY} --workers 1 --envs-per-worker 1 --t-max 150 --steps 150 --hang-timeout 1.5") as run:
        run.order("everyone", "crawl")
        assert (run.wait(), "hung" in run.said) == (0, False)


@pytest.mark.slow
def test_each_fault_of_a_worker_is_named_and_survived(tmp_path):
    with Live(tmp_path, f"{FAULTY} --hang-timeout 2 --max-restarts 20") as run:
        run.wait_to_train()
        faults = {
            "raise": "raised OSError: the cart fell off;",
            "segfault": "crashed with SIGSEGV",
            "exit": "ended with exit status 0",
            "hang": "hung",
            signal.SIGKILL: "was killed by SIGKILL",
            signal.SIGTERM: "was killed by SIGTERM",
            signal.SIGSTOP: "hung",
        }
        for count, (fault, cause) in enumerate(faults.items(), start=1):
            victim = run.children()[-1]
            run.order(victim, fault) if isinstance(fault, str) else victim.send_signal(fault)
            run.wait_to_say("restarting it", count)
            assert re.findall("warning: (worker .*)", run.said)[-1].startswith(f"worker 1 {cause}")
            episodes = len(run.rows("episodes"))
            wait_for(lambda n=episodes: sum(row["worker"] for row in run.rows("episodes")[n:]) > 50, "its successor")
            assert gone(victim)
        assert run.said.count("in obey") == 3  # where it raised, crashed and hung

        run.forkserver().kill()
        run.wait_to_say("restarting it", len(faults) + 2)
        run.wait_to_train()
        assert len(run.children()) == 2
        run.stop()


@pytest.mark.slow
def test_a_fault_that_keeps_coming_back_ends_the_run(tmp_path):
    with Live(tmp_path, FAULTY) as run:
        run.wait_to_train()
        run.order("everyone", "raise")
        assert run.wait() == 1
    ending = run.said.partition("error: ")[2]
    assert re.match(r"worker \d failed 4 times in a row.*\nTraceback.*the cart fell off", ending, re.DOTALL)
    assert "--resume run --env faulty:Faulty-v0" in run.said
    last = run.rows("progress")[-1]
    assert last["stopped"] == "failure"
    assert Checkpoint.read(run.folder / "latest.pt").progress.steps == last["steps"] > 0


@pytest.mark.slow
def test_training_outlives_its_evaluator(tmp_path):
    with Live(tmp_path, f"{FAULTY} --workers 1 --eval-every 0.05 --eval-cpu-share 1 --hang-timeout 2") as run:
        for count, fault in enumerate(["out of GPU memory", "hang", "segfault", "raise"]):
            run.wait_to_say("episodes at a time", count + 1)
            evaluations = len(run.rows("evals"))
            wait_for(lambda n=evaluations: len(run.rows("evals")) > n + 1, "evaluations")
            run.order(run.children()[-1], fault)
        run.wait_to_say("training goes on without evaluations")
        run.wait_to_train()
        run.stop()
    for cause in ("raised torch.OutOfMemoryError", "hung", "crashed with SIGSEGV"):
        assert f"warning: the evaluator {cause}" in run.said


def test_nan_and_infinity_are_dropped_counted_and_reported(tmp_path):
    with Live(tmp_path, FAULTY) as run:
        run.wait_to_train()
        for fault, source in [("nan observation", "observation"), ("infinite reward", "reward")]:
            run.order(run.children()[0], fault)
            run.wait_to_say(f"a NaN or an infinity in the {source}: ")
        run.wait_to_train()
        run.stop()
    assert sum(row["scalars"]["updates_dropped/reward"] for row in run.rows("progress")) == 1
    assert all(tensor.isfinite().all() for tensor in torch.load(run.folder / "latest.pt")["model"].values())


@pytest.mark.slow
def test_a_killed_run_leaves_nothing_behind_and_goes_on_as_one_curve(tmp_path):
    flags = f"{FAULTY} --resume-if-exists --eval-every 0.3 --eval-cpu-share 1 --checkpoint-every 1h"
    with Live(tmp_path, flags) as first:
        first.wait_to_say("the best")
        second = command("train", "--env", "CartPole-v1", "--resume", first.folder)
        assert (second.returncode, "another process is training" in second.stderr) == (2, True)

        *workers, evaluator = first.children()
        evaluator.suspend()  # no more evaluations, so no more checkpoints, and the logs run ahead
        first.wait_to_train()
        first.wait_to_train()
        first.order(workers[0], "hang")
        family = first.family()
        shared = {m.path for m in workers[1].memory_maps() if m.path.startswith("/dev/shm")}
        first.process.kill()
        wait_for(lambda: all(map(gone, family)), "the children end", 10)
        assert shared
        assert not any(Path(path.removesuffix(" (deleted)")).exists() for path in shared)

    saved, best = (Checkpoint.read(first.folder / name) for name in ("latest.pt", "best.pt"))
    assert first.steps() > saved.progress.steps > 0
    for name in ("progress.jsonl", "episodes.jsonl"):
        with (first.folder / name).open("a") as log:
            log.write('{"steps": 12')

    with Live(tmp_path, f"{flags} --workers 1 --steps 2G --time-limit 1.5") as resumed:
        assert resumed.wait() == 0, resumed.said
    assert f"resuming at step {saved.progress.steps:,}" in resumed.said
    assert re.search("budget goes from 1,000,000,000 to 2,000,000,000 steps.* learning rate goes from", resumed.said)

    progress = resumed.rows("progress")
    assert len(progress) == len((first.folder / "progress.jsonl").read_text().splitlines())
    for counter in ("steps", "seconds", "cpu_seconds", "episodes"):
        assert [row[counter] for row in progress] == sorted(row[counter] for row in progress)
    assert progress[-1]["episodes"] == len(resumed.rows("episodes"))
    assert [row["steps"] for row in resumed.rows("launches")] == [0, saved.progress.steps]
    evaluations = resumed.rows("evals")
    assert best.evaluation in evaluations
    assert Checkpoint.read(first.folder / "best.pt").evaluation["mean"] == max(row["mean"] for row in evaluations)
    events = EventAccumulator(str(first.folder), size_guidance={"tensors": 0}).Reload()
    logged = [row["steps"] for row in progress if "update/learning_rate" in row["scalars"]]  # from the first update on
    assert [event.step for event in events.Tensors("update/learning_rate")] == logged


@pytest.mark.slow
def test_a_full_disk_is_named_and_costs_no_checkpoint(tmp_path):
    def limit_files(size):
        psutil.Process(run.process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Live(tmp_path, "--env CartPole-v1 --max-restarts 5") as run:
        run.wait_to_train()
        limit_files(20_000)  # which cuts a checkpoint, and a line of a log, in the middle
        run.wait_to_say("File too large; latest.pt is intact")
        stuck = Checkpoint.read(run.folder / "latest.pt").progress.steps
        limit_files(resource.RLIM_INFINITY)
        wait_for(lambda: (now := Checkpoint.read(run.folder / "latest.pt").progress).steps > stuck and now, "a save")
        saved = Checkpoint.read(run.folder / "latest.pt").progress

        limit_files(20_000)
        assert run.wait() == 1
    assert re.search("error: cannot write run/.*: File too large", run.said)
    assert Checkpoint.read(run.folder / "latest.pt").progress.steps >= saved.steps
    assert len(run.rows("episodes")) >= saved.episodes
    assert not list(run.folder.glob(".*partial"))


def test_the_users_own_envs_module_does_not_get_in_the_way(tmp_path):
    (tmp_path / "envs.py").write_text("raise SystemExit('the wrong envs was imported')")
    with Live(tmp_path, "--env Pong --workers 1 --envs-per-worker 1 --steps 100") as run:
        assert run.wait() == 0, run.said
    (tmp_path / "mine.py").write_text("from envs import make_mine")
    for env in ("envs:Mine-v0", "mine:Mine-v0"):
        clash = command("train", "--env", env, "--workers", 0, cwd=tmp_path)
        assert clash.returncode == 2
        assert re.fullmatch(r"error: .*envs.py is hidden by .*: rename it\n", clash.stderr)
