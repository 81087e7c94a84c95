"""Which engine runs."""

from a3c.engines.eager import TorchEngine
from a3c.engines.engine import Engine
from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.loading import instruction_set
from a3c.engines.native.support import why_not_native
from a3c.errors import BadInput
from a3c.models import Model


def choose_engine(wanted: str, model: Model) -> tuple[str, str]:
    """Turn "auto", "native" or "torch" into one of the last two, and a line that says why."""
    if wanted == "torch":
        return "torch", "torch, as asked"
    obstacle = why_not_native(model)
    if obstacle is None:
        return "native", f"native, with {instruction_set()} kernels"
    if wanted == "native":
        raise BadInput(f"--engine native cannot run, since {obstacle}; --engine torch can")
    return "torch", f"torch, which is several times slower than native, since {obstacle}"


def make_engine(kind: str, shared: Model, *, lanes: int, steps: int, first_tile: float = 0.0) -> Engine:
    """Make an engine for rollouts of up to `steps` observations. See `NativeEngine` for `first_tile`."""
    if kind == "native":
        return NativeEngine(shared, lanes=lanes, steps=steps, first_tile=first_tile)
    return TorchEngine(shared)
