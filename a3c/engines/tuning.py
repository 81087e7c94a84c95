"""What makes the torch engine fast on a CPU."""

import ctypes
import platform

import torch

from a3c.engines.memory import saved_bytes
from a3c.models.model import Model, trained_parameters
from a3c.models.user_model import UserModel

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_for_images(model: Model) -> None:
    _keep_freed_memory()
    if isinstance(model, UserModel):
        model.channels_last = _takes_channels_last(model)


def steps_are_worth_keeping(model: Model, observations: torch.Tensor) -> bool:
    """A graph for each step spares a forward pass, but writes a whole gradient at each step, and not once."""
    return len(model.input_shape) == 3 and saved_bytes(model, observations) > model.weight_bytes()


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so that every pass would wait for fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it allows
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


@torch.enable_grad()
def _takes_channels_last(model: UserModel) -> bool:
    """oneDNN's convolutions are fastest in that order, but a module that calls `view` on an image cannot take it."""
    trial = model.stand_in()
    images = torch.rand(2, *model.input_shape, generator=torch.Generator().manual_seed(0))
    images *= 255 if model.pixel_unit else 1
    try:
        trial.channels_last = False
        expected, _ = trial(images)
        trial.channels_last = True
        found, _ = trial(images)
        torch.autograd.grad(found.sum(), trained_parameters(trial), allow_unused=True)
    except Exception:
        return False
    return torch.allclose(found, expected, rtol=1e-3, atol=1e-4)
