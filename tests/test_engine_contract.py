"""What a trainer may ask of either engine."""

import copy

import numpy as np
import pytest
import torch
from modules import Written, as_model
from torch import nn

from a3c.engines import make_engine
from a3c.models.model import trained_parameters
from a3c.models.network import Network
from a3c.models.user_model import UserModel
from shared_optim import SharedAdam, SharedRMSprop

STEPS, LANES = 4, 3
NETWORKS = {
    "vectors": {"architecture": "mlp", "input_shape": (5,)},
    "pixels": {"architecture": "paper", "input_shape": (24, 28, 4), "pixel_scale": 2, "with_background": True},
    "two memories": {"architecture": "small", "input_shape": (5, 6, 3), "lstm": True, "separate_critic": True},
}
on_both_engines = pytest.mark.parametrize("kind", ["torch", "native"])
on_every_network = pytest.mark.parametrize("name", NETWORKS)


def make_network(name):
    network = Network(**NETWORKS[name], policy_size=2, hidden=[12])
    network.initialise("uniform", 0)
    return network


def random_pass(network, seed):
    """Observations, the first state, where the state is carried, and the outputs' gradients."""
    rng = np.random.default_rng(seed)
    shape = (STEPS, LANES, *network.input_shape)
    observations = rng.integers(256, size=shape, dtype=np.uint8) if network.pixel_unit else rng.random(shape, "f")
    observations[2] = observations[1]
    carried = np.ones((STEPS, LANES), "f")
    carried[seed % 2, 1] = 0
    state = rng.standard_normal((LANES, network.state_size), "f")
    return observations, state, carried, rng.standard_normal((STEPS, LANES, 3), "f")


def by_autograd(network, observations, state, carried, output_grads):
    """The outputs and the gradient summed over the lanes, from a float64 copy called one step at a time."""
    network, state, outputs = copy.deepcopy(network).double(), torch.tensor(state).double(), []
    for observation, kept in zip(torch.tensor(observations), torch.tensor(carried), strict=True):
        output, state = network(observation.double(), state)
        outputs.append(output)
        state = state * kept[:, None]
    outputs = torch.stack(outputs)
    return outputs.detach().numpy(), torch.autograd.grad(outputs, network.parameters(), torch.tensor(output_grads))


def assert_gradient(engine, expected):
    for actual, part in zip(engine.gradients(0), expected, strict=True):
        torch.testing.assert_close(actual.double(), part, rtol=1e-3, atol=1e-5)


@on_both_engines
@on_every_network
def test_several_epochs_on_a_stored_rollout_each_use_the_newest_weights(kind, name):
    network = make_network(name)
    optimizer, engine = SharedRMSprop(network.parameters(), 0.002), make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, state, carried, output_grads = stored = random_pass(network, 0)
    for epoch in range(4):
        outputs, gradient = by_autograd(network, *stored)
        if epoch != 1:  # without a new pass, backward must notice that the weights have changed
            np.testing.assert_allclose(engine.unroll(observations, state, carried), outputs, atol=1e-5)
        norms = engine.backward(output_grads, carried, together=True)
        assert norms == pytest.approx([nn.utils.get_total_norm(gradient).item()], rel=1e-4)
        assert_gradient(engine, gradient)
        engine.apply(optimizer, np.ones(1))
        assert not np.allclose(by_autograd(network, *stored)[0], outputs, atol=1e-3)


@on_both_engines
@on_every_network
def test_backward_takes_the_gradient_of_the_last_pass_with_the_resets_that_it_is_told(kind, name):
    network = make_network(name)
    engine = make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, state, carried, output_grads = wanted = random_pass(network, 0)
    other_observations, other_state, other_carried, _ = random_pass(network, 1)
    _, gradient = by_autograd(network, *wanted)
    for resets in (carried, other_carried):
        engine.unroll(other_observations, other_state, other_carried)
        buffer = observations.copy()
        engine.unroll(buffer, state, resets)
        buffer[:] = other_observations  # the caller may use it again
        for _ in range(2):  # a second backward adds nothing to the first
            engine.backward(output_grads, carried, together=True)
            assert_gradient(engine, gradient)


@on_both_engines
def test_a_pass_that_does_not_exist_is_refused(kind):
    network = make_network("two memories")
    engine = make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, state, carried, output_grads = random_pass(network, 0)
    engine.act(observations[0], state, 0)
    with pytest.raises(ValueError, match="in order"):
        engine.act(observations[2], state, 2)
    with pytest.raises(ValueError, match="4 steps, but their pass has only 1"):
        engine.backward(output_grads, carried)


