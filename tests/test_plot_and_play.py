"""Curves against arithmetic, and videos against an outside reader."""

import csv
import json
import re
import shutil
from functools import partial

import av
import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence
from rig import untried

import a3c
from a3c import play, plot
from a3c.evaluation.video import video_bytes
from a3c.store.config_file import to_toml


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, settings, scores in [
        ("a", {"seed": 0}, [0, 10, 20]),
        ("b", {"seed": 1}, [4, 30]),
        ("c", {"lr": 0.5}, [1, 2]),
        ("aborted", {"seed": 9}, []),
    ]:
        (folder := tmp_path / "runs" / name).mkdir(parents=True)
        (folder / "config.toml").write_text(to_toml(untried(**settings)))
        rows = [
            {"steps": 4e6 * n, "seconds": 900 * n, "cpu_seconds": 1800 * n, "score": score}
            for n, score in enumerate(scores, start=1)
        ]
        (folder / "progress.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"torn')
        (folder / "evals.jsonl").write_text(json.dumps({"steps": 6e6, "mean": sum(scores)}) * bool(scores))


@pytest.mark.parametrize(
    ("line", "table"),
    [
        (
            "runs --x hours",
            ["lr 0.002|2|0.25|2|0|4", "lr 0.002|2|0.5|20|10|30", "lr 0.5|1|0.25|1|1|1", "lr 0.5|1|0.5|2|2|2"],
        ),
        ("runs/a --smooth 2", ["breakout|1|4000000|0|0|0", "breakout|1|8000000|5|5|5", "breakout|1|12000000|15|15|15"]),
        (
            "runs --score evaluation --x core-hours --group-by seed",
            ["seed 0|2|0.75|16.5|3|30", "seed 1|1|0.75|34|34|34"],
        ),
    ],
)
def test_the_table_by_hand(runs, tmp_path, line, table):
    assert plot.main([*line.split(), "--out", "t.csv"]) == 0
    assert ["|".join(row) for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())][1:] == table


def test_a_picture_states_its_method_and_shows_the_published_curves(runs, tmp_path):
    assert plot.main(["runs", "--out", "p.svg"]) == plot.main(["runs", "--out", "p.pdf"]) == plot.main(["runs"]) == 0
    for words in ("lr 0.002 (2 seeds: a, b)", "lr 0.5 (c)", "last 100 training episodes", "muupan/async-rl"):
        assert words in (tmp_path / "p.svg").read_text()
    assert Image.open(tmp_path / "curves.png").format == "PNG"


@pytest.mark.parametrize("env", ["Breakout", "ALE/SpaceInvaders-v5", "QbertNoFrameskip-v4"])
def test_published_curves_go_only_with_a_game_played_as_theirs_was(runs, tmp_path, env):
    (tmp_path / "runs/a/config.toml").write_text(to_toml(untried(env=env)))
    assert plot.main(["runs/a", "--out", "p.svg"]) == 0
    picture = (tmp_path / "p.svg").read_text()
    is_sticky = env.endswith("v5")
    assert ("async-rl" in picture or "rl-trained-agents" in picture) != is_sticky


def test_a_single_run_has_its_name_and_no_band(runs, tmp_path):
    (tmp_path / "runs/a").rename(tmp_path / "runs/first-attempt")
    assert plot.main(["runs/first-attempt", "--out", "one.svg"]) == plot.main(["runs", "--out", "all.svg"]) == 0
    one, several = ((tmp_path / name).read_text() for name in ("one.svg", "all.svg"))
    assert "<!-- first-attempt -->" in one
    assert (one.count("PolyCollection"), several.count("PolyCollection")) == (0, 1)


@pytest.mark.slow
def test_runs_from_functions_go_by_what_those_made(tmp_path):
    for name, task in {"a": "CartPole-v1", "b": "CartPole-v1", "c": "FrozenLake-v1"}.items():
        config = a3c.Config(steps=1000, workers=0, eval_every=0, run_dir=tmp_path / name)
        a3c.run(config, env_fn=partial(gymnasium.make, task), quiet=True)
    assert plot.main([str(tmp_path), "--out", str(tmp_path / "p.svg")]) == 0
    picture = (tmp_path / "p.svg").read_text()
    assert "<!-- CartPole-v1 (custom) -->" in picture
    assert "<!-- FrozenLake-v1 (custom) -->" in picture
    assert "env_fn" not in picture
    assert "PolyCollection" not in picture  # the two with one seed may have run any code, so they are no repeats


def test_an_id_that_was_registered_anew_is_another_experiment(runs, tmp_path):
    for name, meaning in {"a": "Maze(size=5)", "b": "Maze(size=9)"}.items():
        (tmp_path / "runs" / name / "launches.jsonl").write_text(json.dumps({"registration": meaning}))
    assert groups_of(tmp_path, "runs/a", "runs/b") == {"breakout, Maze(size=5)": "1", "breakout, Maze(size=9)": "1"}


