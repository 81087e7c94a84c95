"""Choosing an emulator, in a run and in the environments that stand alone."""

import gc
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from rig import run_here, untried

import a3c
import envs
from a3c.store.files import read_rows
from envs.atari import emulators
from envs.atari.console.games import table
from envs.atari.names import AtariProtocol

SHORT = AtariProtocol("breakout", sticky_actions=0.25, max_frames=250)


def launches(folder):
    return list(read_rows(folder / "launches.jsonl"))


def test_both_emulators_train_the_same_weights_and_a_resume_may_change_them(tmp_path, capsys):
    settings = {"env": "ALE/Breakout-v5", "envs_per_worker": 2, "max_frames": 300, "full_action_space": True}
    for first, second in [("auto", "ale"), ("ale", "builtin")]:
        run_here(tmp_path / first, steps=200, emulator=first, **settings)
        gc.collect()
        run_here(tmp_path / first, steps=400, emulator=second, resume=tmp_path / first, envs_per_worker=2)
    one, other = (torch.load(tmp_path / name / "latest.pt")["model"] for name in ("auto", "ale"))
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert len(one["head.bias"]) == 18 + 1
    assert [row["emulator"] for row in launches(tmp_path / "auto")] == ["builtin", "ale"]
    assert "emulator  the built-in console" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "fault", "reason"),
    [
        ({"env": "Tetris"}, {}, "does not have tetris"),
        ({"env": "Pong", "env_kwargs": {"mode": 1}}, {}, "does not take --env-kwargs mode"),
        ({"env": "Pong"}, {"md5": "0"}, "is not the ROM"),
        ({"env": "Pong"}, {"top_line": 30}, "differs from the installed ale-py"),
        ({"env": "Pong"}, {"actions": [0, 1]}, "differs from the installed ale-py"),
    ],
)
def test_auto_falls_back_and_says_why_where_builtin_refuses(tmp_path, monkeypatch, settings, fault, reason):
    monkeypatch.setitem(table(), "pong", replace(table()["pong"], **fault))
    monkeypatch.setattr(emulators, "_why_not_builtin", emulators._why_not_builtin.__wrapped__)
    run_here(tmp_path / "auto", steps=20, envs_per_worker=1, **settings)
    (launch,) = launches(tmp_path / "auto")
    assert launch["emulator"] == "ale"
    assert reason in launch["emulator_detail"]
    with pytest.raises((a3c.BadInput, envs.TaskError), match=reason):
        run_here(tmp_path / "builtin", emulator="builtin", **settings)
    assert not (tmp_path / "builtin").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Breakout", "env_kwargs": {"obs_type": "ram"}},
        {"env": "Breakout", "env_kwargs": {"repeat_action_probability": 0.1}},
    ],
)
def test_the_ram_and_any_sticky_chance_stay_on_the_console(tmp_path, settings):
    for name in ("auto", "ale"):
        run_here(tmp_path / name, steps=160, envs_per_worker=1, max_frames=300, emulator=name, **settings)
    assert [launches(tmp_path / name)[0]["emulator"] for name in ("auto", "ale")] == ["builtin", "ale"]
    torch.testing.assert_close(*(torch.load(tmp_path / name / "latest.pt")["model"] for name in ("auto", "ale")))


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("ALE/Pong-v5", {"obs_type": "ram"}),
        ("PongNoFrameskip-v4", {"obs_type": "ram", "repeat_action_probability": 0.1}),
        ("PongNoFrameskip-v4", {"obs_type": "ram", "frameskip": 3}),
    ],
)
def test_env_kwargs_mean_on_the_console_what_they_mean_to_ale(env_id, options):
    protocol, theirs = untried(env=env_id, env_kwargs=options).plain_game, gymnasium.make(env_id, **options).unwrapped
    assert protocol.frame_skip == theirs._frameskip
    assert protocol.sticky_actions == pytest.approx(theirs.ale.getFloat("repeat_action_probability"))


def test_a_run_says_so_when_your_own_atari_env_plays_on_the_console(tmp_path):
    run_here(tmp_path, steps=20, envs_per_worker=1, env_fn=lambda: envs.AtariEnv("Pong"))
    assert launches(tmp_path)[0]["emulator"] == "builtin"


def test_ale_judges_unless_told_otherwise(tmp_path):
    settings = {"env": "Pong", "steps": 20, "envs_per_worker": 1, "max_frames": 200, "eval_episodes": 1}
    run_here(tmp_path / "usual", eval_every=100, **settings)
    run_here(tmp_path / "told", eval_every=100, eval_emulator="builtin", **settings)
    assert [next(read_rows(tmp_path / name / "evals.jsonl"))["emulator"] for name in ("usual", "told")] == [
        "ale",
        "builtin",
    ]
    assert a3c.load(tmp_path / "told").emulator.name == "ale"


def test_the_builtin_env_keeps_gymnasiums_contract_and_renders_as_ale_does():
    ours, theirs = (envs.AtariEnv(SHORT, "rgb_array", emulator=name) for name in ("builtin", "ale"))
    assert envs.AtariEnv("Pong").emulator == "builtin"
    check_env(ours, skip_render_check=True)
    assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
    assert data_equivalence(ours.step(1), theirs.step(1), exact=True)
    np.testing.assert_array_equal(ours.render(), theirs.render())


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_env_is_gymnasiums_vector_of_ale_envs(mode):
    ours = envs.AtariVectorEnv(SHORT, 3, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: envs.AtariEnv(SHORT, emulator="ale")] * 3, autoreset_mode=mode)
    assert ours.emulator == "builtin"
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    endings = 0
    for actions in np.random.default_rng(0).integers(4, size=(150, 3)):
        result, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(
            *([*each[:4], each[4] | {"final_obs": [*each[4].get("final_obs", [])]}] for each in (result, expected))
        )
        ended = result[2] | result[3]
        endings += ended.sum()
        if mode == AutoresetMode.DISABLED and ended.any():
            np.testing.assert_equal(*(env.reset(options={"reset_mask": ended}) for env in (ours, theirs)))
    assert endings >= 6


def test_the_vector_env_takes_gymnasiums_wrappers_and_refuses_wrong_actions():
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs.AtariVectorEnv(replace(SHORT, noop_max=0), 2))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset(seed=0)
    for wrong in ([0, 4], [0], [0.5, 1], [[0, 1]]):
        with pytest.raises(ValueError, match="the actions"):
            env.step(wrong)
    infos = [env.step(np.array([1, 1], np.int32))[4] for _ in range(63)]
    assert infos[-1]["episode"]["l"].tolist() == [63, 63]
