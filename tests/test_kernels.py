"""Each C kernel against its twin, over seeded random shapes and values, and the bindings against wrong arrays.

.ci/sanitize runs this file under AddressSanitizer and UBSan.
"""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from modules import as_model, assert_equals_float64, in_sequence, random_film, random_module
from torch import nn

from a3c.engines.eager import TorchEngine
from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.loading import instruction_sets, load_kernels
from a3c.models.critics import Critics
from a3c.models.network import Network
from a3c.trainers.descent import Descent
from envs.atari import frames
from shared_optim import SharedAdam, SharedRMSprop


def random_network(rng):
    architecture = rng.choice(["paper", "paper", "nature", "small", "mlp"])
    least = {"paper": 20, "nature": 36, "small": 3, "mlp": 1}[architecture]
    shape = (*rng.integers(least, least + 18, size=2).tolist(), int(rng.choice([1, 3, 4, 4, 4, 8])))
    of_bytes = rng.random() < 0.8
    network = Network(
        architecture,
        shape,
        int(rng.integers(1, 20)),
        hidden=rng.integers(8, 150, size=rng.integers(1, 3)).tolist(),
        lstm=rng.random() < 0.3,
        separate_critic=rng.random() < 0.2,
        pixel_scale=2.0 if of_bytes else None,
        with_background=of_bytes and rng.random() < 0.5,
    )
    network.initialise("uniform", seed=0)
    if network.background is not None:
        network.background.copy_(torch.from_numpy(rng.integers(256, size=shape)))
    return network


@pytest.fixture(params=instruction_sets())
def each_instruction_set(request, monkeypatch):
    monkeypatch.setenv("A3C_KERNELS", request.param)
    # With no slack around the arrays, a sanitiser sees a step past an end.
    monkeypatch.setattr("a3c.engines.native.network.ALIGNMENT", 1)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("seed", range(24))
