"""Where the evaluator's or IMPALA's learner's network runs."""

import os
import warnings
from pathlib import Path

import torch

from a3c.errors import BadInput


def choose_device(wanted: str, verb: str = "evaluate") -> tuple[str, str | None]:
    """Turn "auto" into a device. Also return a warning if a GPU is there but cannot be used."""
    if wanted == "cpu":
        return "cpu", None
    obstacle = _why_no_cuda()
    if wanted == "auto":
        if obstacle and _nvidia_gpu_present():
            return "cpu", f"this machine has an NVIDIA GPU, but {obstacle}; it will {verb} on the CPU"
        return "cpu" if obstacle else "cuda", None
    if obstacle:
        raise BadInput(f"cannot {verb} on {wanted}, since {obstacle}; use cpu or auto")
    if (torch.device(wanted).index or 0) >= torch.cuda.device_count():
        raise BadInput(f"there is no {wanted}; the last GPU here is cuda:{torch.cuda.device_count() - 1}")
    return wanted, None


def _why_no_cuda() -> str | None:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    detail = f" ({str(complaints[0].message).splitlines()[0]})" if complaints else ""
    return f"torch {torch.__version__} finds no GPU that it can use{detail}"


def _nvidia_gpu_present(devices: Path = Path("/dev")) -> bool:
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden_on_purpose and any(devices.glob("nvidia[0-9]*"))
