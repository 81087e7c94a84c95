"""Flags and config files as people type them, and bad input of every kind."""

import codecs
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from rig import untried

from a3c import play, sweep, train
from a3c.arguments import Arguments
from a3c.cli.flags import parse_with_settings
from a3c.store.config_file import read_table, to_toml


def parsed(*words):
    return parse_with_settings(Arguments("train", ""), list(map(str, words))).config()


def test_the_deepmind_recipe_is_the_papers():
    expected = {"steps": 80_000_000, "actor_learners": 16, "t_max": 5, "gamma": 0.99, "gae_lambda": 1, "lr": 7e-4}
    expected |= {"rmsprop_alpha": 0.99, "rmsprop_eps": 0.1, "rmsprop_eps_inside_root": True, "max_grad_norm": 40}
    expected |= {"entropy_weight": 0.01, "value_weight": 0.25, "reward_clip": 1, "noop_max": 30, "model": "paper"}
    assert untried(recipe="deepmind").values().items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        *((f"--steps {steps}", "steps", 80_000_000) for steps in ("80M", "8e7", "80_000_000", "80,000,000", "0.08g")),
        ("--time-limit=1h30m", "time_limit", 5400),
        ("--eval-every 1m", "eval_every", 60),
        ("--hidden 16,128", "hidden", (16, 128)),
        ("--T_MAX 7", "t_max", 7),
        ("--Optimizer ADAM", "optimizer", "adam"),
        ("--target-score -1e3", "target_score", -1000),
        ("--no-anneal-lr", "anneal_lr", False),
        ("--lstm", "lstm", True),
        ("--max-grad-norm None", "max_grad_norm", None),
        ("--hidden 512,128", "hidden", (512, 128)),
        ("--env-kwargs a=1.5,b=[1,2],c=4x4,d=False", "env_kwargs", {"a": 1.5, "b": [1, 2], "c": "4x4", "d": False}),
        ('--env-kwargs {"a":null}', "env_kwargs", {"a": None}),
        ("--env-kwargs a=(1,2);b={0:1} --env-kwargs c=x", "env_kwargs", {"a": (1, 2), "b": {0: 1}, "c": "x"}),
        ("--wrappers a:A,b:B --wrappers c:C", "wrappers", ("a:A", "b:B", "c:C")),
        ("--run-dir ~/é", "run_dir", str(Path.home() / "é")),
    ],
)
def test_flags_as_people_type_them(line, name, value):
    assert getattr(parsed(*line.split()), name) == value


TEXT = "# café\nEnv = 'CartPole-v1'\nt-max = 7  # short\nSTEPS = '80M'\nlr = 1e-4\nrun_dir = 'my é'\n"
TEXT += "[env-kwargs]\ng = 9.8\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16"],
)
def test_flags_override_the_file_which_overrides_the_recipe(tmp_path, content):
    (file := tmp_path / "my settings é.toml").write_bytes(content)
    config = parsed("--config", file, "--lr", 0.5, "--recipe", "deepmind")
    assert (config.env, config.t_max, config.steps, config.run_dir) == ("CartPole-v1", 7, 80_000_000, "my é")
    assert (config.env_kwargs, config.lr, config.rmsprop_eps) == ({"g": 9.8}, 0.5, 0.1)


def test_saved_settings_come_back_the_same(tmp_path):
    config = untried(recipe="control", hidden=[3], wrappers="a:B,c:D", env_kwargs={"a": (None, {0: 1}), "b": "x='y' #"})
    (tmp_path / "config.toml").write_text(to_toml(config))
    assert untried(**read_table(tmp_path / "config.toml")) == config


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys, restored_signals):
    """Run the command here, expect exit status 2 and nothing made, and return what it said."""

    def run(*words):
        before = set(tmp_path.rglob("*"))
        assert train.main(["--workers", "0", *words]) == 2
        assert set(tmp_path.rglob("*")) == before
        out, err = capsys.readouterr()
        assert (out, err.count("error: "), "Traceback" in err) == ("", 1, False)
        return err

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--env Brekout", "the nearest is Breakout"),
        ("--env cartpole", "the nearest is CartPole-v1"),
        ("--env Joust", "two players"),
        ("--env ALE/Pong-v4", "did you mean ALE/Pong-v5"),
        ("--env nowhere:Task-v0", "No module named 'nowhere'"),
        ("--env CartPole-v1 --env-kwargs gravity=1", "gravity"),
        ("--env CartPole-v1 --wrappers os:nothing", "no attribute 'nothing'"),
        ("--env CartPole-v1 --model paper", "use --model mlp"),
        ("--env CartPole-v1 --noop-max 5", "it needs an Atari game"),
        ("--env CartPole-v1 --min-std 0.5", "it needs continuous actions"),
        ("--env CartPole-v1 --adam-eps 0.1", "it needs --optimizer adam"),
        ("--env <env_fn>", "pass that to a3c.run"),
        ("--workers 5000", "from 0 to 1,024"),
        ("--steps 0", "--steps must be a whole number"),
        ("--lr nan", "--lr must be a number in [0, 1]"),
        ("--model natur", "the nearest is nature"),
        ("--learning-rate 0.1", "the nearest is --lr"),
        ("--lr", "but it has no value"),
        ("--no-lr", "not False"),
        ("stray", "belongs to no flag"),
        ("--algorithm sacc", "the nearest is sac"),
        ("--tau 0.1", "it needs --algorithm sac or lac"),
        ("--recipe-version 1", "is gone"),
        ("--wokers 2", "the nearest is --workers"),
        ("--optimizer adam --rmsprop-eps 0.1", "it needs --optimizer rmsprop"),
        ("--resume nowhere", "no run to resume"),
        ("--resume-if-exists", "needs --run-dir"),
        ("--config nowhere.toml", "No such file"),
        ("--run-dir /proc/run", "cannot make the folder"),
        pytest.param(
            "--eval-device cuda", "use cpu or auto", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU")
        ),
    ],
)
def test_bad_input_names_its_cause(refusal, line, cause):
    assert cause in refusal(*line.split())


