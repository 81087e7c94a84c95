"""What a checkpoint keeps, what it refuses, and that stored runs go on opening."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from rig import run_here

import a3c
from a3c.store.files import read_rows
from a3c.supervisor.launch import prepare

SAMPLES = Path(__file__).parent / "data"


@pytest.fixture
def folder(tmp_path):
    run_here(tmp_path, env="Pendulum-v1", steps=4000, envs_per_worker=2, eval_every=1000, eval_episodes=1)
    gc.collect()
    return tmp_path


def test_a_resumed_run_has_everything_and_still_shares_it(folder):
    saved = torch.load(folder / "latest.pt", weights_only=True)
    launch = prepare(a3c.Config(resume=str(folder), workers=1, steps=8000))
    again = launch.capture()
    torch.testing.assert_close((again.model, again.normalisers), (saved["model"], saved["normalisers"]), rtol=0, atol=0)
    torch.testing.assert_close(again.optimizer["state"], saved["optimizer"]["state"], rtol=0, atol=0)
    assert saved["normalisers"]["observations.samples"] > 3000
    assert vars(again.progress) == saved["progress"]
    assert launch.resumed.best == next(read_rows(folder / "evals.jsonl"))
    statistics = [state["square_avg"] for state in launch.shared.optimizers["model"].state.values()]
    assert all(t.is_shared() for t in (*launch.shared.model.parameters(), *launch.normalisers.buffers(), *statistics))
    assert "learning rate goes from 0 to " + f"{launch.config.lr / 2:.3g}" in launch.notices[-1]


def test_a_setting_that_cannot_change_is_refused_by_name(folder):
    with pytest.raises(a3c.BadInput, match=r"(?s)--gamma cannot change.*it was 0\.\d+, and is now 0.5.*--lstm"):
        run_here(folder, resume=folder, gamma=0.5, lstm=True)


def test_a_resume_refuses_a_setting_that_the_saved_algorithm_would_ignore(folder):
    with pytest.raises(a3c.BadInput, match="--replay-size would be ignored"):
        run_here(folder, resume=folder, replay_size=1000)


def test_an_edit_of_the_saved_config_is_not_ignored_in_silence(folder):
    assert not prepare(a3c.Config(resume=str(folder), workers=0)).warnings
    gc.collect()
    (folder / "config.toml").write_text(
        (folder / "config.toml").read_text().replace("\nsteps = 4000", "\nsteps = 9000")
    )
    assert prepare(a3c.Config(resume=str(folder), workers=0)).warnings[0].endswith("pass them: --steps 9000")


def test_a_folder_that_holds_a_run_is_never_overwritten(folder):
    before = (folder / "latest.pt").read_bytes()
    with pytest.raises(a3c.BadInput, match="already holds a run"):
        run_here(folder, env="CartPole-v1")
    assert (folder / "latest.pt").read_bytes() == before


def test_act_applies_the_saved_normaliser_and_never_updates_it(folder):
    saved, agent = torch.load(folder / "best.pt", weights_only=True)["normalisers"], a3c.load(folder)
    observation = torch.tensor([0.6, 0.8, -5])
    standard = (observation - saved["observations.mean"]) / saved["observations.variance"].sqrt()
    mean = agent.model(standard.float()[None])[0][0, 0].item()
    agent.evaluate(1)
    for _ in range(2):
        assert agent.act(observation.numpy(), greedy=True) == pytest.approx([2 * max(-1, min(1, mean))], abs=1e-5)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def edited(**changes):
    def damage(file):
        content = torch.load(file)
        torch.save(content | {"settings": content["settings"] | changes.pop("settings", {})} | changes, file)

    return damage


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[content.index(torch.load(file)["model"]["head.weight"].numpy().tobytes())] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-1000]), "truncated"),
        (lambda file: file.write_bytes(b""), "truncated"),
        (flip_a_byte, "damaged"),
        (lambda file: torch.save(torch.nn.Linear(1, 1).state_dict(), file), "not a hogwild-a3c checkpoint"),
        (edited(version=4), "from a newer hogwild-a3c"),
        (edited(settings={"warp": 9}), "may be newer"),
        (edited(model={}), "does not fit the model"),
        (edited(model=Trap()), "not just plain data"),
        (edited(settings={"env": "trap:Task-v0"}), "pass --env trap:Task-v0 again"),
        (
            edited(settings={"wrappers": ["trap:A"], "model": "trap:B"}),
            "--wrappers trap:A and --model trap:B",
        ),
        (edited(settings={"env": "<env_fn>"}), "pass env_fn=... in Python again"),
    ],
)
def test_a_checkpoint_that_cannot_be_trusted_is_refused_and_runs_no_code(tmp_path, monkeypatch, damage, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    damage(Path(shutil.copy(SAMPLES / "run-format-1/latest.pt", tmp_path)))
    with pytest.raises(a3c.BadInput, match=cause):
        a3c.load(tmp_path)
    assert not Path("sprung").exists()


def test_a_kill_in_the_middle_of_a_write_leaves_the_last_file(tmp_path):
    (file := tmp_path / "latest.pt").write_bytes(b"the last good one")
    script = f"""
import pathlib, resource, signal
from a3c.store.files import replace_file
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # so the kernel ends this process at its 1000th byte
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
replace_file(pathlib.Path({str(file)!r}), bytes(5000))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGXFSZ
    assert file.read_bytes() == b"the last good one"


@pytest.mark.parametrize("sample", ["run-format-1", "run-format-2"])
def test_a_stored_run_plays_and_goes_on(tmp_path, sample):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / "run")
    before = {log: list(read_rows(folder / f"{log}.jsonl")) for log in ("launches", "progress", "episodes", "evals")}
    best = torch.load(folder / "best.pt", weights_only=True)["evaluation"]
    assert a3c.load(folder).evaluate(len(best["scores"]), seed=best["seed"]) == pytest.approx(best["scores"], rel=1e-4)
    steps = before["progress"][-1]["steps"]
    assert run_here(folder, resume=folder, steps=steps + 100).steps > steps
    for log, rows in before.items():
        assert list(read_rows(folder / f"{log}.jsonl"))[: len(rows)] == rows
