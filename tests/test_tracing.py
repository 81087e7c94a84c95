"""Which modules run natively, that they then compute what torch does, and what is said of the others."""

import numpy as np
import pytest
import torch
from modules import ChannelNorm, Skip, Written, as_model, assert_equals_float64, in_sequence
from rig import run_here
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from a3c.engines import make_engine
from a3c.engines.choice import choose_engine
from a3c.engines.native import functions
from a3c.engines.native.tracing import trace
from a3c.errors import BadInput
from a3c.models.network import Network

IMAGE, VECTOR = (12, 10, 4), (6,)


def conv():
    return nn.Conv2d(4, 8, 3)


def by_functions(self, x):
    x = F.conv2d(x, self.conv.weight, self.conv.bias, stride=2, padding=1)
    x = F.layer_norm(x.movedim(1, -1), (8,), self.norm.weight, self.norm.bias).movedim(-1, 1)
    return F.max_pool2d(F.elu(x), 2).reshape(x.size(0), -1)


def in_place(self, x):
    x = self.first(x)
    x += self.second(torch.tanh(x))
    return x.relu_()


def through_lstm(self, x, state):
    y, (h, c) = self.lstm(x[:, None], state[None].chunk(2, dim=2))
    return y[:, 0], torch.cat([h[0], c[0]], dim=1)


def noting(self, x):
    self.seen = self.conv(x)
    return self.seen


def with_deviation(self, x):
    return torch.cat([self.mean(x), self.deviation.expand(len(x), -1)], dim=1)


ON_IMAGES = {
    "sequential": lambda: in_sequence(conv(), ChannelNorm(8), nn.ReLU(inplace=True), nn.Dropout()),
    "functional": lambda: Written(by_functions, conv=conv(), norm=nn.LayerNorm(8)),
    "norm across positions": lambda: in_sequence(conv(), nn.LayerNorm([8, 10, 8]), nn.ReLU(), nn.Conv2d(8, 8, 3)),
    "channels last": lambda: Written(lambda self, x: self.conv(x).permute(0, 2, 3, 1), conv=conv()),
    "scaled and cropped": lambda: Written(lambda self, x: self.conv(x[:, :, 2:] / 3 - 0.5), conv=conv()),
    "skip from the input": lambda: in_sequence(Skip(nn.Conv2d(4, 4, 3, padding=1)), nn.MaxPool2d(2)),
    "two towers": lambda: Written(lambda self, x: torch.cat([self.a(x), self.b(x)], 1), a=conv(), b=conv()),
    "gate": lambda: Written(lambda self, x: self.a(x) * self.b(x).sigmoid(), a=conv(), b=conv()),
    "frozen trunk": lambda: in_sequence(conv().requires_grad_(False), nn.ReLU(), nn.Conv2d(8, 8, 3)),
    "keeps its features": lambda: Written(noting, conv=conv()),
}
ON_VECTORS = {
    "in place": lambda: Written(in_place, first=nn.Linear(6, 9), second=nn.Linear(9, 9), unused=nn.Linear(1, 1)),
    "a parameter as a value": lambda: Written(
        with_deviation, mean=nn.Linear(6, 2), deviation=nn.Parameter(torch.randn(2))
    ),
    "lstm": lambda: Written(through_lstm, lstm=nn.LSTM(6, 5, batch_first=True), state_size=10),
    "gru": lambda: Written(lambda self, x, h: [self.gru(x, h)] * 2, gru=nn.GRUCell(6, 5), state_size=5),
}


@pytest.mark.parametrize("name", ON_IMAGES | ON_VECTORS)
def test_a_module_of_known_operations_runs_natively_and_equals_float64(name):
    torch.manual_seed(0)
    if name in ON_IMAGES:
        model = as_model(ON_IMAGES[name](), IMAGE, pixel_scale=2.0, with_background=True)
        model.background.random_(256)
    else:
        model = as_model(ON_VECTORS[name](), VECTOR)
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    assert choose_engine("native", model)[0] == "native"
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    vars(model.module).pop("seen", None)
    assert_equals_float64(model, np.random.default_rng(0))


