"""A forbidden action's logit, or its Q value, is -inf wherever an action is chosen or valued."""

import numpy as np


def masked(outputs: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """Return a copy of outputs [..., outputs] with -inf wherever masks [..., options] is false."""
    outputs = outputs.copy()
    if masks is not None:
        np.copyto(outputs[..., : masks.shape[-1]], -np.inf, where=~masks)
    return outputs
