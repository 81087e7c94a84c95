"""Whether a launch has made any update, so that one which has not never passes for training."""

import torch

from a3c.errors import RunFailed
from a3c.processes.counters import Counters
from a3c.supervisor.launch import Launch
from a3c.trainers.metrics import FAULT_SOURCES


class Updates:
    def __init__(self, launch: Launch, counters: Counters) -> None:
        self._progress = launch.progress
        self._counters = counters
        self._model = launch.shared.model
        self._first_weights = [weights.detach().clone() for weights in self._model.parameters()]
        self._made = False

    def note(self) -> None:
        """Bring the run's `has_learnt` up to date. A user's trainer need not count its updates."""
        unchanged = map(torch.equal, self._first_weights, self._model.parameters())
        if not self._made and (self._counters.total("updates") or not all(unchanged)):
            self._made = self._progress.has_learnt = True
            self._first_weights = []

    def require(self) -> None:
        """Raise RunFailed if the run has never learnt, or if this launch has dropped every update that it tried."""
        self.note()
        if self._made:
            return
        dropped = {source: self._counters.total(f"dropped_{source}") for source in FAULT_SOURCES}
        if any(dropped.values()):
            raise RunFailed(
                f"no update was made in {self._counters.total('steps'):,} steps, since {sum(dropped.values()):,} were "
                f"dropped for a NaN or an infinity in the {max(dropped, key=dropped.__getitem__)}"
            )
        if not self._progress.has_learnt:
            raise RunFailed(
                f"the run ended after {self._progress.steps:,} steps, before its first update, so its weights are "
                "untrained: give it more steps or time"
            )
