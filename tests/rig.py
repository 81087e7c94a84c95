"""The real parts of a run, in the test's own process."""

import gc
from types import SimpleNamespace

import numpy as np

from a3c.config import Config
from a3c.engines import make_engine
from a3c.entry import train
from a3c.rollouts.collector import Actor
from a3c.supervisor.fitting import fit_to_task
from a3c.tasks.making import make_task, sample_task
from a3c.trainers.learner import Learner
from a3c.trainers.parts import make_algorithm, make_model, make_normalisers, make_optimizer


class Recorded:
    """A task that remembers its steps."""

    def __init__(self, task):
        self.task, self.steps = task, []

    def __getattr__(self, name):
        return getattr(self.task, name)

    def step(self, action):
        before = self.task.observation.copy()
        outcome = self.task.step(action)
        self.steps.append((before, action, outcome, self.task.observation.copy()))
        return outcome


def build(kind, **settings):
    """One worker's actor and learner, and all that they work on."""
    config = Config(**settings)
    sample = sample_task(config)
    rig = SimpleNamespace(config=(config := fit_to_task(config, sample.spec)), spec=sample.spec)
    rig.normalisers = make_normalisers(config, sample)
    rig.model = make_model(config, sample, rig.normalisers).share_memory()
    rig.optimizer, algorithm = make_optimizer(config, rig.model), make_algorithm(config, sample.spec)
    rig.tasks = [Recorded(make_task(config, rng)) for rng in np.random.default_rng(1).spawn(config.envs_per_worker)]
    rig.engine = make_engine(kind, rig.model, lanes=len(rig.tasks), steps=config.t_max + 1, first_tile=0.4)
    rig.actor = Actor(config, rig.tasks, rig.engine, algorithm, rig.normalisers, np.random.default_rng(2))
    rig.learner = Learner(rig.engine, algorithm, rig.optimizer, config.max_grad_norm)
    return rig


def run_here(folder, **settings):
    """A whole run with no processes, so that it is repeatable and a test can break its parts."""
    gc.collect()  # an earlier run holds its folder's lock for as long as it exists
    given = Config(**{"workers": 0, "eval_every": 0, "run_dir": folder} | settings).given
    return train(given, SimpleNamespace(signal=None, acknowledge=lambda: None))
