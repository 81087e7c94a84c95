"""The options of `AtariEnv` and `AtariVectorEnv`, held to ale-py's own environments; and threads."""

import runpy
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from ale_py.env import AtariEnv as AleEnv
from ale_py.vector_env import AtariVectorEnv as AleVectorEnv

from envs import AtariEnv, AtariVectorEnv, TaskError


@pytest.mark.parametrize(("frame_skip", "sticky"), [(1, 0.1), (3, 0.0), (5, 0.6), (2, 1.0)])
def test_the_ram_the_skip_sticky_actions_and_rendering_are_ales(frame_skip, sticky):
    shared = {"obs_type": "ram", "repeat_action_probability": sticky, "render_mode": "rgb_array"}
    ours = AtariEnv("Seaquest", frame_skip=frame_skip, noop_max=0, emulator="builtin", **shared)
    theirs = AleEnv("seaquest", frameskip=frame_skip, **shared)
    theirs.ale.setInt("random_seed", int(np.random.default_rng(7).integers(2**31)))  # as our seed 7 gives it
    theirs.load_game()
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.get_action_meanings() == theirs.get_action_meanings()
    np.testing.assert_array_equal(ours.reset(seed=7)[0], theirs.reset()[0])
    for action in np.random.default_rng(0).integers(18, size=400 // frame_skip):
        np.testing.assert_equal(ours.step(action)[:4], theirs.step(action)[:4])
    np.testing.assert_array_equal(ours.render(), theirs.render())


@pytest.mark.parametrize("frame_skip", [1, 2, 7])
def test_frames_at_any_skip_are_the_same_on_both_emulators(frame_skip):
    both = [AtariEnv("Asteroids", frame_skip=frame_skip, emulator=name) for name in ("builtin", "ale")]
    np.testing.assert_equal(*([env.reset(seed=0), *(env.step(t % 14) for t in range(40))] for env in both))


@pytest.mark.parametrize(("episodic_life", "reward_clipping"), [(True, False), (False, True)])
def test_episodic_life_and_reward_clipping_are_those_of_ales_vector_env(episodic_life, reward_clipping):
    shared = {"episodic_life": episodic_life, "reward_clipping": reward_clipping, "noop_max": 0}
    ours = AtariVectorEnv("Qbert", 1, emulator="builtin", **shared)
    theirs = AleVectorEnv("qbert", 1, num_threads=1, use_fire_reset=False, **shared)
    ours.reset(seed=0)
    theirs.reset(seed=0)
    seen = []
    for actions in np.random.default_rng(0).integers(6, size=(250, 1)):
        (_, *result, info), (_, *expected, their_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal([*result, info["lives"]], [*expected, their_info["lives"]])
        seen.append([result[0].item(), result[1].item(), info["lives"].item()])
    best_reward, ended, _ = np.max(seen, axis=0)
    assert (best_reward, ended) == (1 if reward_clipping else 25, episodic_life)
    assert np.min(seen, axis=0)[2] < 4


def test_attributes_are_read_called_and_set_lane_by_lane():
    env = AtariVectorEnv("Qbert", 2, "rgb_array", noop_max=0)
    env.reset(seed=0)
    assert env.get_attr("frame_skip") == (4, 4)
    assert env.call("get_action_meanings")[1][:2] == ["NOOP", "FIRE"]
    env.set_attr("reward_clipping", [False, True])
    assert sum(env.step([5, 5])[1] for _ in range(60)).tolist() in ([25, 1], [50, 2], [75, 3])
    np.testing.assert_array_equal(env.render(), [ale.getScreenRGB() for ale in env.get_attr("ale")])
    with pytest.raises(AttributeError, match="frame_skip is fixed"):
        env.set_attr("frame_skip", 2)
    with pytest.raises(ValueError, match="one value or 2"):
        env.set_attr("episodic_life", [True])


@pytest.mark.parametrize(
    "wrong",
    [
        {"obs_type": "rgb"},
        {"frame_skip": (2, 5)},
        {"episodic_life": "no"},
        {"num_threads": -1},
        {"render_mode": "human"},
    ],
)
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(TaskError, match=next(iter(wrong))):
        AtariVectorEnv("Pong", 1, **wrong)


def test_the_number_of_threads_changes_no_result():
    def played(threads):  # this game's banks are decoded as the lanes reach them
        env = AtariVectorEnv("MontezumaRevenge", 5, num_threads=threads, repeat_action_probability=0.25)
        return [env.reset(seed=0), *map(env.step, np.random.default_rng(0).integers(18, size=(40, 5)))]

    np.testing.assert_equal(played(3), played(1))


def test_python_runs_while_the_console_steps_but_cannot_enter_it():
    env = AtariVectorEnv("Pong", 2, frame_skip=100)
    env.reset()
    interval, stop = sys.getswitchinterval(), threading.Event()
    stepping = threading.Thread(target=lambda: any(env.step([0, 0]) and stop.is_set() for _ in range(1000)))
    sys.setswitchinterval(1000)  # so this thread gets the GIL back only where the other lets go of it
    try:
        stepping.start()
        with pytest.raises(RuntimeError, match="two threads are using one console"):
            env.clone_state()
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        stepping.join()


def test_the_one_file_ppo_learns_the_same_weights_on_both_emulators():
    train = runpy.run_path(str(Path(__file__).parent.parent / "examples/console_ppo.py"))["train"]
    agents = [train("Breakout", steps, name, 2, 8) for steps, name in [(32, "builtin"), (32, "ale"), (0, "builtin")]]
    ours, theirs, untrained = (agent.policy.weight for agent in agents)
    assert torch.equal(ours, theirs)
    assert not torch.equal(ours, untrained)
