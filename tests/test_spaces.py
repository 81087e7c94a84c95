"""Every form of Gymnasium space, and Atari games that arrive through wrappers."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from rig import record, run_here, untried

from a3c import Config
from a3c.config.recipes import recipe_for
from a3c.errors import BadInput
from a3c.tasks.making import make_task
from a3c.tasks.sample import sample_task
from envs import AtariEnv, TaskError, TaskSpec
from envs.actions import Actions
from envs.atari.game import AtariGame
from envs.atari.names import AtariProtocol
from envs.observations import Observations


def image(*shape):
    return Box(0, 255, shape, np.uint8)


def encoded(space, observation):
    observations = Observations(space)
    out = np.full(observations.shape, 99, observations.dtype)
    observations.encode(observation, out)
    return out


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 1, (3,), np.float64),
        Box(0, 9, (), np.int64),
        image(7, 7, 3),
        Box(-1, 1, (30, 25)),
        Discrete(4, start=-2),
        MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-5, 0]]),
        MultiBinary([2, 3]),
        Tuple([Discrete(32), Discrete(11), Discrete(2)]),
        Dict(b=Box(0, 1, (2,)), a=Tuple([Discrete(2), Dict(c=MultiBinary(2))])),
        Dict(small=image(20, 20), large=image(24, 24)),
    ],
    ids=str,
)
def test_what_is_no_image_is_flattened_as_gymnasium_would(space):
    space.seed(0)
    by_name = Dict(sorted(space.items())) if isinstance(space, Dict) else space
    for observation in (space.sample() for _ in range(5)):
        np.testing.assert_array_equal(encoded(space, observation), spaces.flatten(by_name, observation).astype("f"))


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((30, 40, 3), lambda x: x),
        ((3, 30, 40), lambda x: np.moveaxis(x, 0, -1)),
        ((30, 40), lambda x: x[..., None]),
        ((2, 30, 40, 3), lambda x: np.concatenate(x, axis=-1)),
        ((2, 3, 30, 40), lambda x: np.moveaxis(np.concatenate(x), 0, -1)),
    ],
)
def test_an_image_comes_out_with_its_channels_last(shape, arrange):
    observation = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.testing.assert_array_equal(encoded(image(*shape), observation), arrange(observation), strict=True)


def test_an_image_of_few_levels_is_brightened_to_its_bound():
    assert np.unique(encoded(Box(0, 1, (20, 20), np.uint8), np.eye(20, dtype=np.uint8))).tolist() == [0, 255]


def test_numbers_beside_an_image_become_planes():
    space = Tuple([image(1, 20, 20), Discrete(2), Box(-9, 9, (1,))])
    out = encoded(space, (np.full((1, 20, 20), 51, np.uint8), 1, np.array([-7.0])))
    np.testing.assert_allclose(out, np.broadcast_to([0.2, 0, 1, -7], (20, 20, 4)))


@pytest.mark.parametrize(
    ("space", "observation", "cause"),
    [
        (Box(0, 1, (3,)), np.zeros(1), r"is float64 \[1\], but its space has float32 \[3\]"),
        (image(20, 20), np.zeros((20, 20)), "is float64"),
        (Discrete(3), -1, "outside"),
        (Dict(a=Discrete(2)), {"b": 0}, r"\['a'\] is missing"),
        (Dict(mission=spaces.Text(5)), None, r"\['mission'\] is of the space Text"),
        (spaces.Sequence(Discrete(2)), None, "Sequence"),
    ],
)
def test_an_observation_that_does_not_fit_is_refused_by_name(space, observation, cause):
    with pytest.raises(TaskError, match=cause):
        encoded(space, observation)


@pytest.mark.parametrize(
    "space",
    [
        Discrete(3, start=-1),
        Discrete(1),
        MultiDiscrete([3]),
        MultiDiscrete([[2, 3], [4, 1]], np.int8, start=[[1, 0], [-5, 7]]),
        MultiBinary(1),
        MultiBinary([2, 3]),
        Box(-0.1, 0.3, ()),
        Box(-0.1, 0.3, (2, 2), np.float16),
        Box(np.array([-np.inf, 0, -np.inf, 5]), np.array([np.inf, np.inf, -3, 5]), dtype=np.float64),
        Box(-np.inf, np.inf, (2,), np.float32),
        Box(np.finfo("f").min, np.finfo("f").max, (2,)),
        Box(0, 255, (2,), np.uint8),
        Box(-np.inf, np.inf, (2,), np.int64),
        Box(0, 1, (2,), bool),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_whatever_the_policy_says_the_action_is_inside_the_space(space):
    actions, rng = Actions(space), np.random.default_rng(0)
    spec = TaskSpec(shape=(1,), dtype="float32", choices=actions.choices, controls=actions.controls)
    wild = [[value] * spec.controls for value in (1, -1, 1e38, -np.inf, np.inf, np.nan)] if spec.controls else []
    for action in [spec.random_action(rng) for _ in range(20)] + wild:
        assert actions.decode(action) in space


def test_controls_span_the_bounds_and_other_actions_are_refused():
    assert Actions(Box(10, 50, (4,))).decode([-1, 0, 0.5, 3]).tolist() == [10, 30, 40, 50]
    assert Actions(Box(0, 1e6, ())).decode([1]) == 1e6
    with pytest.raises(TaskError, match=r"Text.* is not supported"):
        Actions(Tuple([Discrete(2), spaces.Text(3)]))


@pytest.mark.parametrize(
    ("env", "recipe"),
    [("Taxi-v4", "control"), ("Pendulum-v1", "continuous"), ("envs.probes:Cue-v0", "pixels"), ("Pong", "fast")],
)
def test_the_spaces_pick_the_recipe(env, recipe):
    fitted = record(env=env, lr=0.5)
    assert (fitted.recipe, fitted.lr, fitted.model) == (recipe, 0.5, Config(recipe=recipe).model)


def test_keyword_arguments_and_wrappers_reach_the_environment():
    config = untried(env="FrozenLake-v1", env_kwargs="map_name=8x8, is_slippery=false", wrappers=f"{__name__}:doubled")
    spec = sample_task(config).spec
    assert spec.shape == (2 * 64,)
    assert "FrozenLake-v1 > TimeLimit > FrameStackObservation" in spec.pipeline


def doubled(env):
    return wrappers.FrameStackObservation(env, 2)


def raw(name="BreakoutNoFrameskip-v4", **options):
    return gymnasium.make(name, repeat_action_probability=0, **options)


class Hidden(gymnasium.Env):
    """An Atari game that `unwrapped` does not reach."""

    def __init__(self):
        game = raw()
        self.reset, self.step = game.reset, game.step
        self.observation_space, self.action_space = game.observation_space, game.action_space


@pytest.mark.parametrize(
    "settings",
    [
        {"env_fn": raw},
        {"env_fn": lambda: wrappers.RecordEpisodeStatistics(raw("ALE/Breakout-v5"))},
        {"env_fn": lambda: AtariEnv(AtariProtocol("breakout", noop_max=0))},
        {"env_fn": Hidden, "atari_pipeline": "on"},
        {"env": "Breakout", "wrappers": "gymnasium.wrappers:RecordEpisodeStatistics"},
    ],
)
def test_a_wrapped_game_gets_exactly_the_named_games_pipeline(settings):
    config, rng = untried(noop_max=0, **settings), np.random.default_rng(0)
    task, named = make_task(config, rng), AtariGame(AtariProtocol("breakout", noop_max=0), rng)
    assert (task.spec, recipe_for(task.spec)) == (named.spec, "fast")
    task.reset()
    named.reset()
    for action in rng.integers(4, size=60).tolist():
        outcome, expected = task.step(action), named.step(action)
        assert outcome[:3] == expected[:3]
        assert outcome.life_lost == expected.life_lost or "atari_pipeline" in settings
        np.testing.assert_array_equal(task.observation, named.observation)


def preprocessed(stack):
    env = wrappers.MaxAndSkipObservation(raw(obs_type="grayscale"), 4)
    env = wrappers.TransformObservation(env, lambda screen: screen[:168:2, :84], image(84, 84))
    return wrappers.FrameStackObservation(env, 4) if stack else env


@pytest.mark.parametrize(
    ("env_fn", "shape", "said"),
    [
        (lambda: preprocessed(stack=True), (84, 84, 4), "there already"),
        (lambda: preprocessed(stack=False), (84, 84, 4), "added: up to 30 no-ops, stack 4"),
        (lambda: raw("ALE/Breakout-v5", obs_type="ram"), (128,), "no Atari pipeline"),
    ],
)
def test_a_stage_that_is_there_is_not_doubled(env_fn, shape, said):
    task = make_task(untried(env_fn=env_fn), np.random.default_rng(0))
    task.reset()
    ale = task._env.unwrapped.ale
    before = ale.getEpisodeFrameNumber()
    task.step(0)
    assert (task.spec.shape, ale.getEpisodeFrameNumber() - before) == (shape, 4)
    assert said in task.spec.pipeline


@pytest.mark.parametrize(
    ("env_fn", "cause"),
    [
        (Hidden, "looks like an Atari screen"),
        (lambda: wrappers.MaxAndSkipObservation(raw("ALE/Breakout-v5")), "skipped twice"),
        (lambda: wrappers.FrameStackObservation(raw(), 4), "cannot tell"),
        (lambda: wrappers.FrameStackObservation(AtariEnv("Pong"), 4), "cannot tell"),
    ],
)
def test_where_it_cannot_be_known_the_deciding_setting_is_named(env_fn, cause):
    with pytest.raises(TaskError, match=f"{cause}.*--atari-pipeline"):
        make_task(untried(env_fn=env_fn), np.random.default_rng(0))
    assert (
        "added:" not in make_task(untried(env_fn=env_fn, atari_pipeline="off"), np.random.default_rng(0)).spec.pipeline
    )


@pytest.mark.parametrize(
    ("env_fn", "cause"),
    [
        (lambda env=gymnasium.make("CartPole-v1"): env, "the same environment twice"),  # noqa: B008
        (lambda: 1 / 0, r"env_fn raised ZeroDivisionError.*in <lambda>, .* line"),
        (lambda: [gymnasium.make("CartPole-v1")], "must give a Gymnasium Env or VectorEnv"),
        (gymnasium.Env, "observation_space is not a Gymnasium space"),
    ],
)
def test_a_broken_factory_gets_one_message(env_fn, cause):
    with pytest.raises(BadInput, match=cause):
        sample_task(untried(env_fn=env_fn))


def test_frames_that_were_scaled_under_a_space_of_bytes_are_refused():
    with pytest.raises(TaskError, match="gives float64 frames"):
        sample_task(untried(env_fn=lambda: wrappers.TransformObservation(raw(), lambda screen: screen / 255, None)))


def test_wrappers_that_change_a_scores_meaning_get_a_warning(tmp_path, capsys):
    run_here(tmp_path, env="CartPole-v1", wrappers="gymnasium.wrappers:NormalizeReward", steps=1)
    said = capsys.readouterr().err
    assert "warning: scores will be sums of the rewards that NormalizeReward gives" in said
    assert "unlike those of --normalize-rewards" in said


def test_a_task_that_draws_from_the_global_generators_is_repeatable_too(tmp_path):
    def noisy():
        return wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: np.random.rand() + random.random())

    first, second = (torch.load(run_here(tmp_path / n, env_fn=noisy, steps=640).run_dir / "latest.pt") for n in "ab")
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)
