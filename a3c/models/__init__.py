"""Torch modules: the single definition of each network."""

from a3c.models.network import Network

__all__ = ["Network"]
