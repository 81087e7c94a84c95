"""RLlib's IMPALA with the `paper` network, rollouts of 20 and batches of 32 of them. Prints steps per second.

It needs `ray[rllib]`, whose Gymnasium is older than ours, so give it an environment of its own.
"""

import argparse
import time

import gymnasium
import ray
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune.registry import register_env


def measure(game: str, workers: int, seconds: float) -> float:
    def make_env(_: object) -> gymnasium.Env:
        env = gymnasium.make(f"ale_py:ALE/{game}-v5", frameskip=1, repeat_action_probability=0)
        return wrap_atari_for_new_api_stack(env, dim=84, framestack=4)

    ray.init(address="local", num_cpus=workers + 1, include_dashboard=False, log_to_driver=False)
    register_env("game", make_env)
    network = DefaultModelConfig(
        conv_filters=[[16, 8, 4, "valid"], [32, 4, 2, "valid"], [256, 9, 1, "valid"]], vf_share_layers=True
    )
    algorithm = (
        IMPALAConfig()
        .environment("game", clip_rewards=True)
        .env_runners(num_env_runners=workers, num_envs_per_env_runner=32 // workers, rollout_fragment_length=20)
        .learners(num_learners=0)
        .training(train_batch_size_per_learner=640)
        .rl_module(model_config=network)
        .reporting(min_time_s_per_iteration=2)
        .build_algo()
    )

    def steps_after(spell: float) -> tuple[float, float]:
        deadline = time.monotonic() + spell
        while True:
            result = algorithm.train()
            trained = result.get("learners", {}).get("__all_modules__", {}).get("num_env_steps_trained_lifetime", 0)
            if time.monotonic() > deadline and trained:
                return result["env_runners"]["num_env_steps_sampled_lifetime"], time.monotonic()

    before, after = steps_after(10), steps_after(seconds)
    algorithm.stop()
    return (after[0] - before[0]) / (after[1] - before[1])  # steps played, which flatters it if its learner drops some


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game")
    parser.add_argument("workers", type=int)
    parser.add_argument("seconds", type=float)
    print(measure(**vars(parser.parse_args())))