def test_an_engine_that_was_not_built_is_refused(refusal, monkeypatch):
    monkeypatch.setattr("a3c.engines.native.loading._extension", None)
    assert "were not built" in refusal("--engine", "native")


def test_all_problems_are_reported_at_once(refusal):
    Path("bad.toml").write_text("gama = 0.9\nt_max = -1\n")
    said = refusal("--config", "bad.toml", "--lr", "fast", "--env", "Pang", "--nope")
    for cause in ("5 problems", "the nearest is --gamma", "--t-max must", "--lr must", "is Pong", "--nope"):
        assert cause in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"#" * 2**21, "1 MiB"),
        (b"# \xe9", "UTF-8"),
        (b"lr: 1", "line 1"),
        (b"lr = 1\nsteps = 80M", 'line 2, column 11); text needs quotes, as in steps = "80M"'),
        (b"run_dir = 1.10", "must be a path, as text"),
        (b"[optimiser]\nlr = 1", "no setting --optimiser"),
        (b"t-max=1\nt_max=2", "twice"),
        (b"lstm = true\n[env_kwargs]\nlstm = False", "line 3"),
    ],
    ids=[
        "empty",
        "huge",
        "Latin-1",
        "YAML",
        "bare text",
        "a number for text",
        "a table",
        "twice",
        "a bare value in a table",
    ],
)
def test_a_file_that_cannot_be_a_config(refusal, content, cause):
    Path("bad.toml").write_bytes(content)
    assert cause in refusal("--config", "bad.toml")


def test_run_breakout_passes_any_argument_through_as_text(tmp_path):
    shutil.copy(Path(__file__).parent.parent / "run_breakout.sh", tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, body in {"install.sh": "", ".venv/bin/python": 'printf "%s\\0" "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    words = ["--run-dir", "a b", "$(echo no)", "*", "", "'é\"", "x\ny"]
    shown = subprocess.check_output([tmp_path / "run_breakout.sh", *words])
    assert os.fsdecode(shown).split("\0") == ["-m", "a3c.train", *words, ""]


@pytest.mark.parametrize(
    ("line", "readings"),
    [
        ("--eval-every 1M", ("60 seconds", "1 million steps")),
        ("--checkpoint-every 0.5M", ("30 seconds", "0.5 million steps")),
        ("--hidden 1,024", ("1024", "1 and 24")),
        ("--hidden 8,192", ("8192", "8 and 192")),
        ("--hidden 256,1,500", ("1500", "1 and 500")),
        ("--steps 80.000", ("80 or 80000",)),
        ("--env-kwargs size=10,000", ("10000", "10 and 0")),
    ],
)
def test_a_value_with_two_readings_is_refused_with_both(refusal, line, readings):
    said = refusal(*line.split())
    assert all(reading in said for reading in (line, *readings))


def test_the_other_ways_in_refuse_two_readings_too(refusal, capsys):
    Path("bad.toml").write_text("eval_every = '1M'\nhidden = '1,024'\n")
    assert refusal("--config", "bad.toml").count("could mean") == 2
    assert play.main(["pong", "--length", "1M"]) == 2
    assert sweep.main(["--grid", "t-max=1,024"]) == 2
    assert capsys.readouterr().err.count("could mean") == 2


def help_of(capsys, *words):
    """Return the text of `--help`, and the default that it shows for each flag."""
    with pytest.raises(SystemExit, match="0"):
        parsed(*words, "--help")
    text = capsys.readouterr().out
    entries = re.findall(r"(?ms)^  (--[\w-]+) (.*?)(?=^  --|^\S|\Z)", text)
    return text, {name: about.rpartition("[")[2].strip("]\n ") for name, about in entries}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"--steps": "3,500,000", "--lr": "0.002", "--model": "slim"}),
        ("--env Pendulum-v1", {"--lr": "0.0004", "--model": "mlp", "--normalize-rewards": "on"}),
        ("--env CartPole-v1 --algorithm double-dqn", {"--steps": "1M", "--replay-size": "20,000"}),
        ("--recipe deepmind --lr bad --nope", {"--steps": "80M", "--lr": "0.0007"}),
        ("--env nowhere:Task-v0", {"--steps": "3,500,000"}),
    ],
)
def test_help_shows_the_defaults_of_the_task_named_with_it(capsys, line, expected):
    text, defaults = help_of(capsys, *line.split())
    assert defaults.items() >= expected.items()
    assert text.index("\nthe optimiser:") < text.index("  --rmsprop-eps") < text.index("\nevaluation:")


def test_help_opens_with_the_usual_settings_and_has_one_algorithms_options(capsys):
    text, defaults = help_of(capsys, "--algorithm", "sarsa")
    assert {"--env", "--workers", "--steps", "--lr"} <= set(list(defaults)[:10])
    assert ("--final-epsilon" in defaults, defaults.keys() & {"--gae-lambda", "--tau", "--ray"}) == (True, set())
    assert text.index("the usual settings") < text.index("the options of sarsa") < text.index("the task:")
