"""How a network is run and updated: through autograd, or by the C kernels."""

from a3c.engines.choice import make_engine
from a3c.engines.engine import Engine, Pass

__all__ = ["Engine", "Pass", "make_engine"]
