"""`a3c.parity` in a run: the trace of its first updates, and the audit of a user's own model."""

import copy
from pathlib import Path

import numpy as np
import torch

from a3c.algorithms import ActorCritic, Algorithm, Rollout
from a3c.config import Config
from a3c.engines import Engine
from a3c.engines.native.engine import NativeEngine, is_fused
from a3c.errors import BadInput
from a3c.models import Model, Normalisers
from a3c.parity.audit import audit_gradients
from a3c.parity.report import listed
from a3c.parity.trace import TraceWriter
from a3c.supervisor.plan import Plan
from a3c.tasks.making import Sample
from a3c.trainers.parts import make_algorithm, sample_inputs
from a3c.user_code import blame
from shared_optim import SharedOptimizer


def check_tracing(config: Config, plan: Plan, first_step: int) -> list[str]:
    """Refuse a trace that could mean nothing. Return warnings."""
    if not config.trace_updates:
        return []
    if first_step:
        return ["--trace-updates is for a run's first updates, so this launch writes no trace"]
    if config.algorithm == "impala":
        raise BadInput("--trace-updates cannot follow impala's learner; its loss on-policy is that of --algorithm a3c")
    if len(plan.lanes) > 1:
        raise BadInput(
            f"--trace-updates needs updates that come in one order, and {len(plan.lanes)} workers would race: "
            "add --workers 0"
        )
    if not plan.in_process and (config.normalize_observations or config.normalize_rewards):
        return ["the normalisers change at moments that vary, so the trace will too; --workers 0 makes it repeatable"]
    return []


class Tracer:
    """An engine that passes everything on to another, and writes its first updates. One lane's update is one step.

    Set `rollout` before each `apply`.
    """

    rollout: Rollout

    def __init__(self, engine: Engine, algorithm: Algorithm, file: Path, updates: int) -> None:
        self._engine, self._algorithm, self._updates = engine, algorithm, updates
        self.local, self.shared = engine.local, engine.shared
        self.pull, self.backward, self.gradients = engine.pull, engine.backward, engine.gradients
        self._names = [name for name, _ in engine.shared.saved().named_parameters()]
        self._observations: list[np.ndarray] = []
        self._state = np.empty(0)
        self._writer, self._step = TraceWriter(file), 0
        self._end_step({})

    def act(self, observations: np.ndarray, state: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        if self._step <= self._updates:
            self._observations[step:] = [observations.copy()]
            self._state = self._state if step else state.copy()
        return self._engine.act(observations, state, step)

    def forward(self, observations: np.ndarray) -> np.ndarray:
        if self._step <= self._updates:
            self._observations = list(observations.copy())
        return self._engine.forward(observations)

    def apply(self, optimizer: SharedOptimizer, scales: np.ndarray) -> None:
        if self._step > self._updates:
            return self._engine.apply(optimizer, scales)
        lanes = np.flatnonzero(scales).tolist()
        steps = (self._describe(lane, float(scales[lane])) for lane in lanes)
        if isinstance(self._engine, NativeEngine) and is_fused(optimizer):
            # The kernels take all the lanes in one pass. One lane at a time is the same arithmetic, and can be watched.
            for lane, step in zip(lanes, steps, strict=True):
                self._engine.apply(optimizer, scales * (np.arange(len(scales)) == lane))
                self._end_step(step)
        else:
            with optimizer.register_step_post_hook(lambda *_: self._end_step(next(steps))):
                self._engine.apply(optimizer, scales)

    def close(self) -> None:
        self._writer.close()

    def _describe(self, lane: int, scale: float) -> dict[tuple[str, str], np.ndarray]:
        arrays = {name: value for name, value in vars(self.rollout).items() if isinstance(value, np.ndarray)}
        rollout = Rollout(**{name: value[:, [lane]] for name, value in arrays.items()}, faults={})
        loss = self._algorithm.loss(torch.from_numpy(rollout.outputs), rollout)
        outputs, next_values = arrays.pop("outputs")[:, lane], arrays.pop("next_values")[:, lane]
        is_actor_critic = isinstance(self._algorithm, ActorCritic)
        heads = {"policy": outputs[:, :-1], "value": outputs[:, -1]} if is_actor_critic else {"q": outputs}
        terms = ("policy_loss", "value_loss", "entropy") if is_actor_critic else ()
        grads = zip(self._names, self._engine.gradients(lane), strict=True)
        return {
            ("input", "observations"): np.array([each[lane] for each in self._observations]),
            **({("input", "state"): self._state[lane]} if self.local.state_size else {}),
            **{("input", name): value[:, lane] for name, value in arrays.items()},
            **{("output", name): value for name, value in (heads | {"next_values": next_values}).items()},
            **{("loss", name): np.float32(loss.sums[name]) for name in terms},
            ("loss", "total"): loss.total.numpy(),
            **{("grad", name): (grad * scale).numpy() for name, grad in grads if grad is not None},
        }

    def _end_step(self, tensors: dict[tuple[str, str], np.ndarray]) -> None:
        if self._step > self._updates:
            return
        for (kind, name), value in tensors.items():
            self._writer.add(self._step, kind, name, value)
        for name, parameter in self.shared.saved().named_parameters():
            self._writer.add(self._step, "weight", name, parameter.detach().numpy())
        self._step += 1
        if self._step > self._updates:
            self.close()


def audit_own_model(config: Config, model: Model, sample: Sample, normalisers: Normalisers) -> list[str]:
    """Return a warning for each part of the loss that trains nothing, and for the parameters that it never reaches."""
    if not config.has_own_model:
        return []
    model, rng = copy.deepcopy(model), np.random.default_rng(0)
    for parameter in model.parameters():
        if parameter.requires_grad and not parameter.any():  # a head of zeros blocks the gradient, but only at first
            parameter.data.copy_(torch.from_numpy(rng.normal(0, 0.01, parameter.shape)))
    observations, algorithm = sample_inputs(sample, normalisers)[:8], make_algorithm(config, sample.spec)

    with blame("the model's backward pass"):
        outputs = model.unroll(
            observations[:, None], torch.zeros(1, model.state_size), torch.ones(len(observations), 1)
        )[:, 0]
        errors = torch.from_numpy(rng.normal(size=outputs.shape))  # stand-ins for advantages and TD errors
        terms = {"Q": errors * outputs}
        if isinstance(algorithm, ActorCritic):
            actions = torch.from_numpy(algorithm.choose(outputs.detach().numpy(), rng))
            log_probs, _ = algorithm.policy.log_prob_and_entropy(outputs[:, :-1], actions)
            terms = {"policy": errors[:, 0] * log_probs, "value": errors[:, -1] * outputs[:, -1]}
        audit = audit_gradients(terms, model.saved().named_parameters())
    # A gradient of zero on so few observations proves nothing of a parameter; being outside the graph does.
    warnings = [f"the {term} loss reaches none of the model's trainable parameters" for term in audit.dead_terms]
    if audit.disconnected:
        warnings.append(f"no term of the loss reaches the model's {listed(audit.disconnected)}")
    return [f"{warning}: look for a detach, a no_grad or an unused layer" for warning in warnings]
