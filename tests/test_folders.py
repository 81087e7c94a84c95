"""A run writes only to its own folder, counts only the time that it trained, and can go back."""

import itertools
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from live import ENVIRONMENT, Live
from rig import run_here
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboardX import SummaryWriter

import a3c
from a3c.store.checkpoint import Checkpoint, Progress
from a3c.store.files import read_rows
from a3c.store.rewind import rewind_logs
from a3c.supervisor import episodes
from a3c.wording import score_text

CARTPOLE = {"env": "CartPole-v1"}
STORED = Path(__file__).parent / "data/run-format-1"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.slow
def test_a_run_whose_folder_is_replaced_leaves_the_new_one_alone_and_is_rescued(tmp_path):
    with Live(tmp_path, "--env CartPole-v1 --workers 0") as old:
        old.wait_to_train()
        old.parent().suspend()
        shutil.rmtree(old.folder)
        run_here(old.folder, steps=100, seed=5, **CARTPOLE)
        written = contents(old.folder)
        old.parent().resume()
        assert old.wait() == 1
    assert contents(old.folder) == written
    (refuge,) = tmp_path.glob("run-rescued-*")
    assert f"--resume {refuge}" in old.said
    steps = Checkpoint.read(refuge / "latest.pt").progress.steps
    assert run_here(refuge, resume=refuge, steps=steps + 100).steps > steps > 0


@pytest.mark.slow
def test_a_suspension_is_not_counted_a_moved_folder_is_followed_and_a_warning_signal_stops_it(tmp_path):
    with Live(tmp_path, "--env CartPole-v1 --workers 1") as run:
        run.wait_to_train()
        os.killpg(run.process.pid, signal.SIGSTOP)
        time.sleep(3)
        run.folder = run.folder.rename(tmp_path / "moved")
        os.killpg(run.process.pid, signal.SIGCONT)
        run.wait_to_train()
        run.process.send_signal(signal.SIGUSR1)
        assert run.wait(10) == 128 + signal.SIGUSR1, run.said
    rows = run.rows("progress")
    assert max(after["seconds"] - before["seconds"] for before, after in itertools.pairwise(rows)) < 3
    assert Checkpoint.read(run.folder / "latest.pt").progress.steps == rows[-1]["steps"]
    assert not (tmp_path / "run").exists()


def test_what_a_shell_ran_before_it_became_the_run_is_not_counted():
    burn = "import time\nwhile time.process_time() < 1: pass"
    measure = "from a3c.supervisor.usage import Usage; import time; print(Usage().cpu_seconds() - time.process_time())"
    line = ["bash", "-c", '"$0" -c "$1"; exec "$0" -c "$2"', sys.executable, burn, measure]
    assert abs(float(subprocess.check_output(line, env=ENVIRONMENT))) < 0.3


def test_a_time_budget_spans_launches(tmp_path):
    first = run_here(tmp_path, time_budget=0.2, **CARTPOLE)
    again = run_here(tmp_path, resume=tmp_path)
    assert (first.stopped, again.stopped, again.steps) == ("time_limit", "time_limit", first.steps)


def event_steps(folder):
    events = [event for file in sorted(folder.glob("events*")) for event in EventFileLoader(str(file)).Load()]
    return [event.step for event in events if any(v.tag == "update/learning_rate" for v in event.summary.value)]


def test_going_back_gives_one_curve_and_keeps_what_it_abandons(tmp_path):
    settings = {"report_every": 1e-4, "eval_every": 1e6, "eval_episodes": 2, "anneal_lr": False, **CARTPOLE}
    early = run_here(tmp_path, steps=640, **settings)
    shutil.copy(tmp_path / "latest.pt", tmp_path / "step-640.pt")
    run_here(tmp_path, resume=tmp_path, steps=16_000, eval_every=1e6)
    shutil.copy(tmp_path / "latest.pt", tmp_path / "step-16000.pt")
    before, steps_before = contents(tmp_path), event_steps(tmp_path)
    assert Checkpoint.read(tmp_path / "best.pt").progress.steps == 16_000

    result = run_here(tmp_path, resume=tmp_path / "step-640.pt", steps=1280, eval_every=1e6)
    progress = [row["steps"] for row in read_rows(tmp_path / "progress.jsonl")]
    assert progress == sorted(progress) == event_steps(tmp_path)
    assert (progress[-1], a3c.load(tmp_path).steps <= 1280) == (1280, True)
    assert len(list(read_rows(tmp_path / "episodes.jsonl"))) == result.episodes
    kept = contents(tmp_path / "abandoned-1")
    assert all(kept[name] == before[name] for name in ("latest.pt", "best.pt", "step-16000.pt"))
    assert kept["later-episodes.jsonl"].splitlines() == before["episodes.jsonl"].splitlines()[early.episodes :]
    assert event_steps(tmp_path / "abandoned-1") == [step for step in steps_before if step > 640] != []


def test_an_older_checkpoint_that_was_copied_over_the_latest_loses_no_log(tmp_path):
    run_here(tmp_path, steps=640, **CARTPOLE)
    early = (tmp_path / "latest.pt").read_bytes()
    run_here(tmp_path, resume=tmp_path, steps=3200)
    (tmp_path / "latest.pt").write_bytes(early)
    run_here(tmp_path, resume=tmp_path)
    assert list(read_rows(tmp_path / "abandoned-1/later-progress.jsonl"))[-1]["steps"] == 3200


