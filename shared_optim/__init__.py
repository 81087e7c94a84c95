"""Optimisers whose statistics live in shared memory, for any lock-free (Hogwild) training loop."""

from shared_optim.adam import SharedAdam
from shared_optim.grads import link_grads
from shared_optim.rmsprop import SharedRMSprop

__all__ = ["SharedAdam", "SharedRMSprop", "link_grads"]
