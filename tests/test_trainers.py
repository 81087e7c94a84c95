"""A new trainer is one file and one line, and the run goes by what it declares."""

import copy
import gc
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from rig import run_here

import a3c
from a3c.store.files import read_rows
from a3c.supervisor.launch import prepare
from a3c.trainers import A3C, Mean
from a3c.trainers.parts import make_optimizer
from a3c.trainers.registry import TRAINERS


class Twins(A3C):
    """It also trains a second network on each rollout, and counts how often the first action is taken."""

    metrics = A3C.metrics | {"actions/first": Mean("first_actions")}

    def __init__(self, context):
        super().__init__(context)
        self.twin = context.make_learner(context.make_engine("twin"), "twin")

    def step(self):
        rollout = self.collector.collect(self.algorithm)
        counts = self.learner.apply(self.learner.gradient(self.algorithm.loss, rollout), 0)
        outputs = self.twin.engine.unroll(rollout.observations, rollout.state, rollout.carried)
        self.twin.apply(self.twin.gradient(self.algorithm.loss, replace(rollout, outputs=outputs)), 1e-3)
        return counts | {"first_actions": (rollout.actions == 0).sum()}

    @classmethod
    def share(cls, config, spec, model, lanes):
        shared = super().share(config, spec, model, lanes)
        shared.networks["twin"] = twin = copy.deepcopy(model).share_memory()
        shared.optimizers["twin"] = make_optimizer(config, twin)
        return shared


class Undeclared(A3C):
    def step(self):
        return super().step() | {"surprise": 1}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for trainer in (Twins, Undeclared):
        monkeypatch.setitem(TRAINERS, trainer.__name__.lower(), trainer)


def test_its_metric_is_logged_and_its_networks_are_saved_and_resumed(tmp_path):
    run_here(tmp_path, env="CartPole-v1", algorithm="twins", steps=3200)
    scalars = next(read_rows(tmp_path / "progress.jsonl"))["scalars"]
    assert scalars["actions/first"] == pytest.approx(0.5, abs=0.1)

    saved = torch.load(tmp_path / "latest.pt")
    assert not torch.equal(saved["networks"]["twin"]["head.weight"], saved["model"]["head.weight"])
    gc.collect()
    resumed = prepare(a3c.Config(resume=str(tmp_path))).capture()
    torch.testing.assert_close(resumed.networks, saved["networks"], rtol=0, atol=0)
    torch.testing.assert_close(resumed.optimizers["twin"]["state"], saved["optimizers"]["twin"]["state"])
    assert len(a3c.load(tmp_path).evaluate(2)) == 2


def test_a_count_that_no_metric_reads_is_named(tmp_path):
    with pytest.raises(KeyError, match="counted 'surprise', which none of its metrics reads"):
        run_here(tmp_path, env="CartPole-v1", algorithm="undeclared", steps=100)


def test_a_stored_checkpoint_of_format_2_opens_whole(tmp_path):
    saved = torch.load(Path(__file__).parent / "data/checkpoint-format-2.pt")
    saved["settings"]["algorithm"] = algorithm = f"{__name__}:Twins"  # as a user would have named it
    torch.save(saved, tmp_path / "latest.pt")
    resumed = prepare(a3c.Config(resume=tmp_path, algorithm=algorithm)).capture()
    assert (saved["version"], resumed.progress.steps) == (2, 320)
    torch.testing.assert_close((resumed.model, resumed.networks), (saved["model"], saved["networks"]), rtol=0, atol=0)
    torch.testing.assert_close(resumed.optimizers["twin"]["state"], saved["optimizers"]["twin"]["state"])
