"""One short run of real Breakout, looked at from every side, and the other commands on its result."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import torch
from live import ENVIRONMENT, command
from rig import run_here
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.config.settings import FOLDER_SETTINGS
from a3c.store.files import read_rows
from a3c.supervisor.supervisor import POLL_SECONDS
from a3c.trainers import A3C


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("a home with spaces é")
    flags = "--workers 2 --recipe deepmind --steps 6k --eval-episodes 3 --eval-device cpu"
    at_each_poll = ["--report-every", POLL_SECONDS, "--keep-every", POLL_SECONDS]  # a fast CPU is done in 0.4 s
    done = command("train", *flags.split(), *at_each_poll, cwd=home)
    assert done.returncode == 0, done.stderr
    (done.folder,) = (home / "runs").iterdir()
    return done


def rows(run, log):
    return list(read_rows(run.folder / f"{log}.jsonl"))


def test_it_says_what_it_runs_and_how_it_ended(run):
    for fact in ("Breakout", "no sticky actions", "skip 4", "engine    native", "2 x 8 lanes", "tensorboard --logdir"):
        assert fact in run.stderr
    assert "\x1b" not in run.stderr
    assert run.stdout.startswith(f"runs/{run.folder.name}: finished after 6,")


def test_the_logs_agree_with_each_other(run):
    *_, last = rows(run, "progress")
    episodes = rows(run, "episodes")
    assert 6000 <= last["steps"] <= 6000 + 2 * 40
    assert (last["frames"], last["episodes"], last["stopped"]) == (4 * last["steps"], len(episodes), "steps")
    assert last["score"] == pytest.approx(sum(row["score"] for row in episodes) / len(episodes))
    assert {row["worker"] for row in episodes} == {0, 1}
    assert min(row["length"] for row in episodes) > 100  # five lives; one lasts about 25 steps
    assert rows(run, "launches")[0]["protocol"]["game"] == "breakout"
    assert last["scalars"]["update/learning_rate"] < 2e-5


def test_the_config_is_whole_and_is_taken_back(run):
    saved = tomllib.loads((run.folder / "config.toml").read_text())
    assert saved.keys() == {"format", "checksums", *A3C.Options.declared} - set(FOLDER_SETTINGS)
    config = a3c.Config(**saved)
    assert (config.workers, saved["envs_per_worker"], config.steps, config.rmsprop_eps) == (2, 8, 6000, 0.1)


def test_tensorboard_reads_everything(run):
    events = EventAccumulator(str(run.folder)).Reload()
    assert set(events.Tags()["scalars"]) >= {
        *("episode_score/training", "episode_score/evaluation", "speed/steps_per_second"),
        *("loss/policy", "loss/value", "loss/entropy", "loss/explained_variance"),
        *("update/gradient_norm", "update/share_clipped", "update/learning_rate", "update/policy_lag"),
        *(f"microseconds_per_step/{phase}" for phase in ("emulator", "preprocess", "forward", "update")),
        *("system/cpu_cores_busy", "system/memory_mib"),
    }
    assert events.Scalars("episode_score/evaluation")[-1].step == rows(run, "evals")[-1]["steps"]
    assert b"rmsprop_eps = 0.1" in events.Tensors("config/text_summary")[0].tensor_proto.string_val[0]


def test_checkpoints_are_plain_torch(run):
    saved = torch.load(run.folder / "latest.pt", weights_only=True)
    assert saved["steps"] == rows(run, "progress")[-1]["steps"]
    assert saved["model"]["convs.0.weight"].shape == (16, 4, 8, 8)
    assert all(tensor.is_contiguous() for tensor in saved["model"].values())
    assert all(state["square_avg"].any() for state in saved["optimizer"]["state"].values())
    kept = next(run.folder.glob("step-*.pt"))
    assert kept.name == f"step-{torch.load(kept, weights_only=True)['steps']}.pt"


@pytest.mark.slow
def test_evaluate_repeats_the_evaluators_games_from_best_pt(run):
    best = max(reversed(rows(run, "evals")), key=lambda row: row["mean"])
    done = command("evaluate", run.folder, "--episodes", 3, "--seed", best["seed"], "--device", "cpu", "--json")
    result = json.loads(done.stdout)
    assert (result["scores"], result["mean"], result["steps"]) == (best["scores"], best["mean"], best["steps"])


@pytest.mark.slow
def test_a_last_evaluation_that_is_cut_short_gives_the_command_that_scores_the_final_weights(tmp_path):
    flags = ["--env", "CartPole-v1", "--workers", 1, "--steps", 400, "--eval-episodes", 10_000]
    done = command("train", *flags, "--final-eval-limit", 0.001, "--run-dir", tmp_path / "my run")
    advice = (done.stdout + done.stderr).split("score them on whole games with: ")[1].splitlines()[0]
    python, *words = shlex.split(advice)
    assert shutil.which(python) == sys.executable
    assert words == ["-m", "a3c.evaluate", str(tmp_path / "my run")]
    result = json.loads(command("evaluate", words[-1], "--episodes", 1, "--json").stdout)
    assert result["steps"] == list(read_rows(tmp_path / "my run/progress.jsonl"))[-1]["steps"]


def test_a_loaded_agent_plays_its_own_pipeline_and_refuses_another(run):
    agent = a3c.load(run.folder)
    env = agent.make_env()
    observation, _ = env.reset(seed=0)
    agent.reset(seed=0)
    assert {agent.act(observation) for _ in range(50)} == {0, 1, 2, 3}
    assert len({agent.act(observation, greedy=True) for _ in range(10)}) == 1
    for wrong in (observation / 255, observation.transpose(2, 0, 1)):
        with pytest.raises(a3c.BadInput, match=r"has uint8 \[84, 84, 4\].*bilinear 84x84"):
            agent.act(wrong)


@pytest.mark.parametrize("env", ["Pong", "Pendulum-v1"])
def test_one_process_is_repeatable_bit_for_bit(tmp_path, env):
    def weights(name, seed):
        result = run_here(tmp_path / name, env=env, envs_per_worker=2, steps=400, seed=seed)
        return torch.cat([weight.flatten() for weight in torch.load(result.run_dir / "latest.pt")["model"].values()])

    first = weights("a", 1)
    assert torch.equal(first, weights("b", 1))
    assert not torch.equal(first, weights("c", 2))


@pytest.mark.slow
def test_a_terminal_gets_a_live_line_and_its_cursor_back(tmp_path):
    reader, terminal = pty.openpty()
    line = [
        sys.executable,
        "-m",
        "a3c",
        "train",
        "--env=CartPole-v1",
        "--workers=0",
        "--time-limit=1.5",
        "--eval-every=0",
    ]
    subprocess.run(line, cwd=tmp_path, env=ENVIRONMENT | {"TERM": "xterm"}, stderr=terminal, check=True)
    shown = os.read(reader, 2**16).decode()
    assert shown.count("steps/s") > 1
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l") >= 0


@pytest.mark.slow
def test_bench_reports_each_number_of_workers():
    done = command("bench", "--workers", 2, "--envs-per-worker", 1, "--seconds", 1, "--json")
    table = json.loads(done.stdout)
    assert [(row["workers"], row["lanes"]) for row in table] == [(1, 1), (2, 2)]
    assert all(row["share_of_ceiling"] == row["steps_per_second"] / row["ceiling"] for row in table)
    assert all(row["ceiling"] == row["emulators_alone"]["builtin"] != row["emulators_alone"]["ale"] for row in table)
    assert list(table[0]["microseconds_per_step"]) == ["emulator", "preprocess", "forward", "update"]