def variant(tmp_path, name, **settings):
    folder = shutil.copytree(tmp_path / "runs/a", tmp_path / "more" / name)
    (folder / "config.toml").write_text(to_toml(untried(**settings)))
    return folder


def groups_of(tmp_path, *words):
    assert plot.main([*words, "--out", "t.csv"]) == 0
    return {row["group"]: row["seeds"] for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())}


@pytest.mark.parametrize(
    ("name", "axis", "splits"),
    [("replay_size", "steps", True), ("workers", "steps", True), ("report_every", "hours", False)],
)
def test_only_runs_of_one_experiment_count_as_seeds(runs, tmp_path, name, axis, splits):
    for seed in (0, 1):
        variant(tmp_path, str(seed), algorithm="double-dqn", seed=seed, **{name: 1000 + seed})
    expected = {f"{name} 1000": "1", f"{name} 1001": "1"} if splits else {"breakout": "2"}
    assert groups_of(tmp_path, "more", "--x", axis) == expected


def test_tasks_never_share_a_band(runs, tmp_path):
    variant(tmp_path, "pong", env="Pong")
    assert groups_of(tmp_path, "runs/a", "more", "--group-by", "seed").keys() == {
        "env Breakout, seed 0",
        "env Pong, seed 0",
    }


def test_copies_and_damage_are_named_and_left_out(runs, tmp_path, capsys):
    variant(tmp_path, "copy")
    (variant(tmp_path, "nameless") / "config.toml").unlink()
    log = tmp_path / "runs/b/progress.jsonl"
    log.write_text('\0\0\n{"steps": 1}\n{"steps": 2, "score": "x"}\n{"steps": 3, "score": NaN}\n' + log.read_text())
    assert groups_of(tmp_path, "runs/a", "runs/b", "more") == {"breakout": "2"}
    said = capsys.readouterr().err
    for named in ("left out 4 of the 6 rows of runs/b/progress.jsonl", "copies of one run", "nameless/config.toml"):
        assert named in said


def test_a_legend_of_many_runs_fits_and_shows_text_as_it_is(runs, tmp_path):
    for number in range(40):
        variant(tmp_path, str(number), env="_m:Task-v0", env_kwargs={"name": "$a_b_$", "n": number, "x": "wide " * 9})
    assert plot.main(["more", "--out", "p.svg"]) == plot.main(["more"]) == 0
    assert (tmp_path / "p.svg").read_text().count("$a_b_$") == 40
    picture = np.array(Image.open(tmp_path / "curves.png").convert("L"))
    assert picture[[0, -1]].min() == picture[:, [0, -1]].min() == 255


def test_a_full_disk_is_named(runs, tmp_path, capsys):
    (tmp_path / ".t.csv.partial").symlink_to("/dev/full")
    assert plot.main(["runs/a", "--out", "t.csv"]) == 1
    assert capsys.readouterr().err == "error: cannot write t.csv: No space left on device\n"


@pytest.mark.parametrize("fps", [15, 60, 125])
def test_a_gif_plays_at_its_true_speed(tmp_path, fps):
    frames = (np.full((8, 8, 3), shade, np.uint8) for shade in range(2 * fps))
    (tmp_path / "a.gif").write_bytes(video_bytes(frames, fps, ".gif"))
    with Image.open(tmp_path / "a.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert (sum(durations), min(durations) >= 20) == (pytest.approx(2000, abs=20), True)


@pytest.mark.parametrize(
    ("command", "line", "cause"),
    [
        (plot, "nowhere", "no run in nowhere"),
        (plot, "runs --group-by gama", "the nearest is --gamma"),
        (plot, "runs --out p.doc", "end its name with .png"),
        (play, "pong --video no/folder.mp4", "cannot write"),
        (play, "pang", "the shipped agents are breakout, breakout-2, breakout-deepmind, pong, pong-2"),
    ],
)
def test_bad_input(runs, capsys, command, line, cause):
    assert command.main(line.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("agent", "suffix"),
    [("pong", "mp4"), ("pong-2", "mp4"), ("breakout", "gif"), ("breakout-2", "mp4"), ("breakout-deepmind", "mp4")],
)
def test_a_shipped_agent_is_recorded_playing_well(tmp_path, capsys, agent, suffix):
    file = tmp_path / f"game.{suffix}"
    assert play.main([agent, "--video", str(file), "--length", "8s", "--speed", "5"]) == 0
    score = re.search(r"score (\d+) in 600 steps", capsys.readouterr().out)[1]
    assert int(score) >= 4  # in as many steps, random play gets about -13 in Pong and 1 in Breakout
    with av.open(file) as video:
        assert 110 < len(list(video.decode(video=0))) <= 121  # a GIF merges equal frames
