"""The Atari pipeline against a plain one, written on ALE's RGB screens and torch's resize."""

import os

import gymnasium
import numpy as np
import pytest
import torch
from ale_py import Action, roms
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env

from envs import AtariEnv, TaskError
from envs.atari import frames
from envs.atari.game import AtariGame, load_emulator
from envs.atari.names import AtariProtocol, atari_protocol
from envs.atari.wrapped import ensure_pipeline

UNSUPPORTED = {"combat", "joust", "maze_craze", "warlords"}


def plain_frame(screens):
    grey = np.round(np.maximum(*screens) @ np.array([0.299, 0.587, 0.114]))
    return torch.nn.functional.interpolate(torch.tensor(grey)[None, None], (84, 84), mode="bilinear")[0, 0].numpy()


def compare_with_plain_pipeline(name, steps):
    protocol = AtariProtocol(name, noop_max=0)
    game, twin = AtariGame(protocol, np.random.default_rng(0)), load_emulator(protocol, seed=0)
    rng, over = np.random.default_rng(1), True
    for _ in range(steps):
        if over:
            game.reset()
            twin.reset_game()
            stack = [plain_frame([twin.getScreenRGB()] * 2)] * 4
        action, reward, screens = int(rng.integers(game.spec.choices[0])), 0, []
        for _ in range(4):
            reward += twin.act(twin.getMinimalActionSet()[action])
            screens.append(twin.getScreenRGB())
        stack, over = [*stack[1:], plain_frame(screens[-2:])], twin.game_over()
        outcome = game.step(action)
        assert (outcome.reward, outcome.terminated) == (reward, over)
        # Half a level is the last rounding. A grey that lies exactly between two levels may round either way.
        error = np.abs(game.observation - np.stack(stack, axis=-1))
        assert error.max() <= 1.5
        assert (error > 0.5001).mean() < 0.02


# Flicker, a whole game and its end, scrolling, a 250-line screen, and colour indices that ALE's own grey gets wrong.
@pytest.mark.parametrize(
    ("name", "steps"), [("space_invaders", 60), ("breakout", 250), ("riverraid", 40), ("air_raid", 60)]
)
def test_observations_and_rewards_match_a_plain_pipeline(name, steps):
    compare_with_plain_pipeline(name, steps)


@pytest.mark.skipif(not os.environ.get("A3C_ALL_GAMES"), reason="takes minutes; set A3C_ALL_GAMES=1")
def test_every_supported_game():
    for name in sorted(set(roms.get_all_rom_ids()) - UNSUPPORTED):
        print(name)
        compare_with_plain_pipeline(name, 200)


@pytest.mark.parametrize("name", ["breakout", "riverraid", "air_raid"])
def test_c_preprocessing_equals_its_numpy_twin(name, monkeypatch):
    assert frames.native
    native = AtariGame(AtariProtocol(name), np.random.default_rng(0))
    monkeypatch.setattr(frames, "native", None)
    twin = AtariGame(AtariProtocol(name), np.random.default_rng(0))
    native.reset()
    twin.reset()
    for action in np.random.default_rng(1).integers(native.spec.choices[0], size=100):
        assert native.step(action) == twin.step(action)
        np.testing.assert_array_equal(native.observation, twin.observation)


@pytest.mark.parametrize(
    ("env_id", "game", "skip", "sticky"),
    [
        ("Pong", "pong", 4, 0),
        ("pong", "pong", 4, 0),
        ("PongNoFrameskip-v4", "pong", 4, 0),
        ("PongNoFrameskip-v0", "pong", 4, 0.25),
        ("PongDeterministic-v4", "pong", 4, 0),
        ("Pong-v0", "pong", 4, 0.25),
        ("Pong-v4", "pong", 4, 0),
        ("ALE/Pong-v5", "pong", 4, 0.25),
        ("ale_py:ALE/Pong-v5", "pong", 4, 0.25),
        ("space_invaders", "space_invaders", 4, 0),
        ("SpaceInvadersDeterministic-v4", "space_invaders", 3, 0),
        ("Q*bert", "qbert", 4, 0),
        ("Ms. Pac-Man", "ms_pacman", 4, 0),
    ],
)
def test_an_id_keeps_its_meaning(env_id, game, skip, sticky):
    played = AtariGame(atari_protocol(env_id), np.random.default_rng(0))
    assert played.protocol.game == game
    assert played.ale.getFloat("repeat_action_probability") == sticky
    played.reset()
    before = played.ale.getEpisodeFrameNumber()
    played.step(0)
    assert played.ale.getEpisodeFrameNumber() - before == skip