@pytest.mark.parametrize("name", ["config.toml", "best.pt", "step-9999.pt", "episodes.jsonl", "launches.jsonl"])
@pytest.mark.parametrize("way", ["file", "folder", "if it exists"])
def test_a_checkpoint_among_somebody_elses_files_is_not_resumed_there(tmp_path, name, way):
    shutil.copy(STORED / "latest.pt", tmp_path)
    (tmp_path / name).write_text('env = "CartPole-v1"  # my own\n')
    before = contents(tmp_path)
    ways = {"file": {"resume": tmp_path / "latest.pt"}, "folder": {"resume": tmp_path}}
    with pytest.raises(a3c.BadInput, match=f"would overwrite .*{name}: move it"):
        run_here(tmp_path, **ways.get(way, {"resume_if_exists": True}))
    assert contents(tmp_path) == before


def test_a_runs_own_files_go_on_without_its_logs(tmp_path):
    for name in ("latest.pt", "best.pt", "config.toml"):
        shutil.copy(STORED / name, tmp_path)
    assert run_here(tmp_path, resume=tmp_path, steps=2000).steps >= 2000


def test_another_programs_events_are_left_alone(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        writer.add_scalar("mine", 1.0, 10**6)
    ((name, content),) = contents(tmp_path).items()
    run_here(tmp_path, steps=320, **CARTPOLE)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize("workers", [0, 1])
def test_a_launch_with_nothing_left_to_train_scores_the_last_weights(tmp_path, workers):
    first = run_here(tmp_path, steps=320, **CARTPOLE)
    run_here(tmp_path, resume=tmp_path, workers=workers, eval_every=1e6)
    assert [row["steps"] for row in read_rows(tmp_path / "evals.jsonl")] == [first.steps]


@pytest.mark.parametrize("name", ["step-1.pt", "latest.pt"])
def test_another_runs_checkpoint_is_refused_in_this_ones_folder(tmp_path, name):
    for seed in (0, 1):
        run_here(tmp_path / str(seed), steps=100, seed=seed, eval_every=1e6, eval_episodes=1, **CARTPOLE)
    stranger = shutil.copy(tmp_path / "1/latest.pt", tmp_path / "0" / name)
    with pytest.raises(a3c.BadInput, match=r"from another run .* use --init-from"):
        run_here(tmp_path / "0", resume=stranger)


@pytest.mark.parametrize("kept", [0, 1, 29_999, 30_000, 40_000])
def test_the_log_of_episodes_is_cut_in_place(tmp_path, kept):
    lines = [json.dumps({"steps": steps, "pad": "x" * 60}).encode() + b"\n" for steps in range(30_000)]
    (log := tmp_path / "episodes.jsonl").write_bytes(b"".join(lines) + b'{"torn')
    inode = log.stat().st_ino
    rewind_logs(tmp_path, Progress(episodes=kept))
    assert (log.read_bytes(), log.stat().st_ino) == (b"".join(lines[:kept]), inode)


def test_the_log_of_episodes_grows_by_the_logarithm_and_keeps_every_sum(tmp_path, monkeypatch):
    def logged(folder):
        run_here(folder, steps=3000, lr=0, **CARTPOLE)
        run_here(folder, resume=folder, steps=12_000)
        return list(read_rows(folder / "episodes.jsonl"))

    single = [row["score"] for row in logged(tmp_path / "single")]
    monkeypatch.setattr(episodes, "SINGLE_EPISODES", 8)
    rows = logged(tmp_path / "means")
    # Each doubling adds 4 rows, and each launch may end with a short one.
    assert len(rows) <= 8 + 4 * math.ceil(math.log2(len(single) / 8)) + 2 < len(single) / 10
    ends = list(itertools.accumulate(row.get("episodes", 1) for row in rows))
    assert ends[-1] == len(single)
    means = [statistics.fmean(single[start:end]) for start, end in itertools.pairwise([0, *ends])]
    assert [row["score"] for row in rows] == pytest.approx(means)


def test_a_damaged_best_checkpoint_costs_only_a_warning(tmp_path, capsys):
    run_here(tmp_path, steps=100, **CARTPOLE)
    (tmp_path / "best.pt").write_bytes(b"PK")
    with pytest.warns(UserWarning, match=r"best\.pt is truncated.*using latest\.pt"):
        assert a3c.load(tmp_path).steps == 320
    run_here(tmp_path, resume=tmp_path, steps=640, eval_every=1e6)
    assert "the run goes on without it" in capsys.readouterr().err
    assert a3c.load(tmp_path / "best.pt").steps == 640


def test_a_folder_whose_evaluations_stopped_early_opens_at_its_last_weights(tmp_path):
    run_here(tmp_path, steps=3200, eval_every=1e6, **CARTPOLE)
    run_here(tmp_path, resume=tmp_path, steps=3840, eval_every=0)
    assert a3c.load(tmp_path).steps == 3200
    run_here(tmp_path, resume=tmp_path, steps=6400, eval_every=0)
    assert a3c.load(tmp_path / "best.pt").steps == 3200
    with pytest.warns(UserWarning, match=r"using latest\.pt, since only the first 3,200 steps of 6,400"):
        assert a3c.load(tmp_path).steps == 6400


def test_scores_keep_their_significant_digits():
    assert list(map(score_text, [0.9512, 0.00012345, -3.14159, 21, 1234.56])) == [
        "0.951",
        "0.000123",
        "-3.14",
        "21.0",
        "1,234.6",
    ]
