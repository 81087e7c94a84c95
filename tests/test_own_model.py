"""The user's own nn.Module: its contract, and what training does to each kind of tensor in it."""

import pytest
import torch
from released import DATA
from rig import Rig, run_here
from torch import nn

import a3c


class Mine(nn.Module):
    def __init__(self, input_shape, policy_size, finish=lambda policy, value: (policy, value)):
        super().__init__()
        self.frozen, self.unused = nn.Linear(input_shape[0], 16).requires_grad_(False), nn.Linear(1, 1)
        self.body = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(), nn.Tanh())
        self.policy, self.value, self.finish = nn.LazyLinear(policy_size), nn.Linear(16, 1), finish
        self.register_buffer("constant", torch.rand(16))

    def forward(self, observations):
        features = self.body(self.frozen(observations) + self.constant)
        return self.finish(self.policy(features), self.value(features))


class Remembering(nn.Module):
    state_size = 16

    def __init__(self, input_shape, policy_size):
        super().__init__()
        self.cell, self.head = nn.GRUCell(input_shape[0], 16), nn.Linear(16, policy_size + 1)

    def forward(self, observations, state):
        state = self.cell(observations, state)
        return self.head(state)[:, :-1], self.head(state)[:, -1], state


def test_buffers_and_frozen_and_unused_parameters_behave(tmp_path):
    settings = {"env": "CartPole-v1", "model": f"{__name__}:Mine", "envs_per_worker": 2}
    first = Rig("torch", **settings).model.module.state_dict()
    run_here(tmp_path, steps=200, **settings)
    last = torch.load(tmp_path / "latest.pt", weights_only=True)["model"]
    Mine((4,), 2).load_state_dict(last)
    still = {name.partition(".")[0] for name in last if torch.equal(first[name], last[name])}
    assert still == {"frozen", "unused", "constant"}
    assert last["body.0.num_batches_tracked"] == 5

    with pytest.raises(a3c.BadInput, match=f"pass --model {__name__}:Mine again"):
        a3c.load(tmp_path)
    agent = a3c.load(tmp_path, model=settings["model"])
    assert torch.equal(agent.model(torch.ones(1, 4))[0], agent.model(torch.ones(1, 4))[0])  # dropout is off


@pytest.mark.parametrize("model_fn", [Mine, Remembering])
def test_the_gradient_is_that_of_the_policy_that_played(model_fn):
    rig = Rig("torch", env="CartPole-v1", model_fn=model_fn, envs_per_worker=2, t_max=30)
    rig.learn(rig.collect(), 1e-3)
    rollout, again, unroll = rig.collect(), [], rig.engine.local.unroll
    rig.engine.local.unroll = lambda *arguments: again.append(unroll(*arguments)) or again[-1]
    rig.learn(rollout, 1e-3)
    assert not rollout.carried.all()
    torch.testing.assert_close(torch.cat(again, dim=1), torch.from_numpy(rollout.outputs))


def test_images_arrive_as_floats_with_channels_first():
    class Probe(nn.Linear):
        def forward(self, observations):
            assert (observations.shape[1:], observations.max()) == ((4, 36, 36), 1)
            return super().forward(observations.mean((2, 3))).split(2, dim=1)

    rig = Rig("torch", env="envs.probes:Cue-v0", model_fn=lambda shape, size: Probe(shape[0], 3), envs_per_worker=1)
    assert rig.learn(rig.collect(), 1e-3)["updates"] == 1


class Watching(nn.Module):
    def __init__(self, _, policy_size):
        super().__init__()
        self.conv, self.head = nn.Conv2d(4, 2, 9, 9), nn.LazyLinear(policy_size + 1)

    def forward(self, x):
        self.seen = x.movedim(-1, 1) if x.shape[-1] == 4 else x
        y = self.head(self.conv(self.seen).flatten(1))
        return y[:, :-1], y[:, -1]


class WatchingItsSpace(Watching):
    wants_space = True


@pytest.mark.parametrize(("model_fn", "version"), [(Watching, 3), (WatchingItsSpace, 3), (Watching, 2)])
def test_the_input_stage_is_the_runs_and_a_stored_run_keeps_its_own(tmp_path, model_fn, version):
    run_here(tmp_path, env="Pong", model_fn=model_fn, steps=80, envs_per_worker=2)
    saved = torch.load(tmp_path / "latest.pt", weights_only=True)
    assert saved["model"].keys() == {"conv.weight", "conv.bias", "head.weight", "head.bias"}
    if version == 3:
        assert saved["background"].median() == 87  # the grey of Pong's court
        saved["background"].fill_(100)  # which no new sample of the game would give
    else:  # as the release stored it: its settings name an input stage that its model never had
        old = torch.load(DATA / "release-1a22fa1/unmasked/latest.pt", weights_only=True)["settings"]
        old |= {name: value for name, value in saved["settings"].items() if name in old}
        saved |= {"version": 2, "settings": old, "background": None}
    torch.save(saved, tmp_path / "latest.pt")
    agent = a3c.load(tmp_path / "latest.pt", model_fn=model_fn)
    screen = torch.randint(256, (84, 84, 4), generator=torch.Generator().manual_seed(0))
    agent.act(screen.byte().numpy())
    expected = (screen - 100).abs() * 4 / 255 if version == 3 else screen / 255
    torch.testing.assert_close(agent.model.module.seen[0], expected.movedim(-1, 0))
    assert agent.model.module.conv.bias.requires_grad == (version == 2)


def ending_with(finish):
    return lambda *sizes: Mine(*sizes, finish)


@pytest.mark.parametrize(
    ("model_fn", "cause"),
    [
        (ending_with(lambda policy, value: (value, policy)), r"\(policy, value\) of shapes \[\[7, 2\], \[7\]\]"),
        (ending_with(lambda policy, value: policy), r"not \[\[7, 2\]\]"),
        (ending_with(lambda policy, value: (policy.softmax(1), value)), "remove its softmax"),
        (ending_with(lambda policy, value: (policy - policy.mean(0), value)), "alone than in a batch"),
        (ending_with(lambda policy, value: (policy, value / 0)), "NaN or infinite"),
        (lambda shape, size: Mine((9,), size), r"on float32 \[7, 4\], raised RuntimeError"),
        (lambda: None, r"factory\(\(4,\), 2\) raised TypeError"),
        (lambda *_: None, "must return an nn.Module"),
        (lambda *sizes: Remembering(*sizes).requires_grad_(False), "no parameter that can be trained"),
    ],
)
def test_a_broken_contract_is_refused_before_a_folder_is_made(tmp_path, model_fn, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path / "run", env="CartPole-v1", model_fn=model_fn)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "cause"), [({"engine": "native"}, "running statistics"), ({"lstm": True}, "needs a built-in model")]
)
def test_a_setting_that_the_module_cannot_follow_is_refused(tmp_path, settings, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path, env="CartPole-v1", model_fn=Mine, **settings)
