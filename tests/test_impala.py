"""V-trace, and the whole way from an actor's rollout to the learner's gradient."""

import copy
import json
import math
import pickle
import statistics
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from live import Live
from oracle import Oracle
from rig import Rig, run_here

import a3c
from a3c.algorithms import impala, vtrace
from a3c.engines import make_engine
from a3c.rollouts.channel import SLOTS
from a3c.rollouts.sender import Sender
from a3c.store.files import read_rows
from a3c.trainers.context import LearnerContext
from a3c.trainers.impala import ImpalaActor, ImpalaLearner
from a3c.trainers.schedules import Position

RLAX = json.loads((Path(__file__).parent / "data/vtrace.json").read_text())


def slow_vtrace(ratios, rewards, discounts, values, clip_rho=1, clip_c=1):
    """Equation 1 of the paper, term by term, for one lane. `values` ends with the bootstrap."""
    steps = range(len(rewards))
    deltas = [min(clip_rho, ratios[t]) * (rewards[t] + discounts[t] * values[t + 1] - values[t]) for t in steps]
    targets = [
        values[s]
        + sum(math.prod(discounts[i] * min(clip_c, ratios[i]) for i in range(s, t)) * deltas[t] for t in steps[s:])
        for s in range(len(values))
    ]
    return targets[:-1], [
        min(clip_rho, ratios[s]) * (rewards[s] + discounts[s] * targets[s + 1] - values[s]) for s in steps
    ]


def test_one_step_by_hand():
    one, zero = torch.ones(1, 1, requires_grad=True), torch.zeros(1, 1)
    logs = {"behaviour_log_probs": (0.8 * one).log(), "target_log_probs": (0.2 * one).log()}
    targets, advantages = vtrace(**logs, rewards=one, discounts=zero, values=0 * one, bootstrap_value=zero[0])
    assert (targets.item(), advantages.item()) == pytest.approx((0.25, 0.25))
    assert not (targets.requires_grad or advantages.requires_grad)
    with pytest.raises(ValueError, match="expected five arrays"):
        vtrace(**logs, rewards=one[0], discounts=zero, values=zero, bootstrap_value=zero[0])


@pytest.mark.parametrize("clips", [{}, {"clip_rho": 3.0, "clip_c": 0.7}])
def test_vtrace_is_the_papers(clips):
    rng = np.random.default_rng(0)
    (behaviour, target, rewards), values = rng.normal(size=(3, 6, 6)), rng.normal(size=(7, 6))
    discounts = 0.9 * (rng.random((6, 6)) > 0.2)
    logs = {"behaviour_log_probs": behaviour, "target_log_probs": target}
    ours = vtrace(**logs, rewards=rewards, discounts=discounts, values=values[:-1], bootstrap_value=values[-1], **clips)
    for lane, columns in enumerate(zip(np.exp(target - behaviour).T, rewards.T, discounts.T, values.T, strict=True)):
        np.testing.assert_allclose(np.array(ours)[..., lane], slow_vtrace(*columns, **clips))


@pytest.mark.parametrize("case", ["paper", "wider rho", "lambda"])
def test_vtrace_is_rlaxs(case):
    options, *expected = RLAX[case]
    ours = vtrace(**{name: np.array(value)[..., None] for name, value in RLAX["inputs"].items()}, **options)
    np.testing.assert_allclose(np.array(ours)[..., 0], expected, atol=1e-5)


def connect(kind, max_lag=0, **settings):
    """An actor, and a learner whose weights are others. As many lanes as steps, so that no shape tells them apart."""
    learning = {"batch_size": 5, "max_policy_lag": max_lag, "max_grad_norm": None, "lr": 0}
    rig = Rig(kind, algorithm="impala", envs_per_worker=5, t_max=5, gae_lambda=1, init="he", **settings | learning)
    rig.old = copy.deepcopy(rig.model)
    rig.model.head.weight.data += 0.05 * torch.randn(rig.model.head.weight.shape, generator=torch.manual_seed(0))
    shared = ImpalaActor.share(rig.config, rig.spec, rig.model, lanes=[5])
    rig.channel = shared.channels[0]
    rig.sender = Sender(rig.channel, rig.spec)
    rig.play_with(make_engine(kind, rig.old, lanes=5, steps=6))
    rig.updates = 0
    clock = SimpleNamespace(position=lambda: Position(0), updates=lambda: rig.updates)
    context = LearnerContext(config=rig.config, spec=rig.spec, shared=shared, clock=clock, engine_kind=kind)
    rig.central = ImpalaLearner(context)
    return rig


def send(rig, version=0):
    assert rig.sender.has_room()
    rig.sender.send(rig.collect(), version)


