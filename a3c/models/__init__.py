"""Torch modules: the single definition of each network, and of the running statistics in front of it."""

from a3c.models.model import Model
from a3c.models.network import Network
from a3c.models.normalisers import Moments, Normalisers
from a3c.models.user_model import UserModel

__all__ = ["Model", "Moments", "Network", "Normalisers", "UserModel"]
