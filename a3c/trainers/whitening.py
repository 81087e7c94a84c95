"""Shrink a weight's gradient along the few directions of its inputs that dominate it.

Neighbouring pixels, and the features of similar frames, move together. So nearly all of a layer's gradient lies along
a handful of directions, and RMSProp, which scales each weight alone, leaves it there. Those directions then limit the
learning rate, and the others hardly learn. This is one side of Shampoo's preconditioner (arXiv 1802.09568), kept at a
low rank so that it costs three thin products.
"""

import numpy as np

RANK = 32
DAMPING = 0.03  # of the mean energy of a direction
MEMORY = 0.7  # what is kept of the statistics at each refresh
REFRESH_EVERY = 8  # updates


class Whitener:
    """Follows the strongest eigenvectors of the mean of G·Gᵀ by subspace iteration, for gradients G [inputs, outputs].

    Each worker has its own. It settles in a few updates, so a checkpoint does not hold it.
    """

    def __init__(self, inputs: int) -> None:
        rank = min(RANK, inputs // 2)
        self._directions = np.linalg.qr(np.random.default_rng(0).standard_normal((inputs, rank), np.float32))[0]
        self._image = np.zeros_like(self._directions)  # the sum of G·Gᵀ·directions
        self._energy = 0.0  # the sum of |G|²
        self._updates = 0
        # G becomes gain·G + correction·directionsᵀ·G.
        self._gain = 1.0
        self._correction = np.zeros_like(self._directions)

    def whiten(self, gradient: np.ndarray, scale: float = 1.0) -> None:
        """Change it in place. On average it keeps its norm, so the clip and RMSProp's epsilon keep their meanings.

        `scale` is the clip's. The statistics take the gradient as clipped, or one freak would rule them for long.
        """
        parts = self._directions.T @ gradient
        self._image += gradient @ (scale**2 * parts.T)
        self._energy += scale**2 * float(np.vdot(gradient, gradient))
        self._updates += 1
        if self._updates % REFRESH_EVERY == 0 or self._updates in (1, 2, 4):
            self._refresh()
            parts = self._directions.T @ gradient
        gradient *= self._gain
        gradient += self._correction @ parts

    def _refresh(self) -> None:
        if not self._energy:
            return
        inputs, rank = self._image.shape
        damping = DAMPING / inputs
        shift = damping * self._energy  # without it, rounding would choose the directions that no gradient has reached
        self._directions, shifted, _ = np.linalg.svd(self._image + shift * self._directions, full_matrices=False)
        energies = np.maximum(0, shifted - shift)
        shares = energies.astype(np.float64) / self._energy
        rest = max(0.0, 1 - shares.sum()) / (inputs - rank)  # the share of each other direction
        factors = np.minimum(1, np.sqrt((rest + damping) / (shares + damping)))
        self._gain = float((factors**2 @ shares + rest * (inputs - rank)) ** -0.5)
        self._correction = self._directions * (self._gain * (factors - 1)).astype(np.float32)
        self._image = self._directions * (MEMORY * energies)
        self._energy *= MEMORY