def oracle_gradient(rig):
    """The gradient of the last rollout, from what the tasks have recorded."""
    config = rig.config
    old, new = (Oracle(config, rig.spec, m.state_dict(), rig.normalisers.state_dict()) for m in (rig.old, rig.model))
    loss = 0
    for task in rig.tasks:
        mus, pis, entropies, values, rewards, discounts = ([] for _ in range(6))
        memory = fresh_memory = {}
        for age, (observation, action, outcome, following) in enumerate(task.steps, start=5 - len(task.steps)):
            if age == 0:  # the learner starts from the state that the actor had
                fresh_memory = {tower: (h.detach(), c.detach()) for tower, (h, c) in memory.items()}
            played, memory = old.outputs(observation, memory)
            if age >= 0:
                outputs, fresh_memory = new.outputs(observation, fresh_memory)
                log_prob, entropy = new.log_prob_and_entropy(outputs[:-1], action)
                mus.append(old.log_prob_and_entropy(played[:-1], action)[0].item())
                pis.append(log_prob), entropies.append(entropy), values.append(outputs[-1])
                cut = outcome.truncated and not outcome.life_lost
                rewards.append(
                    new.reward(outcome.reward) + cut * config.gamma * old.outputs(following, memory)[0][-1].item()
                )
                discounts.append(0 if any(outcome[1:]) else config.gamma)
            if outcome.terminated or outcome.truncated:
                memory = fresh_memory = {}
        last = new.outputs(task.observation, fresh_memory)[0][-1]
        ratios = [math.exp(pi.item() - mu) for pi, mu in zip(pis, mus, strict=True)]
        targets, advantages = slow_vtrace(ratios, rewards, discounts, [value.item() for value in (*values, last)])
        for pi, entropy, value, target, advantage in zip(pis, entropies, values, targets, advantages, strict=True):
            loss = loss - pi * advantage - config.entropy_weight * entropy + config.value_weight * (target - value) ** 2
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(new.weights.values()))])


def gradient_error(kind, rollouts, **settings):
    rig = connect(kind, **settings)
    for _ in range(rollouts):
        send(rig)
        counts = rig.central.step()
    expected = oracle_gradient(rig)
    assert counts["updates"] == 1
    return (
        (torch.cat([part.flatten() for part in rig.central.engine.gradients(0)]) - expected).norm() / expected.norm()
    ).item()


@pytest.mark.parametrize("kind", ["native", "torch"])
@pytest.mark.parametrize(
    ("rollouts", "settings"),
    [
        (10, {"env": "Breakout", "max_frames": 200}),
        (3, {"env": "CartPole-v1", "lstm": True, "env_kwargs": {"max_episode_steps": 12}}),
        (2, {"env": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 8}}),
        (2, {"env": "envs.probes:MatchMultiDiscrete-v0"}),
        (2, {"env": "envs.probes:MatchMultiBinary-v0"}),
    ],
)
def test_an_off_policy_batch_gives_the_oracles_gradient(kind, rollouts, settings):
    assert gradient_error(kind, rollouts, **settings) < 1e-4


def swap_policies(*, behaviour_log_probs, target_log_probs, **rest):
    return vtrace(behaviour_log_probs=target_log_probs, target_log_probs=behaviour_log_probs, **rest)


def swap_axes(**arrays):
    return [out.T for out in vtrace(**{name: getattr(value, "T", value) for name, value in arrays.items()})]


@pytest.mark.parametrize("fault", [swap_policies, swap_axes])
def test_that_comparison_would_catch_a_swap(monkeypatch, fault):
    monkeypatch.setattr(impala, "vtrace", fault)
    assert gradient_error("native", 2, env="CartPole-v1") > 0.01


def test_the_queue_is_bounded_each_frame_travels_once_and_lag_is_capped():
    rig = connect("native", env="Pong", max_lag=3)
    assert 84 * 84 < rig.channel.record.itemsize / 25 < 1.01 * 84 * 84
    for _ in range(SLOTS):
        send(rig, version=6)
    assert not rig.sender.has_room()
    rig.updates = 9
    counts = rig.central.step()  # on the second rollout; the first only gave the frames before it
    assert [counts[name] for name in ("updates", "received", "too_old", "lag")] == [1, 5, 0, 3]
    send(rig, version=6)
    rig.updates = 10
    assert rig.central.step() == {"received": 5, "too_old": 5}


def test_the_channels_of_a_thousand_workers_travel_as_one_tensor():
    rig = Rig("native", env="CartPole-v1", algorithm="impala", envs_per_worker=1)
    channels = ImpalaActor.share(rig.config, rig.spec, rig.model, lanes=[1] * 1024).channels
    open_files = psutil.Process().num_fds()
    handed_over = pickle.loads(ForkingPickler.dumps(channels))
    assert psutil.Process().num_fds() < open_files + 10
    Sender(channels[1000], rig.spec).send(rig.collect(), version=7)
    assert [rank for rank, channel in handed_over.items() if channel.oldest() is not None] == [1000]
    assert handed_over[1000].oldest()["version"] == 7


@pytest.mark.parametrize("max_lag", [200, 0])
def test_it_learns_from_old_rollouts_unless_it_may_not_use_them(tmp_path, capsys, max_lag):
    env = "envs.probes:MatchBox-v0"
    lagging = {"refresh_every": 10 if max_lag else 10**6, "max_policy_lag": max_lag, "learner_device": "cpu"}
    run_here(tmp_path, env=env, algorithm="impala", envs_per_worker=4, t_max=8, lr=2e-3, steps=8000, **lagging)
    score = statistics.fmean(a3c.load(tmp_path, env=env).evaluate(64))
    assert score > 0.9 if max_lag else score < 0.7
    assert ("too old to learn from" in capsys.readouterr().err) == (max_lag == 0)
    assert next(read_rows(tmp_path / "progress.jsonl"))["scalars"]["update/policy_lag"] == pytest.approx(
        4.5 * bool(max_lag), abs=0.2
    )


@pytest.mark.slow
def test_a_killed_actor_and_a_killed_learner_are_replaced(tmp_path):
    with Live(tmp_path, "--env CartPole-v1 --algorithm impala --learner-device cpu") as run:
        run.wait_to_train()
        actor, _, learner = run.children()
        actor.kill()
        learner.kill()
        run.wait_to_say("worker 0 was killed")
        run.wait_to_say("the learner was killed")
        for _ in range(2):  # without a learner, the queues would fill and the steps would stop
            run.wait_to_train()
        run.stop()
    assert "update/policy_lag" in run.rows("progress")[-2]["scalars"]
