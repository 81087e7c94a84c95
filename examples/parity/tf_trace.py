"""All that a TensorFlow program needs to write a trace."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


class Trace:
    def __init__(self, variables: Sequence[Any]) -> None:
        self._variables, self._step = variables, 0
        self._arrays: dict[str, np.ndarray] = {}
        self.end_step()

    def add(self, kind: str, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if value is not None:  # the gradient of a variable that the loss does not reach
                self._arrays[f"{self._step}/{kind}/{name}"] = np.array(value)

    def add_gradients(self, grads: Sequence[Any], variables: Sequence[Any]) -> None:
        self.add("grad", {variable.path: grad for grad, variable in zip(grads, variables, strict=True)})

    def end_step(self) -> None:
        self.add("weight", {variable.path: variable for variable in self._variables})
        self._step += 1

    def save(self, file: str) -> None:
        np.savez_compressed(file, allow_pickle=False, **self._arrays)
