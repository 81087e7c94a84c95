"""Whole runs on probe tasks, judged by the weights that were saved. Each has a control that must fail."""

import copy
import dataclasses
import statistics

import numpy as np
import pytest
from rig import run_here

import a3c
from a3c.algorithms import ActorCritic
from a3c.engines import engine
from a3c.rollouts.collector import Collector
from a3c.workers import worker
from envs.probes import StayOrCashIn
from shared_optim import SharedRMSprop

PIXELS = {"recipe": "pixels", "gae_lambda": 1, "lr": 1e-3, "t_max": 2, "envs_per_worker": 4}
VECTORS = {"envs_per_worker": 8, "t_max": 8, "lr": 2e-3}


def score(folder, task, **settings):
    env = f"envs.probes:{task}-v0"
    run_here(folder, env=env, **settings)
    return statistics.fmean(a3c.load(folder, env=env).evaluate(64))


@pytest.mark.parametrize("broken", [None, "link_grads", "step"])
@pytest.mark.filterwarnings("ignore:step.. found no gradient")
def test_the_torch_engine_learns_through_link_grads_and_step(tmp_path, monkeypatch, broken):
    if broken:
        monkeypatch.setattr(SharedRMSprop if broken == "step" else engine, broken, lambda *_: None)
    result = score(tmp_path, "Cue", engine="torch", steps=600, **PIXELS)
    assert result < 0.75 if broken else result > 0.9


def flip_the_sign(monkeypatch):
    loss = ActorCritic.loss

    def flipped(self, outputs, rollout):
        outputs = outputs.clone()
        outputs.register_hook(lambda grad: grad * grad.new_tensor([-1, -1, 1]))
        return loss(self, outputs, rollout)

    monkeypatch.setattr(ActorCritic, "loss", flipped)


def drop_the_bootstrap(monkeypatch):
    play = Collector.collect

    def cut_off(self, algorithm):
        rollout = play(self, algorithm)
        rollout.next_values[-1] = 0
        return rollout

    monkeypatch.setattr(Collector, "collect", cut_off)


def stop_sharing(monkeypatch):
    def start(job, link):
        shared = copy.deepcopy(job.shared)
        for tensor in shared.tensors():
            tensor.share_memory_()  # past the worker's own check
        return worker.Worker(dataclasses.replace(job, shared=shared), link)

    monkeypatch.setattr(worker.WorkerJob, "start", start)


@pytest.mark.parametrize("damage", [None, flip_the_sign, drop_the_bootstrap, stop_sharing])
def test_the_native_engine_learns_a_reward_that_lies_past_the_rollout(tmp_path, monkeypatch, damage):
    if damage:
        damage(monkeypatch)
    result = score(tmp_path, "DelayedCue", engine="native", steps=3000, **PIXELS)
    assert result < 0.75 if damage else result > 0.9


@pytest.mark.parametrize("lstm", [True, False])
def test_only_an_lstm_recalls_in_the_evaluator_and_in_act(tmp_path, lstm):
    result = score(tmp_path, "Recall", lstm=lstm, steps=12_000, **VECTORS | {"t_max": 6})  # episodes span rollouts
    agent = a3c.load(tmp_path, env="envs.probes:Recall-v0")
    env, rewards = agent.make_env(), []
    for episode in range(64):
        (observation, _), over = env.reset(seed=episode), False
        agent.reset()
        while not over:
            observation, reward, over, _, _ = env.step(agent.act(observation))
        rewards.append(reward)
    assert min(result, np.mean(rewards)) > 0.9 if lstm else max(result, np.mean(rewards)) < 0.75


@pytest.mark.parametrize("cut_is_an_ending", [False, True])
def test_a_truncation_bootstraps(tmp_path, monkeypatch, cut_is_an_ending):
    if cut_is_an_ending:
        step = StayOrCashIn.step
        monkeypatch.setattr(StayOrCashIn, "step", lambda *call: (*step(*call)[:2], True, False, {}))
    result = score(
        tmp_path, "StayOrCashIn", steps=6000, **VECTORS | {"entropy_weight": 0.05, "gamma": 0.8, "action_floor": 0}
    )
    assert result > 1.9 if cut_is_an_ending else result < 1.1


@pytest.mark.parametrize("space", ["Discrete", "MultiDiscrete", "MultiBinary", "Box"])
def test_each_kind_of_action_is_learnt(tmp_path, space):
    assert score(tmp_path / "learner", f"Match{space}", steps=3000, **VECTORS) > 0.9
    assert score(tmp_path / "control", f"Match{space}", steps=100, **VECTORS | {"lr": 0}) < 0.7
