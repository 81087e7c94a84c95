"""Find the console's C core, and pick an instruction set."""

import os
from pathlib import Path
from types import ModuleType

from envs.extension import load_extension
from envs.task import TaskError

_core = load_extension("envs.atari.console._core", Path(__file__).parent / "core")


def is_built() -> bool:
    return _core is not None


def core() -> ModuleType:
    if _core is None:
        raise TaskError(
            "the built-in console was not built (install gcc or clang and Python's headers, then this package again)"
        )
    return _core


def instruction_set() -> str:
    """AVX-512 gains the console next to nothing, so only `A3C_KERNELS=portable` changes this."""
    forced = os.environ.get("A3C_KERNELS", "").strip().lower()
    return "portable" if forced == "portable" else core().VIDEOS[0]