@pytest.mark.parametrize("name", sorted(UNSUPPORTED))
def test_a_game_that_would_end_the_process_is_refused_by_name(name):
    with pytest.raises(TaskError, match=name.title().replace("_", "")):
        AtariEnv(name)


def test_a_game_starts_after_0_to_30_noops():
    game, starts = AtariGame(AtariProtocol("pong"), np.random.default_rng(0)), set()
    for _ in range(150):
        game.reset()
        starts.add(game.ale.getEpisodeFrameNumber())
    assert (min(starts), max(starts)) == (0, 30)


def test_a_lost_life_does_not_end_the_game_and_rewards_are_unclipped():
    env, rewards, lives_lost, over = AtariEnv("SpaceInvaders"), [], 0, False
    env.reset(seed=0)
    env.action_space.seed(0)
    while not over:
        _, reward, over, _, info = env.step(env.action_space.sample())
        rewards.append(reward)
        lives_lost += info["life_lost"]
    assert lives_lost == 3
    assert max(rewards) >= 5


def test_the_frame_cap_truncates_and_nothing_presses_fire():
    game = AtariGame(AtariProtocol("breakout", noop_max=0, max_frames=400), np.random.default_rng(0))
    game.reset()
    noop = game.ale.getMinimalActionSet().index(Action.NOOP)
    outcomes = [game.step(noop) for _ in range(100)]
    assert outcomes == [(0, False, False, False)] * 99 + [(0, False, True, False)]


@pytest.mark.parametrize("env_id", ["Pong", "ALE/Breakout-v5"])
def test_gymnasiums_own_check(env_id):
    check_env(AtariEnv(env_id), skip_render_check=True)


@pytest.mark.parametrize("action", [2.9, 2.0, np.float32(1), -1, 6, "1", None, [1], torch.tensor(1.5)])
def test_only_an_integer_in_range_is_an_action(pong, action):
    for player in pong:
        with pytest.raises(ValueError, match="an integer from 0 to 5"):
            player.step(action)


@pytest.mark.parametrize("action", [5, np.uint8(1), np.array(2), torch.tensor(3)])
def test_an_integer_of_any_type_is_an_action(pong, action):
    for player in pong:
        player.step(action)


@pytest.fixture(scope="module")
def pong():
    players = AtariEnv("Pong"), AtariGame(AtariProtocol("pong"), np.random.default_rng(0))
    for player in players:
        player.reset()
    return players


@pytest.mark.parametrize("wrong", [{"frame_skip": 2.5}, {"noop_max": -1}, {"max_frames": 0}, {"sticky_actions": 25}])
def test_an_impossible_protocol_is_refused(wrong):
    with pytest.raises(TaskError, match="must be"):
        AtariProtocol("pong", **wrong)


def stacked_by_hand():
    small = wrappers.TransformObservation(
        gymnasium.make("ALE/Pong-v5", obs_type="grayscale"), lambda x: x[:84, :84], Box(0, 255, (84, 84), np.uint8)
    )
    return wrappers.FrameStackObservation(small, 4)


@pytest.mark.parametrize(
    ("make", "mode"),
    [
        (lambda: gymnasium.make("ALE/Pong-v5", obs_type="ram"), "auto"),
        (lambda: gymnasium.make("ALE/Pong-v5"), "off"),
        (stacked_by_hand, "auto"),
    ],
)
@pytest.mark.parametrize("noop_max", [0, 3])
def test_starts_and_the_cut_hold_whatever_the_observations_are(make, mode, noop_max):
    env = ensure_pipeline(make(), mode, noop_max=noop_max, max_frames=40).env
    env.reset(seed=0)
    assert {env.reset()[1]["episode_frame_number"] for _ in range(20)} == set(range(noop_max + 1))
    assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]