def test_any_list_of_operations_equals_float64(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    shape = (*rng.integers(5, 24, size=2).tolist(), int(rng.choice([1, 3, 4, 4, 17])))
    model = as_model(random_module(rng, shape), shape, pixel_scale=2.0 if seed % 4 else None)
    assert_equals_float64(model, rng, steps=int(rng.integers(1, 12)), lanes=int(rng.integers(1, 5)))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(("architecture", "side"), [("impala", 19), ("nature", 44), ("paper", 84)])
def test_the_built_in_networks_with_layer_norms_equal_float64(architecture, side):
    network = Network(
        architecture, (side, side, 4), 3, lstm=side < 20, layer_norm=True, head_scale=0.3, pixel_scale=2.0
    )
    network.initialise("uniform", seed=0)
    assert_equals_float64(network, np.random.default_rng(0), steps=9)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("channels", [16, 32, 48, 64, 80, 96, 112, 128, 144, 160])
def test_products_of_every_width_and_of_several_blocks_equal_float64(channels):
    torch.manual_seed(channels)
    layers = nn.Conv2d(4, channels, 1), nn.ReLU(), nn.Conv2d(channels, channels, 3), nn.ReLU(), nn.Flatten()
    model = as_model(in_sequence(*layers, nn.LazyLinear(channels), nn.ReLU()), (4, 4, 4), pixel_scale=2.0)
    assert_equals_float64(model, np.random.default_rng(channels), steps=20, lanes=2)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("seed", range(16))
def test_playing_and_updating_equal_torch(seed):
    rng = np.random.default_rng(seed)
    network, lanes, steps = random_network(rng), int(rng.integers(1, 5)), int(rng.integers(1, 8))
    models = [copy.deepcopy(network).share_memory() for _ in range(2)]
    together, rule = seed % 2 == 1, partial(SharedRMSprop, alpha=0.9) if seed % 3 else SharedAdam
    optimizers = [rule(model.parameters(), lr=1e-3, eps=1e-2) for model in models]
    engines = NativeEngine(models[0], lanes=lanes, steps=steps + 1, first_tile=rng.random()), TorchEngine(models[1])

    for _ in range(2):
        carried, state = (rng.random((steps + 1, lanes)) < 0.8).astype("f"), np.zeros((lanes, network.state_size), "f")
        for step, observations in enumerate(random_film(rng, network, steps + 1, lanes)):
            ours, theirs = (engine.act(observations, state, step) for engine in engines)
            np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-4)
            state = theirs[1] * carried[step, :, None]
        output_grads = rng.standard_normal((steps, *theirs[0].shape), np.float32)
        norms = [engine.backward(output_grads, carried[:-1], together=together) for engine in engines]
        np.testing.assert_allclose(*norms, rtol=1e-3)
        scales = rng.choice([0, 0.3, 1, 1], size=len(norms[0]))
        for engine, optimizer in zip(engines, optimizers, strict=True):
            engine.apply(optimizer, scales)
        for ours, theirs in zip(*(model.parameters() for model in models), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-5)
            torch.testing.assert_close(optimizers[0].state[ours], optimizers[1].state[theirs], rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_preprocessing_equals_numpy(seed):
    rng = np.random.default_rng(seed)
    height = int(rng.integers(85, 300))
    grey, known = rng.integers(256, size=(256, 256), dtype=np.uint8), (rng.random(256) < 2).astype(np.uint8)
    sides = [
        (side, np.zeros((2, height, 160), np.uint8), np.ones(height, np.uint8), np.zeros((84, 84, 4), np.uint8))
        for side in (frames.native, frames)
    ]
    screen = np.zeros((height, 160), np.uint8)
    for _ in range(6):
        for slot in (0, 1):
            screen[rng.integers(height, size=9), rng.integers(160, size=9)] = rng.integers(256, size=9)
            for side, pair, dirty, _ in sides:
                assert side.absorb(screen=screen, kept=pair[slot], dirty=dirty, known=known)
        for side, pair, dirty, stack in sides:
            side.push(first=pair[0], last=pair[1], grey=grey, dirty=dirty, stack=stack)
        np.testing.assert_array_equal(sides[0][3], sides[1][3])
    screen[-1, -1] += 1
    known[screen[-1, -1]] = 0
    for side, pair, dirty, _ in sides:
        assert not side.absorb(screen=screen, kept=pair[1], dirty=dirty, known=known)


class Spy:
    """Keeps the arguments of the first call of each of a module's functions."""

    def __init__(self, module, calls):
        self.module, self.calls = module, calls

    def __getattr__(self, name):
        def record(*arguments, **keywords):
            self.calls.setdefault(name, (getattr(self.module, name), arguments, keywords))
            return getattr(self.module, name)(*arguments, **keywords)

        return record


def wrong_values(right):
    if isinstance(right, np.ndarray):
        return [right.astype(np.int16), right[:0], right[..., :-1].copy(), right[None], right.repeat(2, -1)[..., ::2]]
    return [-1] if type(right) is int else []


def assert_rejects_wrong_arguments(function, arguments, keywords):
    with pytest.raises(TypeError):
        function(*arguments[:-1], **dict(list(keywords.items())[:-1]))
    with pytest.raises(TypeError):
        function(*arguments, **keywords, unknown=1)
    for place, right in enumerate(arguments):
        for wrong in wrong_values(right):
            with pytest.raises(ValueError, match=r"must be|argument|requires"):
                function(*arguments[:place], wrong, *arguments[place + 1 :])
    for name, right in keywords.items():
        for wrong in wrong_values(right):
            with pytest.raises(ValueError, match=r"argument|requires"):
                function(**keywords | {name: wrong})


def test_the_kernels_reject_a_wrong_dtype_shape_stride_or_step(monkeypatch):
    calls = {}
    for module in ("engine", "updates", "perceptrons"):
        monkeypatch.setattr(f"a3c.engines.native.{module}.load_kernels", lambda: Spy(load_kernels(), calls))
    model = Network("paper", (28, 28, 4), 2, pixel_scale=1, with_background=True)
    optimizer, engine = SharedRMSprop(model.parameters()), NativeEngine(model, lanes=2, steps=2)
    observations = np.zeros((1, 2, 28, 28, 4), np.uint8)
    engine.act(observations[0], np.zeros((2, 0), "f"), 0)
    engine.backward(np.ones((1, 2, 3), "f"), of=engine.forward(observations))
    engine.gradients(0)
    engine.apply(optimizer, np.ones(2))
    critics = Critics(2, [3, 8, 2], torch.Generator().manual_seed(0))
    target, adam = copy.deepcopy(critics), SharedAdam(critics.parameters())
    descent = Descent(critics, adam, target=target, tau=0.5, max_grad_norm=None, native=True)
    descent.step(loss=descent.network.outputs(torch.ones(4, 2), torch.ones(4, 1)).sum())

    assert set(calls) == {name for name in dir(load_kernels()) if not name.startswith("_")}
    for call in calls.values():
        assert_rejects_wrong_arguments(*call)
    forward, (network, *_), _ = calls["forward"]
    with pytest.raises(ValueError, match="end_step <="):
        forward(network, 2, 0, 3)
    with pytest.raises(ValueError, match="PyCapsule"):
        forward("no network", 2, 0, 1)


def test_the_preprocessing_rejects_a_wrong_dtype_shape_or_stride():
    screen, dirty = np.zeros((210, 160), np.uint8), np.zeros(210, np.uint8)
    grey, stack = np.zeros((256, 256), np.uint8), np.zeros((84, 84, 4), np.uint8)
    absorbed = {"screen": screen, "kept": screen.copy(), "dirty": dirty, "known": np.ones(256, np.uint8)}
    pushed = {"first": screen, "last": screen, "grey": grey, "dirty": dirty, "stack": stack}
    assert_rejects_wrong_arguments(frames.native.absorb, (), absorbed)
    assert_rejects_wrong_arguments(frames.native.push, (), pushed)
