"""The real parts of a run, in the test's own process."""

import gc
from types import SimpleNamespace

import numpy as np

from a3c.engines import make_engine
from a3c.entry import train
from a3c.resolving import Config, check_record
from a3c.rollouts.collector import Collector
from a3c.tasks.making import make_task
from a3c.tasks.sample import sample_task
from a3c.trainers.learner import Learner
from a3c.trainers.parts import make_normalisers, make_optimizer
from envs.lanes import TaskLanes


def untried(**settings):
    """Settings that are good for making the task."""
    return Config(**settings).first_guess()


def record(**settings):
    """What a run would go by."""
    config = Config(**settings)
    if len(config.possible_recipes()) == 1:
        return config.first_guess()
    return config.record_for(sample_task(config.first_guess()).spec)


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


class Rig:
    """One worker's collector and learner, and all that they work on."""

    def __init__(self, kind, **settings):
        sample = sample_task(untried(**settings))
        self.config = config = Config(**settings).record_for(sample.spec)
        check_record(config, sample.spec)
        self.spec = sample.spec
        self.normalisers = make_normalisers(config, sample)
        self.model = config.trainer.make_model(config, sample, self.normalisers).share_memory()
        self.optimizer = make_optimizer(config, self.model)
        self.algorithm = config.trainer.make_algorithm(config, sample.spec)
        rngs = np.random.default_rng(1).spawn(config.envs_per_worker)
        self.tasks = [Recorded(make_task(config, rng)) for rng in rngs]
        self.engine = make_engine(kind, self.model, lanes=len(self.tasks), steps=config.t_max + 1, first_tile=0.4)
        self.play_with(self.engine, seed=2)
        self.learner = Learner(self.engine, self.optimizer, config.max_grad_norm)

    def play_with(self, engine, seed=0, **options):
        rng = np.random.default_rng(seed)
        self.collector = Collector(self.config, TaskLanes(self.tasks), engine, self.normalisers, rng, **options)

    def collect(self):
        return self.collector.collect(self.algorithm)

    def learn(self, rollout, lr):
        return self.learner.apply(self.learner.gradient(self.algorithm.loss, rollout), lr)


def run_here(folder, **settings):
    """A whole run with no processes, so that it is repeatable and a test can break its parts."""
    gc.collect()  # an earlier run holds its folder's lock for as long as it exists
    config = Config(**{"workers": 0, "eval_every": 0, "run_dir": folder} | settings)
    return train(config, SimpleNamespace(signal=None, acknowledge=lambda: None, take_over=lambda: None))
