"""Each C kernel against its twin, over seeded random shapes and values, and the bindings against wrong arrays.

.ci/sanitize runs this file under AddressSanitizer and UBSan.
"""

import copy

import numpy as np
import pytest
import torch

from a3c.engines.eager import TorchEngine
from a3c.engines.native import layers
from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.loading import instruction_sets, load_kernels
from a3c.models import Network
from envs.atari import frames
from shared_optim import SharedRMSprop


def random_network(rng):
    architecture = rng.choice(["paper", "paper", "nature", "mlp"])
    least = {"paper": 20, "nature": 36, "mlp": 1}[architecture]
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


def random_film(rng, network, steps, lanes):
    """Frames that are flat, still, slightly changed or all new."""
    film = np.zeros((steps, lanes, *network.input_shape), np.uint8)
    for t, lane in np.ndindex(steps, lanes):
        film[t, lane] = film[t - 1, lane]
        top, left = (rng.integers(side) for side in network.input_shape[:2])
        patch = film[t, lane] if rng.random() < 0.2 else film[t, lane, top : top + rng.integers(9), left : left + 5]
        patch[:] = rng.integers(256, size=patch.shape if rng.random() < 0.7 else None)
    return film if network.pixel_unit else (film / 50 - 2).astype(np.float32)


@pytest.mark.parametrize("kernels", instruction_sets())
@pytest.mark.parametrize("seed", range(16))
def test_the_kernels_equal_torch(seed, kernels, monkeypatch):
    monkeypatch.setenv("A3C_KERNELS", kernels)
    monkeypatch.setattr(layers, "ALIGNMENT", 1)  # no slack around the arrays, so a sanitiser sees a step past an end
    rng = np.random.default_rng(seed)
    network, lanes, steps = random_network(rng), int(rng.integers(1, 5)), int(rng.integers(1, 8))
    models = [copy.deepcopy(network).share_memory() for _ in range(2)]
    optimizers = [SharedRMSprop(model.parameters(), lr=1e-3, alpha=0.9, eps=1e-2) for model in models]
    engines = NativeEngine(models[0], lanes=lanes, steps=steps + 1, first_tile=rng.random()), TorchEngine(models[1])

    for _ in range(2):
        carried, state = (rng.random((steps + 1, lanes)) < 0.8).astype("f"), np.zeros((lanes, network.state_size), "f")
        for step, observations in enumerate(random_film(rng, network, steps + 1, lanes)):
            ours, theirs = (engine.act(observations, state, step) for engine in engines)
            np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-4)
            state = theirs[1] * carried[step, :, None]
        output_grads = rng.standard_normal((steps, *theirs[0].shape), np.float32)
        np.testing.assert_allclose(*(engine.backward(output_grads, carried[:-1]) for engine in engines), rtol=1e-3)
        scales = rng.choice([0, 0.3, 1, 1], size=lanes)
        for engine, optimizer in zip(engines, optimizers, strict=True):
            engine.apply(optimizer, scales)
        for ours, theirs in zip(*(model.parameters() for model in models), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-5)
            squares = optimizers[0].state[ours]["square_avg"], optimizers[1].state[theirs]["square_avg"]
            torch.testing.assert_close(*squares, rtol=1e-2, atol=1e-6)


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
            assert all(side.absorb(screen, pair[slot], dirty, known) for side, pair, dirty, _ in sides)
        for side, pair, dirty, stack in sides:
            side.push(*pair, grey, dirty, stack)
        np.testing.assert_array_equal(sides[0][3], sides[1][3])
    screen[-1, -1] += 1
    known[screen[-1, -1]] = 0
    assert not any(side.absorb(screen, pair[1], dirty, known) for side, pair, dirty, _ in sides)


def recorded_calls(monkeypatch):
    """A real call of every binding."""
    calls = {}

    class Spy:
        def __init__(self, module):
            self.module = module

        def __getattr__(self, name):
            function = getattr(self.module, name)
            return lambda *arguments: calls.setdefault(function, arguments) and function(*arguments)

    monkeypatch.setattr("a3c.engines.native.engine.load_kernels", lambda: Spy(load_kernels()))
    model = Network("paper", (28, 28, 4), 2, pixel_scale=1)
    optimizer, engine = SharedRMSprop(model.parameters()), NativeEngine(model, lanes=2, steps=2)
    engine.act(np.zeros((2, 28, 28, 4), np.uint8), np.zeros((2, 0), "f"), 0)
    engine.backward(np.ones((1, 2, 3), "f"), np.ones((1, 2), "f"))
    engine.apply(optimizer, np.ones(2))
    screen, dirty = np.zeros((210, 160), np.uint8), np.zeros(210, np.uint8)
    Spy(frames.native).absorb(screen, screen.copy(), dirty, np.ones(256, np.uint8))
    Spy(frames.native).push(screen, screen, np.zeros((256, 256), np.uint8), dirty, np.zeros((84, 84, 4), np.uint8))
    return calls


def test_the_bindings_reject_a_wrong_dtype_shape_stride_or_step(monkeypatch):
    calls = recorded_calls(monkeypatch)
    assert len(calls) == 8
    for function, arguments in calls.items():
        with pytest.raises(TypeError):
            function(*arguments[:-1])
        for place, right in enumerate(arguments):
            if isinstance(right, np.ndarray):
                wrongs = [right.astype(np.int16), right[:-1], right[None], right.repeat(2, axis=0)[::2]]
            else:
                wrongs = [-1] if type(right) is int else []
            for wrong in wrongs:
                with pytest.raises(ValueError, match=r"must be|argument|requires"):
                    function(*arguments[:place], wrong, *arguments[place + 1 :])
        if function.__name__.endswith("forward"):
            with pytest.raises(ValueError, match="end <="):
                function(*arguments[:-2], 1, 2)
