"""Cloning, restoring and copying games on the built-in console."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from envs import AtariEnv, AtariState, AtariVectorEnv, TaskError

# Short and sticky, so that a few steps meet chance, an ending and a new start.
CHANCY = {"repeat_action_probability": 0.5, "max_num_frames_per_episode": 200}


def play(env, steps=70, seed=0):
    seen = []
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps):
        seen.append((env.step(action), env.ale.getRAM(), env.ale.getScreen(), env.ale.getEpisodeFrameNumber()))
        if any(seen[-1][0][2:4]):
            seen.append(env.reset())
    return seen


def play_lanes(env, steps=60, seed=0):
    actions = np.random.default_rng(seed).integers(env.single_action_space.n, size=(steps, env.num_envs))
    return [env.step(each) for each in actions]


def under_way(game="Breakout", **options):
    env = AtariEnv(game, **CHANCY | options)
    env.reset(seed=0)
    play(env, 20)
    return env


@pytest.mark.parametrize(  # paddles, each kind of cartridge, and a start that depends on the last game
    ("game", "obs_type"),
    [(game, "frames") for game in ("Breakout", "BattleZone", "Solaris", "MontezumaRevenge", "Robotank", "Berzerk")]
    + [("Seaquest", "ram")],
)
def test_what_follows_a_restore_is_what_ale_plays_without_one(game, obs_type):
    env, straight = (under_way(game, obs_type=obs_type, emulator=name) for name in ("builtin", "ale"))
    observation = env.step(1)[0]
    straight.step(1)
    screen, state, expected = env.ale.getScreen(), env.clone_state(), play(straight)
    play(env, seed=1)
    for target in (env, AtariEnv(game, obs_type=obs_type, **CHANCY)):
        np.testing.assert_array_equal(target.restore_state(state), observation)
        np.testing.assert_array_equal(target.ale.getScreen(), screen)
        np.testing.assert_equal(play(target), expected)


def test_without_its_generators_a_state_meets_new_chance():
    env = under_way()
    state = env.clone_state(include_rng=False)
    rams = set()
    for _ in range(3):
        env.restore_state(state)
        rams.add(b"".join(ram for _, ram, *_ in play(env, 20)))
    assert len(rams) == 3


def test_chosen_lanes_are_restored_and_the_others_play_on():
    env, undisturbed = (AtariVectorEnv("Breakout", 3, **CHANCY) for _ in range(2))
    for each in (env, undisturbed):
        each.reset(seed=0)
        before = play_lanes(each, 10)[-1][0]
    (state,) = env.clone_state([2])
    np.testing.assert_array_equal(env.restore_state(state, [True, False, False]), before[[2, 1, 2]])
    for actions in np.random.default_rng(1).integers(4, size=(60, 3))[:, [2, 1, 2]]:
        for ours, expected in zip(env.step(actions)[:4], undisturbed.step(actions)[:4], strict=True):
            np.testing.assert_array_equal(ours, expected[[2, 1, 2]])


def test_a_lane_that_was_cloned_at_its_end_restarts_after_a_restore():
    env = AtariVectorEnv("Pong", 1, noop_max=0, max_num_frames_per_episode=8)
    env.reset(seed=0)
    assert play_lanes(env, 2)[-1][3].all()
    states, expected = env.clone_state(), play_lanes(env, 4)
    env.restore_state(states)
    np.testing.assert_equal(play_lanes(env, 4), expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_an_environment_plays_on_alike_and_apart(duplicate):
    single, vector = under_way(episodic_life=True), AtariVectorEnv("Breakout", 2, num_threads=2, **CHANCY)
    vector.reset(seed=0)
    play_lanes(vector, 10)
    for env, go_on in ((single, play), (vector, play_lanes)):
        twin = duplicate(env)
        np.testing.assert_equal(go_on(twin), go_on(env))
    for emulator in ("builtin", "ale"):
        unused = AtariEnv("Pong", emulator=emulator)
        np.testing.assert_equal(duplicate(unused).reset(seed=1), unused.reset(seed=1))


def test_a_state_crosses_processes():
    env = under_way()
    program = (
        "import envs, pickle, sys; protocol, state = pickle.load(sys.stdin.buffer); env = envs.AtariEnv(protocol); "
        "env.restore_state(state); pickle.dump([env.step(action % 4) for action in range(20)], sys.stdout.buffer)"
    )
    sent = pickle.dumps((env.protocol, env.clone_state()))
    answer = subprocess.run([sys.executable, "-c", program], input=sent, stdout=subprocess.PIPE, check=True).stdout
    np.testing.assert_equal(pickle.loads(answer), [env.step(action % 4) for action in range(20)])


def test_a_wrong_state_is_refused_and_changes_nothing():
    env = under_way()
    state = env.clone_state()
    stored = bytes(state)
    assert AtariState.from_bytes(stored) == state
    for wrong, message in [
        (under_way("Pong").clone_state(), "another game: pong, not breakout"),
        (under_way(obs_type="ram").clone_state(), "obs_type='ram'"),
        (replace(state, version="0"), "another version"),
        (replace(state, machine=state.machine[:-1]), "damaged"),
        (replace(state, machine=b"\xff" * len(state.machine)), "damaged"),
        (stored[:-1], "damaged"),
        (stored[:99] + bytes([stored[99] ^ 1]) + stored[100:], "damaged"),
        (b"", "not a state"),
        (None, "not a NoneType"),
    ]:
        with pytest.raises(TaskError, match=message):
            env.restore_state(wrong)
    assert env.clone_state() == state


def test_what_cannot_be_cloned_or_chosen_is_refused():
    with pytest.raises(gymnasium.error.ResetNeeded):
        AtariEnv("Pong").clone_state()
    with pytest.raises(TaskError, match="only a game on the built-in console"):
        under_way(emulator="ale").clone_state()
    env = AtariVectorEnv("Pong", 2)
    env.reset()
    for lanes in ([2], [-1], [0.0], 0, [True]):
        with pytest.raises(ValueError, match="lanes must be"):
            env.clone_state(lanes)
    with pytest.raises(ValueError, match="2 lanes need one state or a list of 2"):
        env.restore_state(env.clone_state([0]))
