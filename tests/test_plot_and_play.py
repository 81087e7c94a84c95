"""Curves against arithmetic, and videos against an outside reader."""

import csv
import json
import re

import av
import pytest
from PIL import Image

import a3c
from a3c import play, plot
from a3c.config.files import to_toml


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
        (folder / "config.toml").write_text(to_toml(a3c.Config(**settings).saved()))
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
            ["lr 0.001|2|0.25|2|0|4", "lr 0.001|2|0.5|20|10|30", "lr 0.5|1|0.25|1|1|1", "lr 0.5|1|0.5|2|2|2"],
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
    for words in ("lr 0.001 (2 seeds)", "last 100 training episodes", "muupan/async-rl"):
        assert words in (tmp_path / "p.svg").read_text()
    assert Image.open(tmp_path / "curves.png").format == "PNG"


@pytest.mark.parametrize("env", ["Breakout", "ALE/SpaceInvaders-v5", "QbertNoFrameskip-v4"])
def test_published_curves_go_only_with_a_game_played_as_theirs_was(runs, tmp_path, env):
    (tmp_path / "runs/a/config.toml").write_text(to_toml(a3c.Config(env=env).saved()))
    assert plot.main(["runs/a", "--out", "p.svg"]) == 0
    picture = (tmp_path / "p.svg").read_text()
    is_sticky = env.endswith("v5")
    assert ("async-rl" in picture or "rl-trained-agents" in picture) != is_sticky


@pytest.mark.parametrize(
    ("command", "line", "cause"),
    [
        (plot, "nowhere", "no run in nowhere"),
        (plot, "runs --group-by gama", "the nearest is --gamma"),
        (plot, "runs --out p.doc", "end its name with .png"),
        (play, "pong --video no/folder.mp4", "cannot write"),
        (play, "pang", "the shipped agents are breakout, pong"),
    ],
)
def test_bad_input(runs, capsys, command, line, cause):
    assert command.main(line.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("agent", "suffix"), [("pong", "mp4"), ("breakout", "gif")])
def test_a_shipped_agent_is_recorded_playing_well(tmp_path, capsys, agent, suffix):
    file = tmp_path / f"game.{suffix}"
    assert play.main([agent, "--video", str(file), "--length", "8s", "--speed", "5"]) == 0
    score = re.search(r"score (\d+) in 600 steps", capsys.readouterr().out)[1]
    assert int(score) >= 4  # in as many steps, random play gets about -13 in Pong and 1 in Breakout
    with av.open(file) as video:
        assert 110 < len(list(video.decode(video=0))) <= 121  # a GIF merges equal frames
