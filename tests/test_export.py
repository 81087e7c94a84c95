"""An exported graph plays whole games in onnxruntime just as its agent does."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from rig import run_here
from test_masks import Cards, Pairs

import a3c
from a3c import export
from a3c.evaluation.exporting import export_agent
from a3c.evaluation.graph import Graph

pytestmark = pytest.mark.usefixtures("restored_signals")


class Mixed(gymnasium.Env):
    action_space = spaces.Box(np.array([[-1, 10]], np.float32), np.array([[3, 50]], np.float32))

    def __init__(self, with_image):
        parts = {"kind": spaces.Discrete(3, start=2), "both": spaces.Tuple([spaces.MultiDiscrete([2, 3])])}
        image = {"image": spaces.Box(0, 15, (2, 24, 24), np.uint8)} if with_image else {}
        self.observation_space = spaces.Dict(parts | image | {"x": spaces.Box(5, 9, (2, 1), np.float64)})

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


class Own(torch.nn.Module):
    wants_space = True

    def __init__(self, space, policy_size):
        super().__init__()
        self.kinds, self.linear = torch.nn.Embedding(5, 2), torch.nn.Linear(2, policy_size + 1)

    def forward(self, observations):
        outputs = self.linear(self.kinds(observations["kind"]) + observations["x"][..., 0])
        return outputs[:, :-1], outputs[:, -1]


def inputs_of(name, observation):
    if isinstance(observation, dict | tuple):
        items = observation.items() if isinstance(observation, dict) else enumerate(observation)
        return {key: value for item, inner in items for key, value in inputs_of(f"{name}.{item}", inner).items()}
    return {name: np.asarray(observation)[None]}


def assert_plays_alike(agent, graph):
    session, env = onnxruntime.InferenceSession(graph), agent.make_env()
    over = True
    for step in range(40):
        if over:
            observation, info = env.reset(seed=100 + step)
            agent.reset()
            state = np.zeros((1, agent.model.state_size), np.float32)
        mask = np.hstack(info["action_mask"]).astype(bool) if "action_mask" in info else None
        feed = inputs_of("observation", observation) | {"state": state, "mask": mask is None or mask[None]}
        (action,), *rest = session.run(None, {node.name: feed[node.name] for node in session.get_inputs()})
        state = rest[0] if rest else state
        assert action in env.action_space
        np.testing.assert_allclose(action, agent.act(observation, greedy=True, mask=mask), rtol=1e-4, atol=1e-4)
        observation, _, terminated, truncated, info = env.step(action)
        over = terminated or truncated


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "CartPole-v1", "lstm": True, "frame_stack": 2},
        {"env": "Pendulum-v1"},
        {"env": "envs.probes:MatchMultiBinary-v0"},
        {"env": "envs.probes:MatchMultiDiscrete-v0"},
        {"env_fn": Cards, "action_mask": "auto", "algorithm": "sarsa"},
        {"env_fn": lambda: Cards("key"), "action_mask": "auto"},
        {"env_fn": Pairs, "action_mask": "auto"},
        {"env_fn": lambda: Mixed(with_image=False)},
        {"env_fn": lambda: Mixed(with_image=True)},
        {"env_fn": lambda: Mixed(with_image=False), "model_fn": Own},
    ],
)
@pytest.mark.slow
def test_every_kind_of_agent_is_exported_whole(tmp_path, settings):
    run_here(tmp_path, steps=200, envs_per_worker=2, **settings)
    agent = a3c.load(tmp_path, **{name: settings[name] for name in ("env", "env_fn", "model_fn") if name in settings})
    assert_plays_alike(agent, export_agent(agent).content)


class Branching(torch.nn.Linear):
    """Takes another path only far from all that the exporter's own play would show it."""

    def __init__(self, shape, policy_size, condition):
        super().__init__(shape[0], policy_size + 1)
        self.condition = condition

    def forward(self, x):
        y = super().forward(x)
        if self.condition is None:
            y = torch.where(x[:, :1] > 9, -y, y)
        elif self.condition(x):
            y = -y
        return y[:, :-1], y[:, -1]


@pytest.mark.parametrize("condition", [lambda x: x.max() > 9, lambda x: x[0, 0].item() > 9, None])
def test_a_python_branch_on_the_input_is_refused_and_a_torch_one_is_kept(tmp_path, condition):
    def model_fn(*sizes):
        return Branching(*sizes, condition)

    run_here(tmp_path, env="CartPole-v1", model_fn=model_fn, steps=1)
    agent = a3c.load(tmp_path, model_fn=model_fn)
    if condition:
        with pytest.raises(a3c.BadInput, match="path depends on its input"):
            export_agent(agent)
    else:
        far = np.array([[100, 0, 0, 0], [0, 0, 0, 0], [-100, 0, 0, 0]], np.float32)
        (actions,) = onnxruntime.InferenceSession(export_agent(agent).content).run(None, {"observation": far})
        assert actions.tolist() == agent.predict(far, greedy=True).actions.tolist()


def test_the_command_exports_a_shipped_agent_with_its_background(tmp_path, capsys):
    assert export.main(["breakout", "--out", str(tmp_path / "a.onnx")]) == 0
    assert "input  observation: tensor(uint8) ['batch', 84, 84, 4]" in capsys.readouterr().out
    assert_plays_alike(a3c.load("breakout"), tmp_path / "a.onnx")


def test_the_check_would_catch_a_dropped_normaliser(tmp_path, monkeypatch, capsys):
    run_here(tmp_path, env="Pendulum-v1", steps=200)
    monkeypatch.setattr(Graph, "_normalised", lambda self, encoded: encoded)
    assert export.main([str(tmp_path), "--out", str(tmp_path / "a.onnx")]) == 1
    assert "so it was not written" in capsys.readouterr().err
    assert not (tmp_path / "a.onnx").exists()