def test_a_permuted_layer_norm_and_a_flatten_move_nothing():
    model = as_model(in_sequence(conv(), ChannelNorm(8), nn.ReLU()), IMAGE, pixel_scale=1.0)
    assert [operation.kind for operation in trace(model).operations] == ["pixels", "conv", "layer_norm", "dense"]


def counting(self, x):
    self.calls += 1
    return x * self.calls


def through_a_view(self, x):
    y = self.layer(x)
    y[:, :2].relu_()
    return y


def catching(self, x):
    try:
        return x.sin()
    except Exception:
        return x


def dense():
    return nn.Linear(6, 6)


LACKING = {
    "calls gelu": lambda: in_sequence(dense(), nn.GELU()),
    "calls sin": lambda: Written(catching),
    "calls detach": lambda: Written(lambda self, x: self.layer(x).detach(), layer=dense()),
    "calls max": lambda: Written(lambda self, x: x / 255 if x.max() > 1 else x),
    "under no_grad": lambda: Written(torch.no_grad()(lambda self, x: self.layer(x)), layer=dense()),
    "neither its input nor": lambda: Written(lambda self, x: x + torch.ones(6)),
    "changes its calls": lambda: Written(counting, calls=0),
    "through another view": lambda: Written(through_a_view, layer=dense()),
    "layer.weight is used twice": lambda: Written(lambda self, x: self.layer(self.layer(x)), layer=dense()),
    "on different observations": lambda: Written(lambda self, x: x + x.flip(0)),
    "option dilation": lambda: in_sequence(nn.Unflatten(1, (1, 2, 3)), nn.Conv2d(1, 2, (1, 2), dilation=2)),
    "outputs differ from torch's": lambda: Written(lambda self, x: x * len(x)),
}


def assert_only_torch_runs(model, reason):
    kind, line = choose_engine("auto", model)
    assert kind == "torch"
    assert reason in line
    with pytest.raises(BadInput, match=reason):
        choose_engine("native", model)


@pytest.mark.parametrize("reason", LACKING)
def test_any_other_module_falls_back_and_is_told_why(reason):
    assert_only_torch_runs(as_model(LACKING[reason](), VECTOR), reason)


CHANGES = {
    "the model has a hook": lambda net: net.register_forward_hook(print),
    "hidden.1 has a hook": lambda net: net.hidden[1].register_full_backward_hook(print),
    "hidden.0 has a hook": lambda net: prune.identity(net.hidden[0], "weight"),
    "head.bias has a hook": lambda net: net.head.bias.register_hook(print),
    "calls weight_norm": lambda net: parametrizations.weight_norm(net.head),
    "overrides the method inputs": lambda net: setattr(net, "inputs", torch.tanh),
    "torch.float64": lambda net: net.double(),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_what_a_trace_would_not_show_is_refused(reason):
    network = Network("mlp", VECTOR, 2)
    CHANGES[reason](network)
    assert_only_torch_runs(network, reason)
    with pytest.raises(BadInput, match=reason):
        make_engine("native", network, lanes=1, steps=1)


def test_a_hook_on_all_modules_is_refused():
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert_only_torch_runs(Network("mlp", VECTOR, 2), "all of torch's modules")


def test_a_wrong_trace_is_found_before_the_run(monkeypatch):
    monkeypatch.setitem(functions.FUNCTIONS, "tanh", functions.sigmoid)
    assert_only_torch_runs(as_model(in_sequence(dense(), nn.Tanh()), VECTOR), "outputs differ from torch's")


def test_a_run_trains_a_users_module_natively_and_saves_its_own_state_dict(tmp_path, capsys):
    def factory(*_):
        return in_sequence(nn.Linear(4, 16), nn.LayerNorm(16), nn.ELU())

    weights = {}
    for engine in ("auto", "torch"):
        run_here(tmp_path / engine, env="CartPole-v1", model_fn=factory, engine=engine, steps=400, envs_per_worker=2)
        weights[engine] = torch.load(tmp_path / engine / "latest.pt", weights_only=True)["model"]
    assert "engine    native" in capsys.readouterr().err
    assert weights["auto"].keys() == factory().state_dict().keys()
    torch.testing.assert_close(weights["auto"], weights["torch"], rtol=0, atol=1e-4)
