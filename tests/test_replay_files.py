"""A replay outlives an orderly stop."""

import numpy as np
import pytest
import torch
from live import Live
from rig import Rig, run_here

from a3c.rollouts.replay import Replay
from a3c.store.replays import load_replay, replay_files, save_replay


def steps_in(replays):
    drawn = (replay.sample((1500,), np.random.default_rng(0)) for replay in replays)
    return {(hash(b.tobytes()), *rest, hash(a.tobytes())) for d in drawn for b, *rest, a in zip(*d[:5], strict=True)}


@pytest.mark.parametrize("lanes", [(2, 2), (3,), (2, 2, 1)])
@pytest.mark.parametrize("task", [{"env": "Breakout", "max_frames": 200}, {"env": "CartPole-v1"}])
def test_the_saved_steps_are_shared_out_among_any_lanes(tmp_path, task, lanes):
    rig = Rig("native", envs_per_worker=2, t_max=10, **task)
    saved = []
    for rank in range(2):
        saved.append(Replay(rig.spec, lanes=2, slots=30, life_loss_ends_return=True))
        for _ in range(4):
            saved[-1].store(rig.collect())
        save_replay(saved[-1], tmp_path, rank, workers=2)
    loaded = [Replay(rig.spec, count, 120 // sum(lanes), life_loss_ends_return=True) for count in lanes]
    for rank, replay in enumerate(loaded):
        load_replay(replay, tmp_path, rank, lanes)
    before, after = steps_in(saved), steps_in(loaded)
    assert after <= before
    assert len(before - after) <= (0 if lanes == (2, 2) else sum(lanes) * rig.spec.stack)  # where lanes are cut


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("algorithm", ["sac", "lac", "double-dqn"])
def test_a_resume_learns_from_its_first_step(tmp_path, capsys, algorithm, damaged):
    env = "CartPole-v1" if algorithm == "double-dqn" else "Pendulum-v1"
    run_here(tmp_path, env=env, algorithm=algorithm, steps=320, replay_start=300, hidden=[8], batch_size=8)
    before = torch.load(tmp_path / "latest.pt")["model"]["head.bias"]
    if damaged:
        (file,) = replay_files(tmp_path)
        file.write_bytes(file.read_bytes()[:1000])
    run_here(tmp_path, resume=tmp_path, steps=512, envs_per_worker=4)
    assert torch.equal(torch.load(tmp_path / "latest.pt")["model"]["head.bias"], before) == damaged
    assert ("saved replay cannot be read" in capsys.readouterr().err) == damaged


@pytest.mark.slow
def test_workers_save_their_replays_after_a_signal(tmp_path):
    with Live(tmp_path, "--env Pendulum-v1 --algorithm sac --hidden 8") as run:
        run.wait_to_train()
        run.stop()
    assert sum(np.load(file)["usable"].sum() for file in replay_files(run.folder)) == run.steps()
