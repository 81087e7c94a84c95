"""Notice a run that goes on but no longer learns, and say so once."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import torch

from a3c.models.network import Network
from a3c.supervisor.launch import Launch
from a3c.supervisor.stagnation import LEAST_STEPS, Stagnation
from a3c.trainers.parts import sample_inputs

LEAST_ENTROPY = 1e-3  # nats; two actions at 0.9999 and 0.0001 have this much
LEAST_LIVE_SHARE = 0.02
LEAST_SPREAD_KEPT = 0.01  # of the first layer's by the last; agents that learn keep over 0.1, collapsed ones 0.003
MOST_WAITING = 0.3  # the share of its time that a worker may stand in line for a CPU
_WAITING_WINDOW = 5.0
_DEAD_UNITS_EVERY = 60.0
_REMEDIES = {  # for a NaN or an infinity, by where it was
    "observation": "check the task",
    "reward": "check the task",
    "cost": "check the task",
    "extra_loss": "look in its function for a division by 0, or a logarithm or a root of 0",
    "gradient": "try a lower --lr, or smaller rewards and inputs",
}


class Health:
    def __init__(self, launch: Launch, warn: Callable[[str], None]) -> None:
        self._trainer = launch.config.trainer
        self._goes_by_cost = launch.goes_by_cost
        self._model = launch.shared.model
        self._has_norms = launch.config.layer_norm
        self._normalisers = launch.normalisers
        self._sample = launch.sample
        self._warn = warn
        self.stagnation = Stagnation(launch)
        self._said: set[str] = set()
        self._next_drop_warning = dict.fromkeys(_REMEDIES, 1.0)
        self._units_due = time.monotonic()
        self._waits: dict[int, float] = {}
        self._waits_read = time.monotonic()

    def check_learning(self, scalars: Mapping[str, float], totals: Mapping[str, float]) -> None:
        # A Gaussian has a least deviation, and an entropy of either sign.
        if max(self._sample.spec.choices, default=0) > 1 and scalars.get("loss/entropy", LEAST_ENTROPY) < LEAST_ENTROPY:
            self._once(
                "entropy",
                "the policy's entropy is at zero, so it has stopped exploring; unless the task is solved, "
                "start again with a higher --entropy-weight or a lower --lr",
            )
        if totals["steps"] >= LEAST_STEPS and not totals["rewards"] and not self._goes_by_cost:
            self._once(
                "not learning",
                f"no reward has been seen in {totals['steps']:,.0f} steps, so there is nothing to learn from; "
                "check that the task gives one, or try one whose rewards random play can find",
            )
        if warning := self.stagnation.warning():
            self._once("not learning", warning)
        if totals["reward_outliers"]:
            self._once(
                "outlier",
                "a reward was over a thousand times the usual one; learning has cut it as a freak, but if more of "
                "that size come, they will count in full",
            )
        for topic, warning in self._trainer.warnings(totals).items():
            self._once(topic, warning)
        for source, remedy in _REMEDIES.items():
            if (dropped := totals.get(f"dropped_{source}", 0)) >= self._next_drop_warning[source]:
                self._next_drop_warning[source] = 10 * dropped
                place = source.replace("_", " ")
                self._warn(f"updates dropped so far for a NaN or an infinity in the {place}: {dropped:,.0f}; {remedy}")
        if time.monotonic() >= self._units_due:
            self._units_due = time.monotonic() + _DEAD_UNITS_EVERY
            self._check_units(totals["steps"])

    def check_cores(self, pids: Iterable[int]) -> None:
        if (window := time.monotonic() - self._waits_read) < _WAITING_WINDOW:
            return
        before, self._waits, self._waits_read = self._waits, {}, time.monotonic()
        for pid in pids:
            with contextlib.suppress(OSError):
                self._waits[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
        waits = [self._waits[pid] - before[pid] for pid in self._waits.keys() & before.keys()]
        if waits and (share := sum(waits) / len(waits) / window) > MOST_WAITING:
            self._once(
                "cores",
                f"the cores are oversubscribed: workers wait for one {share:.0%} of the time; "
                "stop what else is running, or lower --workers",
            )

    @torch.no_grad()
    def _check_units(self, steps: float) -> None:
        model, inputs = self._model, sample_inputs(self._sample, self._normalisers)
        if not isinstance(model, Network) or not (inputs != inputs[0]).any():
            return  # one observation says little about a unit
        layers = list(model.activations(model.inputs(inputs)))
        for depth, activations in enumerate(layers, start=1):
            live = activations.transpose(0, 1).flatten(1).ne(0).any(dim=1)
            if live.float().mean() < LEAST_LIVE_SHARE:
                self._warn_of_collapse(f"{int((~live).sum())} of the {len(live)} units in layer {depth} are dead")
        # A layer norm leaves some units live whatever happens. A healthy run's first updates also flatten its features.
        if self._has_norms and steps >= LEAST_STEPS and _spread(layers[-1]) < LEAST_SPREAD_KEPT * _spread(layers[0]):
            self._warn_of_collapse(f"layer {len(layers)} gives nearly the same output for every observation")

    def _warn_of_collapse(self, symptom: str) -> None:
        self._once("units", f"{symptom}, so the network hardly sees its input; start again with a lower --lr")

    def _once(self, topic: str, warning: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._warn(warning)


def _spread(activations: torch.Tensor) -> float:
    """How far a layer's output varies between observations, for its size."""
    return float(activations.std(dim=0).norm() / activations.mean(dim=0).norm())
