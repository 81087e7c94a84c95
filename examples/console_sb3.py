"""Stable-Baselines3's A2C on the built-in console, or with `--emulator ale` on its usual stack.

It needs the extra `bench`.
"""

import argparse
import time

import ale_py
import gymnasium
from stable_baselines3 import A2C
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv, FireResetEnv
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

import envs

NUM_ENVS = 16


def on_the_console(game: str) -> VecEnv:
    """`AtariEnv` has the no-ops, the skip, the resizing and the stack. The other wrappers fit it as they are."""

    def for_training(env: gymnasium.Env) -> gymnasium.Env:
        env = EpisodicLifeEnv(env)
        return ClipRewardEnv(FireResetEnv(env) if "FIRE" in env.unwrapped.get_action_meanings() else env)

    return make_vec_env(lambda: envs.AtariEnv(game, emulator="builtin"), NUM_ENVS, seed=0, wrapper_class=for_training)


def on_ale(game: str) -> VecEnv:
    gymnasium.register_envs(ale_py)
    return VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", NUM_ENVS, seed=0), 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="Breakout")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--emulator", choices=["builtin", "ale"], default="builtin")
    options = parser.parse_args()
    model = A2C("CnnPolicy", (on_ale if options.emulator == "ale" else on_the_console)(options.game), seed=0, verbose=1)
    model.learn(1)  # the first reset loads each ROM again
    began, before = time.monotonic(), model.num_timesteps
    model.learn(options.steps, reset_num_timesteps=False)
    print(f"{(model.num_timesteps - before) / (time.monotonic() - began):,.0f} steps/s")
