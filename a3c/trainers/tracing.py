"""Record a run's first updates, for `a3c.parity` to compare with another implementation's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.config import Settings
from a3c.engines import Engine
from a3c.engines.native.engine import NativeEngine
from a3c.engines.native.updates import is_fused
from a3c.parity.trace import TraceWriter
from a3c.trainers.descent import Descent
from a3c.trainers.learner import Gradient, Learner
from shared_optim.base import SharedOptimizer

_Tensors = dict[tuple[str, str], np.ndarray]  # by their kind and their name
_LOSS_TERMS = ("policy_loss", "value_loss", "entropy")


class TracingLearner(Learner):
    """Writes its first `trace_updates` updates. Each is one step of the trace, and step 0 holds the first weights."""

    def __init__(
        self, engine: Engine, optimizer: SharedOptimizer, config: Settings, file: Path, **options: Any
    ) -> None:
        super().__init__(engine, optimizer, config.max_grad_norm, **options)
        self._heads = config.trainer.heads
        self._last_step = config.trace_updates
        self._writer = TraceWriter(file)
        self._step = 0
        self._end_step({})

    def close(self) -> None:
        self._writer.close()

    def _update(self, gradient: Gradient, scales: np.ndarray) -> None:
        if self._step > self._last_step:
            return super()._update(gradient, scales)
        updates = np.flatnonzero(scales).tolist()
        described = (self._describe(gradient, update, float(scales[update])) for update in updates)
        if isinstance(self.engine, NativeEngine) and is_fused(self.optimizer):
            # The kernels take all the lanes in one pass. One lane at a time is the same arithmetic, and can be watched.
            for update, tensors in zip(updates, described, strict=True):
                self.engine.apply(self.optimizer, scales * (np.arange(len(scales)) == update))
                self._end_step(tensors)
        else:
            with self.optimizer.register_step_post_hook(lambda *_: self._end_step(next(described))):
                self.engine.apply(self.optimizer, scales)

    def _describe(self, gradient: Gradient, update: int, scale: float) -> _Tensors:
        rollout = gradient.rollout if self._together else gradient.rollout.lane(update)
        lanes = slice(None) if self._together else 0
        loss = gradient.loss(torch.from_numpy(rollout.outputs), rollout)

        observations = rollout.observations
        if rollout.bootstrap_observations is not None:
            observations = np.concatenate([observations, rollout.bootstrap_observations[None]])
        tensors: _Tensors = {("input", "observations"): observations[:, lanes]}
        if rollout.state is not None and rollout.state.size:
            tensors["input", "state"] = rollout.state[lanes]
        for name in ("actions", "rewards", "discounts", "carried"):
            tensors["input", name] = getattr(rollout, name)[:, lanes]
        for name, head in self._heads.items():
            tensors["output", name.lower()] = rollout.outputs[:, lanes][..., head]
        tensors["output", "next_values"] = rollout.next_values[:, lanes]
        for name in _LOSS_TERMS:
            if name in loss.sums:
                tensors["loss", name] = np.array(loss.sums[name], np.float32)
        tensors["loss", "total"] = loss.total.numpy()
        parameters = self.engine.shared.saved().named_parameters()
        for (name, _), grad in zip(parameters, self.engine.gradients(update), strict=True):
            if grad is not None:
                tensors["grad", name] = (grad * scale).numpy()
        return tensors

    def _end_step(self, tensors: _Tensors) -> None:
        if self._step > self._last_step:
            return
        for (kind, name), value in tensors.items():
            self._writer.add(self._step, kind, name, value)
        for name, parameter in self.engine.shared.saved().named_parameters():
            self._writer.add(self._step, "weight", name, parameter.detach().numpy())
        self._step += 1
        if self._step > self._last_step:
            self.close()


class DescentTracer:
    """Writes the first updates of a method with several networks. A tensor's name begins with its network's."""

    def __init__(self, file: Path, descents: Mapping[str, Descent], updates: int) -> None:
        self._writer = TraceWriter(file)
        self._descents = descents
        self._last_step = updates
        self._step = 0
        self._end_step()

    def add(self, inputs: Mapping[str, Tensor]) -> None:
        """Record the update that has just been made from these inputs."""
        if self._step > self._last_step:
            return
        for name, tensor in inputs.items():
            self._write("input", name, tensor)
        for owner, descent in self._descents.items():
            self._write("loss", owner, torch.stack(list(descent.terms.values())).sum())
            trained = (name for name, parameter in descent.local.named_parameters(owner) if parameter.requires_grad)
            for name, gradient in zip(trained, descent.gradients, strict=True):
                if gradient is not None:
                    self._write("grad", name, gradient * descent.scale)
        self._end_step()

    def close(self) -> None:
        self._writer.close()

    def _end_step(self) -> None:
        for owner, descent in self._descents.items():
            for prefix, network in ((owner, descent.shared), (f"{owner}_target", descent.shared_target)):
                for name, parameter in network.named_parameters(prefix) if network else ():
                    self._write("weight", name, parameter)
        self._step += 1
        if self._step > self._last_step:
            self.close()

    def _write(self, kind: str, name: str, tensor: Tensor) -> None:
        self._writer.add(self._step, kind, name, tensor.detach().numpy())