@on_both_engines
def test_an_optimiser_of_the_head_alone_leaves_the_rest(kind):
    network = make_network("vectors")
    before = copy.deepcopy(network)
    engine = make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, _, _, output_grads = random_pass(network, 0)
    engine.backward(output_grads, of=engine.forward(observations))
    engine.apply(SharedRMSprop(network.head.parameters()), np.ones(LANES))
    assert torch.equal(network.hidden[0].weight, before.hidden[0].weight)
    assert not torch.equal(network.head.weight, before.head.weight)


@on_both_engines
@on_every_network
def test_a_minibatch_of_lanes_has_the_gradient_of_those_lanes(kind, name):
    network = make_network(name)
    optimizer, engine = SharedAdam(network.parameters(), 0.01), make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, state, carried, output_grads = random_pass(network, 0)
    for lanes in ([2, 0], [1], [1, 2, 0]):
        part = observations[:, lanes], state[lanes], carried[:, lanes], output_grads[:, lanes]
        outputs, gradient = by_autograd(network, *part)
        made = engine.forward(observations, state, carried, lanes=lanes)
        np.testing.assert_allclose(made.outputs, outputs, atol=1e-5)
        engine.backward(output_grads[:, lanes], of=made, together=True)
        assert_gradient(engine, gradient)
        engine.apply(optimizer, np.ones(1))
    engine.forward(observations, state, carried)
    with pytest.raises(ValueError, match="another pass since"):
        engine.backward(output_grads, of=made)


@on_both_engines
def test_an_update_also_refreshes_what_is_frozen(kind):
    network = make_network("pixels")
    network.freeze_conv_biases()
    engine = make_engine(kind, network, lanes=LANES, steps=STEPS)
    observations, _, _, output_grads = random_pass(network, 0)
    engine.backward(output_grads, of=engine.forward(observations))
    network.background += 7
    network.convs[0].bias += 1
    engine.apply(SharedRMSprop(trained_parameters(network)), np.ones(LANES))
    torch.testing.assert_close(engine.local.state_dict(), network.state_dict())


@on_both_engines
def test_a_layer_that_was_added_is_computed(kind):
    network = make_network("vectors")
    network.hidden.append(nn.LayerNorm(12))
    observations, *_ = random_pass(network, 0)
    expected = network.head(network.hidden[1](network.hidden[0](torch.tensor(observations)).relu()).relu())
    outputs = make_engine(kind, network, lanes=LANES, steps=STEPS).forward(observations).outputs
    np.testing.assert_allclose(outputs, expected.detach(), atol=1e-6)


class Memory(nn.Module):
    state_size = 6

    def __init__(self, input_shape, policy_size):
        super().__init__()
        self.lstm = nn.LSTM(input_shape[0], 3)
        self.passes = set()  # whether each had a graph, and whether cuDNN would have run it in eval() mode

    def forward(self, x, state):
        self.passes.add((torch.is_grad_enabled(), torch.backends.cudnn.enabled and not self.training))
        _, (h, c) = self.lstm(x[None], state[None].chunk(2, dim=2))
        return h[0, :, :2], h[0, :, 2], torch.cat([h[0], c[0]], dim=1)


def test_a_users_lstm_is_never_differentiated_by_cudnn_in_eval_mode():
    model = UserModel(Memory, (5,), 2, with_value=True)
    engine = make_engine("torch", model, lanes=LANES, steps=STEPS)
    *_, carried, output_grads = random_pass(make_network("vectors"), 0)
    engine.unroll(np.ones((STEPS, LANES, 5), "f"), None, carried)
    assert engine.backward(output_grads, carried).all()
    assert engine.local.module.passes == {(False, True), (True, False)}
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize("views", [False, True])
def test_the_torch_engines_shortcuts_leave_the_gradient_as_it_is(views):
    layouts = []

    def compute(self, x):
        layouts.append(x.is_contiguous())
        x = self.conv(x).sin()
        return (x.view(len(x), -1) if views else x.flatten(1))[:, ::20]

    model = as_model(Written(compute, conv=nn.Conv2d(4, 8, 3)), (12, 12, 4), pixel_scale=2.0)
    engine = make_engine("torch", model, lanes=LANES, steps=STEPS)
    passes = engine.local.module.compute.__closure__[0].cell_contents  # the copy has a list of its own
    for seed, moves, again in [(0, False, True), (1, False, False), (2, True, True), (3, False, False)]:
        observations, state, carried, output_grads = stored = random_pass(model, seed)
        for step in [0, 1, 1, 2, 3]:
            engine.act(observations[step], state, step)
        if moves:
            model.module.conv.weight.data += 0.1
            engine.pull()
        assert passes[-1] == views
        played = len(passes)
        engine.backward(output_grads, carried, together=True)
        assert (len(passes) > played) == again
        assert_gradient(engine, by_autograd(model, *stored)[1])
