"""Lock-free A3C. The names below load on first use, so that the one-thread guard can go before torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a3c.api import Result, load, run
    from a3c.errors import BadInput, RunFailed
    from a3c.evaluation.agent import Agent
    from a3c.resolving import Config

__all__ = ["Agent", "BadInput", "Config", "Result", "RunFailed", "load", "run"]
_HOMES = {"Agent": "evaluation.agent", "BadInput": "errors", "RunFailed": "errors", "Config": "resolving"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'a3c' has no attribute {name!r}")
    from a3c.envs_clash import check_envs_clash

    check_envs_clash()
    return getattr(importlib.import_module(f"a3c.{_HOMES.get(name, 'api')}"), name)
