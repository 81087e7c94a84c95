"""Find the kernels, and pick an instruction set."""

import os
from pathlib import Path
from types import ModuleType

from a3c.errors import BadInput
from envs.extension import load_extension

VARIABLE = "A3C_KERNELS"
_extension = load_extension("a3c.engines.native._kernels", Path(__file__).parent / "kernels")


def instruction_sets() -> list[str]:
    """Those that were built and that this CPU can run, best first."""
    return [name for name in ("avx512", "avx2", "portable") if hasattr(_extension, name)]


def instruction_set() -> str:
    available = instruction_sets()
    name = os.environ.get(VARIABLE, "").strip().lower() or available[0]
    if name not in available:
        raise BadInput(f"{VARIABLE}={name} cannot run here; this CPU can run {', '.join(available)}")
    return name


def load_kernels() -> ModuleType:
    return getattr(_extension, instruction_set())
