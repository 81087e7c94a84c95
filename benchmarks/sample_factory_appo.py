"""Sample Factory's APPO on EnvPool, with the work of our `fast`: the `paper` network, and one epoch over rollouts of 20
steps. Prints steps per second. It needs NumPy 1 and Gymnasium 0.29, and so an environment of its own.
"""

import argparse
import tempfile
import time

from sample_factory.algo.runners.runner import AlgoObserver, Runner
from sample_factory.train import make_runner
from sf_examples.envpool.atari.train_envpool_atari import parse_atari_args, register_atari_components
from sf_examples.envpool.envpool_wrappers import EnvPoolResetFixWrapper

EnvPoolResetFixWrapper.close = lambda self: None  # EnvPool's own fails under so old a Gymnasium

ENVS_PER_CORE, ROLLOUT, WARM_UP_BATCHES = 8, 20, 3


class Stopwatch(AlgoObserver):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.marks: list[tuple[float, int]] = []

    def on_training_step(self, runner: Runner, training_iteration_since_resume: int) -> None:
        if training_iteration_since_resume >= WARM_UP_BATCHES:
            self.marks.append((time.monotonic(), training_iteration_since_resume))
            if self.marks[-1][0] - self.marks[0][0] > self.seconds:
                runner.cfg.train_for_env_steps = 0


def measure(game: str, cores: int, seconds: float, serial: bool) -> float:
    batch = cores * ENVS_PER_CORE * ROLLOUT
    workers = 1 if serial else cores
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "env": f"atari_{game.lower()}",
            "train_dir": folder,
            "device": "cpu",
            "serial_mode": serial,
            "async_rl": not serial,
            "num_workers": workers,
            "env_agents": cores * ENVS_PER_CORE // workers,
            "encoder_conv_architecture": "convnet_impala",  # that paper's shallow network, which is A3C's
            "encoder_conv_mlp_layers": 256,
            "rollout": ROLLOUT,
            "batch_size": batch,
            "num_batches_per_epoch": 1,
            "num_epochs": 1,
        }
        register_atari_components()
        _, runner = make_runner(parse_atari_args([f"--{name}={value}" for name, value in settings.items()]))
        runner.register_observer(stopwatch := Stopwatch(seconds))
        runner.init()
        runner.run()
    (began, first), *_, (ended, last) = stopwatch.marks
    return (last - first) * batch / (ended - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game")
    parser.add_argument("cores", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--serial", action="store_true", help="in one process, with threads")
    print(measure(**vars(parser.parse_args())))
