"""Dict and Tuple actions, which may mix picks and controls."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from rig import run_here
from torch.distributions import Categorical, Normal

import a3c
from a3c.algorithms.distributions import Gaussian, Mixed, MultiCategorical
from a3c.evaluation.exporting import export_agent
from envs.actions import Actions

NESTED = Dict(
    [
        ("push", Box(0, 10, (2,))),
        ("tool", Discrete(3, start=1)),
        ("more", Tuple([MultiBinary(2), MultiDiscrete([2, 4])])),
    ]
)


def test_picks_and_then_controls_become_the_spaces_parts():
    actions = Actions(NESTED)
    assert (actions.choices, actions.controls) == ((3, 2, 2, 2, 4), 2)
    chosen = np.float32([2, 0, 1, 1, 3, -0.5, 7])
    action = actions.decode(chosen.tolist())
    assert action in NESTED
    np.testing.assert_equal(action, {"push": [2.5, 10], "tool": 3, "more": ([0, 1], [1, 3])})
    assert actions.decode_batch(np.stack([chosen] * 4)) in gymnasium.vector.utils.batch_space(NESTED, 4)
    assert actions.options_in(action).tolist() == [2, 3, 6, 8, 12]


def test_a_mixed_policy_is_the_product_of_its_parts():
    policy = Mixed(MultiCategorical([3, 2]), Gaussian(controls=1, min_std=0.1, max_std=100))
    outputs = torch.randn(6, 7, generator=torch.Generator().manual_seed(0))
    actions = torch.from_numpy(policy.sample(outputs.numpy(), np.random.default_rng(0)))
    deviations = (0.01 + torch.nn.functional.softplus(outputs[:, 6])).sqrt()
    parts = Categorical(logits=outputs[:, :3]), Categorical(logits=outputs[:, 3:5]), Normal(outputs[:, 5], deviations)
    expected = sum(part.log_prob(actions[:, i]) for i, part in enumerate(parts)), sum(part.entropy() for part in parts)
    torch.testing.assert_close(policy.log_prob_and_entropy(outputs, actions), expected)
    joint = policy.as_torch(outputs)
    torch.testing.assert_close((joint.log_prob(actions), joint.entropy()), expected)


class Workshop(gymnasium.Env):
    """The cue names the tool, unless that is locked away, and how hard to push."""

    observation_space = Dict(cue=Discrete(2), action_mask=Dict(tool=MultiBinary(3), hand=MultiBinary(2)))

    def __init__(self, order=("push", "tool", "hand")):
        parts = {"push": Box(0, 10, (1,)), "tool": Discrete(3), "hand": Discrete(2)}
        self.action_space = Dict([(name, parts[name]) for name in order])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        masks = {"tool": np.int8([1, 1, self.cue]), "hand": np.int8([self.cue, 1 - self.cue])}
        self.shown = {"cue": self.cue, "action_mask": masks}
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space and all(mask[action[key]] for key, mask in self.shown["action_mask"].items())
        return self.shown, action["tool"] - abs(action["push"][0] - 3 - 4 * self.cue) / 2, True, False, {}


def workshops(num_envs):
    return gymnasium.vector.SyncVectorEnv([Workshop] * num_envs)


@pytest.mark.parametrize(
    ("env_fn", "engine", "settings"),
    [
        pytest.param(Workshop, "native", {"steps": 10_000, "lr": 2e-3}, marks=pytest.mark.slow),
        (workshops, "torch", {"algorithm": "ppo", "steps": 2500, "t_max": 32, "epochs": 4, "lr": 1e-2}),
    ],
)
def test_every_part_is_learnt_within_its_mask_and_exported(tmp_path, env_fn, engine, settings):
    run_here(tmp_path, env_fn=env_fn, engine=engine, envs_per_worker=4, hidden=[16], **settings)
    agent = a3c.load(tmp_path, env_fn=env_fn)
    masks = {"tool": np.int8([[1, 1, 0], [1, 1, 1]]), "hand": np.int8([[0, 1], [1, 0]])}
    actions = agent.predict({"cue": np.array([0, 1]), "action_mask": masks}, greedy=True).actions
    assert (actions["tool"].tolist(), actions["hand"].tolist()) == ([1, 2], [1, 0])
    assert actions["push"][:, 0] == pytest.approx([3, 7], abs=1)
    if engine == "native":
        session = onnxruntime.InferenceSession(export_agent(agent).content)
        feed = {f"observation.action_mask.{key}": mask for key, mask in masks.items()} | {
            "observation.cue": np.array([0, 1])
        }
        for key, values in actions.items():
            np.testing.assert_allclose(session.run([f"action.{key}"], feed)[0], values, rtol=1e-4)


def test_another_order_of_the_parts_is_refused(tmp_path):
    run_here(tmp_path, env_fn=Workshop, steps=1)
    with pytest.raises(a3c.BadInput, match="the checkpoint is for"):
        a3c.load(tmp_path, env_fn=lambda: Workshop(("hand", "tool", "push")))


@pytest.mark.parametrize("algorithm", ["n-step-q", "sac"])
def test_a_method_for_one_kind_of_action_refuses_a_mix(tmp_path, algorithm):
    with pytest.raises(a3c.BadInput, match="use --algorithm a3c"):
        run_here(tmp_path / "run", env_fn=Workshop, algorithm=algorithm)
    assert not (tmp_path / "run").exists()
