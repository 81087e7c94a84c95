"""Find where two implementations of one algorithm part ways (docs/parity.md).

The names below load on first use, so that comparing needs only NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a3c.parity.audit import audit_gradients
    from a3c.parity.comparison import compare
    from a3c.parity.recorder import Recorder
    from a3c.parity.trace import TraceWriter

__all__ = ["Recorder", "TraceWriter", "audit_gradients", "compare"]
_HOMES = {"Recorder": "recorder", "TraceWriter": "trace", "audit_gradients": "audit", "compare": "comparison"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'a3c.parity' has no attribute {name!r}")
    return getattr(importlib.import_module(f"a3c.parity.{_HOMES[name]}"), name)
