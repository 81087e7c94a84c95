"""How a network is run and updated: through autograd, or by the C kernels."""

from a3c.engines.choice import choose_engine, make_engine
from a3c.engines.engine import Engine, Pass, Player

__all__ = ["Engine", "Pass", "Player", "choose_engine", "make_engine"]
