"""The Atari recipe's defences against the old gradients of many workers, each with a control that lacks it."""

import copy
from collections import deque

import numpy as np
import pytest
import torch
from rig import Rig

from a3c.trainers.learner import Learner
from a3c.trainers.schedules import Position, lr_share

pytestmark = pytest.mark.slow


def train_late(updates, *, warmup_stride=40, whiten=False, **settings):
    """One worker stands for 16: it plays with the weights of 15 updates ago.

    Return the model, the screens of its last rollout, and those on which each rollout ended.
    """
    rig = Rig("native", envs_per_worker=2, **settings)
    rig.learner = Learner(rig.engine, rig.optimizer, rig.config.max_grad_norm, together=True, whiten=whiten)
    copies, screens = deque(maxlen=16), []
    for update in range(updates):
        copies.append(copy.deepcopy(rig.model.state_dict()))
        rig.engine.local.load_state_dict(copies[0])
        rollout = rig.collect()
        screens.append(rollout.observations[-1].copy())
        rig.learn(rollout, rig.config.lr * lr_share(rig.config, Position(update * warmup_stride)))
    return rig.model, torch.from_numpy(rollout.observations).flatten(0, 1), screens


@pytest.mark.parametrize("defended", [True, False])
def test_few_relus_are_switched_off(defended):
    undefended = {"warmup_steps": 0, "freeze_conv_biases": False}
    without_norms = {
        "model": "paper",
        "layer_norm": False,
        "init": "he",
        "lr": 1e-3,
        "gae_lambda": 0.8,
        "head_scale": 1,
    }
    settings = without_norms | ({} if defended else undefended)
    model, last_screens, _ = train_late(100, warmup_stride=160, env="Pong", **settings)
    share_alive = model.encode(last_screens).any(dim=0).float().mean()
    assert (share_alive > 0.9) == defended


def test_more_of_the_features_follow_the_screen_with_a_scaled_head_where_rewards_are_rare():
    def share_that_varies(**settings):
        model, _, screens = train_late(1000, whiten=True, env="Robotank", **settings)
        features = model.encode(torch.from_numpy(np.concatenate(screens[::10]))).detach()
        return features.var(dim=0).mean() / features.square().mean()

    assert share_that_varies() > 1.5 * share_that_varies(head_scale=1)
