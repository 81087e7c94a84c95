"""Which engine runs."""

import numpy as np

from a3c.engines.eager import TorchEngine
from a3c.engines.engine import Engine
from a3c.engines.native.comparison import compare_with_torch
from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.loading import instruction_set, instruction_sets
from a3c.engines.native.operations import Unsupported
from a3c.engines.native.tracing import trace
from a3c.errors import BadInput
from a3c.models.model import Model

_NOT_BUILT = "the C kernels were not built (install gcc or clang and Python's headers, then this package again)"


def choose_engine(wanted: str, model: Model, observations: np.ndarray | None = None) -> tuple[str, str]:
    """Turn "auto", "native" or "torch" into one of the last two, and a line that says why.

    The native engine is chosen only once it has given torch's outputs and gradients on `observations`, a batch as the
    model gets it. Call this before the model is shared: its weights are then laid out as the fused update needs them.
    """
    if wanted == "torch":
        return "torch", "torch, as asked"
    try:
        _require_kernels()
        graph = trace(model)
        compare_with_torch(model, observations)
    except Unsupported as obstacle:
        if wanted == "native":
            raise BadInput(f"--engine native cannot run, since {obstacle}; --engine torch can") from None
        return "torch", f"torch, which is several times slower than native, since {obstacle}"
    if not any(parameter.is_shared() for parameter in model.parameters()):
        graph.arrange_weights()
    return "native", f"native, with {instruction_set()} kernels"


def make_engine(kind: str, shared: Model, *, lanes: int, steps: int, first_tile: float = 0.0) -> Engine:
    """Make an engine for rollouts of up to `steps` observations. See `NativeEngine` for `first_tile`."""
    if kind != "native":
        return TorchEngine(shared)
    try:
        _require_kernels()
        trace(shared)  # a copy has lost the hooks of its parameters
        return NativeEngine(shared, lanes=lanes, steps=steps, first_tile=first_tile)
    except Unsupported as obstacle:
        raise BadInput(f"the native engine cannot run, since {obstacle}; the torch engine can") from None


def _require_kernels() -> None:
    if not instruction_sets():
        raise Unsupported(_NOT_BUILT)
