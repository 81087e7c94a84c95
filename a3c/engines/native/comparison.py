"""Before a model runs natively, compare its outputs and gradients with torch's, so that no wrong trace is silent."""

import numpy as np
import torch
from torch import Tensor

from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.operations import Unsupported
from a3c.models.model import Model

STEPS, LANES = 3, 3  # no batch here is as large as the traced one, so a model that depends on that size is found out
TOLERANCE = 1e-3  # of a tensor's norm
# Rounding can put a ReLU's input on the other side of zero, which changes a gradient of so few steps by far more.
# That is rare and does not repeat with other weights, while a wrong trace does.
ATTEMPTS = 4


def compare_with_torch(model: Model, observations: np.ndarray | None) -> None:
    """Raise `Unsupported` if they differ. Without `observations` [N, *input_shape], random ones stand in."""
    rng = np.random.default_rng(0)
    if observations is None:
        shape = (STEPS * LANES, *model.input_shape)
        observations = rng.integers(256, size=shape, dtype=np.uint8) if model.pixel_unit else rng.normal(size=shape)
    played = observations[np.arange(STEPS * LANES).reshape(LANES, STEPS).T % len(observations)]
    played = played if played.dtype == np.uint8 else played.astype(np.float32)
    engine = NativeEngine(model, lanes=LANES, steps=STEPS)
    for _ in range(ATTEMPTS):
        difference = _difference(engine, played, rng)
        if difference is None:
            return
    raise Unsupported(f"the kernels' {difference}")


def _difference(engine: NativeEngine, observations: np.ndarray, rng: np.random.Generator) -> str | None:
    model = engine.local
    _shake(model, rng)
    state = rng.standard_normal((LANES, model.state_size), np.float32) / 2
    carried = np.ones((STEPS, LANES), np.float32)
    carried[0, 0] = 0
    ours = engine.forward(observations, state, carried)
    output_grads = rng.standard_normal(ours.outputs.shape, np.float32)
    engine.backward(output_grads, of=ours, together=True)

    names, parameters = zip(*model.saved().named_parameters(), strict=True)
    model.zero_grad()
    with torch.enable_grad():
        outputs = model.stand_in().unroll(*map(torch.from_numpy, (observations, state, carried)))
        if outputs.requires_grad:
            (outputs * torch.from_numpy(output_grads)).sum().backward()
    if error := _error(torch.from_numpy(ours.outputs), outputs.detach(), floor=0):
        return f"outputs differ from torch's by {error:.1%}"

    # A gradient that is zero but for rounding, as a bias's before a norm is, has no norm of its own to be held to.
    floor = 1e-3 * torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None]).item()
    gradients = dict(zip(model.parameters(), engine.gradients(0), strict=True))
    for name, parameter in zip(names, parameters, strict=True):
        found, expected = (torch.zeros(()) if grad is None else grad for grad in (gradients[parameter], parameter.grad))
        if error := _error(found, expected, floor):
            return f"gradient of {name} differs from torch's by {error:.1%}"
    return None


@torch.no_grad()
def _shake(model: Model, rng: np.random.Generator) -> None:
    """First weights hide faults: a head of zeros blocks every gradient, and gains of one can be in any order."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
    for parameter in model.parameters():
        spread = 0.1 * (parameter.square().mean().sqrt().item() or 0.1)
        parameter.add_(torch.empty_like(parameter).uniform_(-spread, spread, generator=generator))


def _error(found: Tensor, expected: Tensor, floor: float) -> float:
    """Their distance as a share of the expected norm, or 0 if that is within the tolerance."""
    error = (found - expected).norm().item() / max(expected.norm().item(), floor, 1e-30)
    return 0.0 if error <= TOLERANCE else error
