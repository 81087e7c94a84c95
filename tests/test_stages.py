"""Wrappers with arguments, the usual preprocessing as flags, small grids, and observations in their own shapes."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image
from rig import run_here, untried

import a3c
from a3c.config.literals import calls, split_call
from a3c.tasks.making import make_env
from envs import TaskError


class Counter(gymnasium.Env):
    """Its step count is in every part of the observation, and is its reward."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        screen=spaces.Box(0, 255, (240, 320, 3), np.uint8),
        count=spaces.Discrete(20, start=-1),
        table=spaces.Box(0, 20, (2, 3)),
        mission=spaces.Text(5),
    )
    noise = np.random.default_rng(0).integers(200, size=(240, 320, 3), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self.look(), {}

    def step(self, action):
        self.count += 1
        return self.look(), self.count, self.count == 7, False, {}

    def look(self):
        table = np.full((2, 3), self.count, np.float32)
        return {"screen": self.noise + self.count, "count": self.count, "table": table, "mission": "go"}


class Grid(gymnasium.Env):
    """One step: say in which half the lit cell is."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(7, 7, 3), dtype="uint8"):
        self.observation_space = spaces.Box(0, 1 if dtype == "bool" else 255, shape, np.dtype(dtype))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.grid = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        self.grid[self.np_random.integers(7), 1 + 4 * self.side, 2] = 1
        return self.grid, {}

    def step(self, action):
        return self.grid, float(action == self.side), True, False, {}


class Shaping(gymnasium.Wrapper):
    def __init__(self, env, for_action, bonus):
        super().__init__(env)
        self.for_action, self.bonus = for_action, bonus

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.bonus * (action == self.for_action), *rest


def test_wrappers_take_arguments():
    found = calls("a:B(3, name='x,y)', size=(1, 2), mode=fast), c:D")
    assert list(map(split_call, found)) == [
        ("a:B", [3], {"name": "x,y)", "size": (1, 2), "mode": "fast"}),
        ("c:D", [], {}),
    ]
    env = make_env(untried(env="CartPole-v1", wrappers="gymnasium.wrappers:TimeLimit(max_episode_steps=1)"), None)
    env.reset()
    assert env.step(0)[3]
    with pytest.raises(a3c.BadInput, match="PLAIN VALUES"):
        a3c.Config(wrappers="a:B(open('x'))")


def test_training_wrappers_teach_but_never_count_in_a_score(tmp_path):
    shaping = f"{__name__}:Shaping(0, bonus=10)"
    result = run_here(tmp_path, env_fn=Grid, train_wrappers=shaping, steps=3000, eval_every=1e6, eval_episodes=60)
    assert 0.3 < result.score < 0.7 and 0.3 < result.best_evaluation < 0.7
    agent = a3c.load(tmp_path, env_fn=Grid)
    assert {agent.act(agent.make_env().reset(seed=seed)[0], greedy=True) for seed in range(10)} == {0}


def test_keys_skip_resize_and_stack():
    config = untried(env_fn=Counter, observation_keys="screen,count", frame_skip=3, resize="60x80", frame_stack=2)
    env = make_env(config, None)
    env.reset()
    steps = [env.step(0) for _ in range(3)]
    assert [(reward, over) for _, reward, over, _, _ in steps] == [(1 + 2 + 3, False), (4 + 5 + 6, False), (7, True)]
    observation = steps[1][0]
    assert observation in env.observation_space
    assert (observation.keys(), observation["count"].tolist()) == ({"screen", "count"}, [3, 6])
    oracle = np.array(Image.fromarray(Counter.noise + 6).resize((80, 60), Image.Resampling.BILINEAR))
    assert np.abs(observation["screen"][1] - oracle.astype(int)).max() <= 1


def test_large_and_unstacked_frames_get_notices(tmp_path, capsys):
    settings = {"env_fn": Counter, "observation_keys": "screen", "steps": 1, "envs_per_worker": 1, "t_max": 2}
    run_here(tmp_path / "raw", **settings)
    said = capsys.readouterr().err
    assert "8.7M weights: try --resize 84" in said and "a single frame shows no motion" in said
    run_here(tmp_path / "cooked", resize=42, frame_stack=2, **settings)
    assert "try --" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env_fn": Counter}, "leave it out with --observation-keys"),
        ({"env_fn": Counter, "observation_keys": "image"}, "no key 'image'; they have "),
        ({"env": "CartPole-v1", "observation_keys": "image"}, "needs observations that are a Dict"),
        ({"env": "CartPole-v1", "resize": 84}, "--resize needs an image"),
        ({"env": "Pong", "frame_stack": 2}, "without the Atari pipeline"),
        ({"env": "CartPole-v1", "train_wrappers": "gymnasium.wrappers:TimeAwareObservation"}, "must keep the spaces"),
    ],
)
def test_bad_input(tmp_path, settings, cause):
    with pytest.raises((a3c.BadInput, TaskError), match=cause):
        run_here(tmp_path, **settings)


@pytest.mark.parametrize(("shape", "dtype"), [((7, 7, 3), "uint8"), ((10, 10, 4), "bool")])
@pytest.mark.parametrize("lr", [1e-3, 0])
def test_a_small_grid_stays_an_image_on_the_native_engine(tmp_path, shape, dtype, lr):
    task = {"env_fn": Grid, "env_kwargs": {"shape": shape, "dtype": dtype}}
    run_here(tmp_path, model="small", engine="native", steps=1500, lr=lr, head_scale=1, t_max=4, **task)
    agent = a3c.load(tmp_path, env_fn=Grid)
    assert agent.spec.shape == shape
    assert (np.mean(agent.evaluate(64)) > 0.9) == bool(lr)


@pytest.mark.parametrize("keys", ["count,table", "count,screen,table"])
def test_a_model_can_ask_for_observations_in_their_own_shapes(tmp_path, keys):
    class ByKey(torch.nn.Linear):
        wants_space = True

        def __init__(self, space, policy_size):
            super().__init__(space["table"].shape[1], policy_size + 1)

        def forward(self, observations):
            return super().forward(observations["table"].mean(1)).split(2, dim=1)

    settings = {"observation_keys": keys, "normalize_observations": False, "envs_per_worker": 1, "t_max": 2}
    run_here(tmp_path, env_fn=Counter, model_fn=ByKey, steps=1, **settings)
    agent = a3c.load(tmp_path, env_fn=Counter, model_fn=ByKey)
    env = agent.make_env()
    env.reset()
    observation = env.step(0)[0]
    received = []
    agent.model.module.register_forward_pre_hook(lambda _, inputs: received.extend(inputs))
    agent.act(observation)
    assert received[0].keys() == observation.keys()
    for key, value in observation.items():
        np.testing.assert_allclose(received[0][key].numpy(), [value / 255 if key == "screen" else value], rtol=1e-6)


def test_reset_options_reach_every_episode_of_training_and_of_evaluation(tmp_path):
    # From this angle the pole has fallen after one step, which it never has from the usual start.
    result = run_here(tmp_path, env="CartPole-v1", reset_options="low=0.3,high=0.3", steps=400)
    assert (result.score, a3c.load(tmp_path).evaluate(3)) == (1, [1, 1, 1])
    assert a3c.load(tmp_path, reset_options={}).evaluate(1)[0] > 5
