"""The first tape, which holds what `Network.inputs` makes of the observations.

Both classes take observations as [T, lanes, *input_shape].
"""

from types import ModuleType

import numpy as np

from a3c.engines.native.tape import Tape, zeros
from a3c.models import Network


class PixelInputs:
    """Images that stay bytes, so that the first convolution can find the patches that have not changed."""

    def __init__(self, kernels: ModuleType, network: Network, lanes: int, steps: int) -> None:
        self.tape = Tape(pixels=zeros(lanes, steps, *network.input_shape, dtype=np.uint8))
        self._kernels = kernels
        self._background = _background_of(network)

    def write(self, observations: np.ndarray, first: int) -> None:
        """Put the observations on the tape, from the step `first` on."""
        self._kernels.write_pixels(
            images=self._images(observations), background=self._background, pixels=self.tape.pixels, first=first
        )

    def holds(self, observations: np.ndarray) -> bool:
        """Whether the tape begins with these observations."""
        return self._kernels.holds_pixels(
            images=self._images(observations), background=self._background, pixels=self.tape.pixels, first=0
        )

    @staticmethod
    def _images(observations: np.ndarray) -> np.ndarray:
        return observations.astype(np.uint8, order="C", casting="safe", copy=False)


class FloatInputs:
    """Any other observations. Without convolutions, they count as an image of one position."""

    def __init__(self, network: Network, lanes: int, steps: int) -> None:
        values = zeros(lanes, steps, *network.input_shape)
        self.tape = Tape.all_fresh(values if network.convs else values.reshape(lanes, steps, 1, 1, -1))
        self._by_step = values.swapaxes(0, 1)
        self._background = _background_of(network)
        self._unit = network.pixel_unit

    def write(self, observations: np.ndarray, first: int) -> None:
        self._by_step[first : first + len(observations)] = self._inputs(observations)

    def holds(self, observations: np.ndarray) -> bool:
        return bool((self._by_step[: len(observations)] == self._inputs(observations)).all())

    def _inputs(self, observations: np.ndarray) -> np.ndarray:
        inputs = observations.astype(np.float32, copy=False)
        if self._background is not None:
            inputs = np.abs(inputs - self._background)
        return inputs if self._unit is None else inputs * self._unit


def make_inputs(kernels: ModuleType, network: Network, lanes: int, steps: int) -> PixelInputs | FloatInputs:
    of_bytes = network.pixel_unit is not None
    if network.convs and of_bytes and network.input_shape[-1] % 4 == 0:  # the kernels compare bytes four at a time
        return PixelInputs(kernels, network, lanes, steps)
    return FloatInputs(network, lanes, steps)


def _background_of(network: Network) -> np.ndarray | None:
    """A view, so that it follows `pull`."""
    return None if network.background is None else network.background.numpy()
