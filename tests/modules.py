"""Modules as users write them, and the comparison of the native engine with their float64 twins."""

import copy

import numpy as np
import torch
from torch import nn

from a3c.engines.native.engine import NativeEngine
from a3c.models.user_model import UserModel


class Written(nn.Module):
    """A module whose `forward` is `compute(self, x)`, and then a head."""

    def __init__(self, compute, **parts):
        super().__init__()
        self.compute, self.head = compute, nn.LazyLinear(3)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x, *state):
        features, *state = self.compute(self, x, *state) if state else [self.compute(self, x)]
        outputs = self.head(features.flatten(1))
        return outputs[:, :2], outputs[:, 2], *state


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Skip(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def in_sequence(*layers):
    return Written(lambda self, x: self.body(x), body=nn.Sequential(*layers))


def as_model(module, shape, **stage):
    model = UserModel(lambda *_: module, shape, 2, with_value=True, **stage)
    model(torch.zeros(1, *shape))  # which builds the lazy layers
    return model


def random_module(rng, shape):
    """Any windows, channels and activations, with pools, norms and residual sums among them."""

    def activation():
        return rng.choice([nn.ReLU(), nn.ReLU(), nn.ELU(0.7), nn.Tanh(), nn.LeakyReLU(0.1), nn.Sigmoid()])

    def pair(low, highs):
        return [int(rng.integers(low, max(low, high) + 1)) for high in highs]

    layers, x = [], torch.zeros(1, shape[2], *shape[:2])
    for kind in rng.choice(["conv", "conv", "pool", "norm", "skip"], size=rng.integers(2, 6)):
        channels, size = x.shape[1], pair(1, [min(5, side) for side in x.shape[2:]])
        outputs, has_bias = int(rng.choice([1, 3, 8, 16, 21, 32, 48, 64, 70])), rng.random() < 0.8
        if kind == "conv" or not layers:
            added = [nn.Conv2d(channels, outputs, size, pair(1, [3, 3]), pair(0, size), bias=has_bias), activation()]
        elif kind == "pool":
            added = [nn.MaxPool2d(size, pair(1, [3, 3]), pair(0, [side // 2 for side in size]), ceil_mode=has_bias)]
        elif kind == "norm":
            added = [ChannelNorm(channels, eps=1e-2, elementwise_affine=has_bias), activation()]
        else:
            added = [Skip(activation(), nn.Conv2d(channels, channels, 3, padding="same"))]
        layers += added
        x = nn.Sequential(*added)(x)
    width = int(rng.choice([5, 16, 70, 130]))
    return in_sequence(*layers, nn.Flatten(), nn.LazyLinear(width), nn.LayerNorm(width), activation())


def random_film(rng, model, steps, lanes):
    """Frames that are flat, still, slightly changed or all new."""
    if len(model.input_shape) == 1:
        return rng.standard_normal((steps, lanes, *model.input_shape), np.float32)
    film = np.zeros((steps, lanes, *model.input_shape), np.uint8)
    for t, lane in np.ndindex(steps, lanes):
        film[t, lane] = film[t - 1, lane]
        top, left = (rng.integers(side) for side in model.input_shape[:2])
        patch = film[t, lane] if rng.random() < 0.2 else film[t, lane, top : top + rng.integers(9), left : left + 5]
        patch[:] = rng.integers(256, size=patch.shape if rng.random() < 0.7 else None)
    return film if model.pixel_unit else (film / 50 - 2).astype(np.float32)


def assert_near(found, expected, what, floor=0.0):
    error = (torch.as_tensor(found).double() - expected).norm()
    assert error <= 1e-4 * expected.norm() + floor, f"{what} is off by {error / expected.norm():.1e} of its norm"


def assert_equals_float64(model, rng, steps=4, lanes=3):
    """Compare the outputs, and each lane's gradient and their sum, with those of autograd in float64."""
    film = random_film(rng, model, steps, lanes)
    state = rng.standard_normal((lanes, model.state_size), np.float32)
    carried = (rng.random((steps, lanes)) < 0.8).astype(np.float32)
    exact = copy.deepcopy(model).double()
    expected = exact.unroll(*(torch.from_numpy(array).double() for array in (film, state, carried)))
    output_grads = rng.standard_normal(expected.shape, np.float32)
    trained = {name: parameter for name, parameter in exact.named_parameters() if parameter.requires_grad}

    engine = NativeEngine(model, lanes=lanes + 1, steps=steps + 1)
    made = engine.forward(film, state, carried)
    assert_near(made.outputs, expected.detach(), "the output")
    for lane in [*range(lanes), slice(None)]:
        together = lane == slice(None)
        loss = (expected * torch.from_numpy(output_grads))[:, lane].sum()
        gradients = torch.autograd.grad(loss, list(trained.values()), retain_graph=True, materialize_grads=True)
        norm = nn.utils.get_total_norm(gradients)
        index = 0 if together else lane
        assert_near(engine.backward(output_grads, of=made, together=together)[index], norm, "the gradient's norm")
        found = dict(zip(dict(model.named_parameters()), engine.gradients(index), strict=True))
        for name, gradient in zip(trained, gradients, strict=True):
            ours = 0 if found[name] is None else found[name]
            assert_near(ours, gradient, f"the gradient of {name} in lane {lane}", floor=1e-6 * norm)
