"""What the network sees is what the task showed: random spaces, stages, masks and memories against a plain oracle."""

import functools
import inspect
import itertools
from collections import defaultdict

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from PIL import Image
from rig import run_here

import a3c
from a3c.evaluation.exporting import export_agent
from a3c.rollouts.collector import Collector

NARROW = {"dtype": np.int16} if "dtype" in inspect.signature(Discrete).parameters else {}
NUMBERS = [
    lambda: Box(-1, 1, (2,), np.float64),
    lambda: Box(-5, 5, (), np.int32),
    lambda: Box(0, 1, (2, 3)),
    lambda: Discrete(3, start=-1),
    lambda: Discrete(4, start=2, **NARROW),
    lambda: MultiDiscrete([[2, 3]], np.int8, start=[[1, -4]]),
    lambda: MultiBinary(2),
]
IMAGES = [(24, 28), (24, 28, 3), (2, 24, 28)]


def random_space(rng, image, depth=2):
    """With `image`, exactly one of its simple spaces is an image of that shape."""
    if depth == 0 or rng.random() < 0.25:
        return Box(0, 255, image, np.uint8) if image else NUMBERS[rng.integers(len(NUMBERS))]()
    inner = [random_space(rng, image, depth - 1), random_space(rng, None, depth - 1)][:: rng.choice([1, -1])]
    return (
        Tuple(inner)
        if rng.random() < 0.4
        else Dict(list(zip(rng.permutation(["a", "b"]).tolist(), inner, strict=True)))
    )


def flat(nest, path=()):
    """Return the simple parts of a space or of an observation by their paths, with keys in the order of names."""
    if not isinstance(nest, Dict | dict | Tuple | tuple):
        return {path: nest}
    keys = sorted(nest.keys()) if isinstance(nest, Dict | dict) else range(len(nest))
    return {inner: leaf for key in keys for inner, leaf in flat(nest[key], (*path, key)).items()}


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.image = IMAGES[seed // 2 % 3] if seed % 2 else None
        self.space = random_space(rng, self.image)
        self.mask = [None, "key", "info", "method", "key"][seed % 5]
        self.picks = [2, 3] if rng.random() < 0.5 else [4]
        self.skip, self.stack = rng.choice([1, 3]).item(), rng.choice([1, 2, 3]).item()
        self.resize = (20, 22) if self.image and rng.random() < 0.5 else None
        self.lstm = rng.random() < 0.5
        if self.mask == "key":
            masks = Tuple(map(MultiBinary, self.picks)) if len(self.picks) > 1 else MultiBinary(4)
            self.space = Dict([("seen", self.space), ("action_mask", masks)])

    def expected(self, frames):
        """The network's input, given what the task showed at each decision of an episode so far."""
        frames = ([frames[0]] * self.stack + frames)[-self.stack :]
        columns = []
        for path, space in flat(self.space).items():
            if self.image and path[:1] == ("action_mask",):
                continue
            columns += [self._columns(space, frame[path]) for frame in frames]
        if not self.image:
            return np.concatenate(columns)
        size = self.resize or (24, 28)
        scale = 1 if all(column.ndim == 3 for column in columns) else 255
        return np.dstack([c / scale if c.ndim == 3 else np.tile(c, (*size, 1)) for c in columns])

    def _columns(self, space, value):
        if space.shape == self.image:
            planes = list(value) if space.shape[0] == 2 else list(np.moveaxis(np.atleast_3d(value), -1, 0))
            if self.resize:
                planes = [Image.fromarray(p).resize(self.resize[::-1], Image.Resampling.BILINEAR) for p in planes]
            return np.dstack(planes).astype(float)
        return gymnasium.spaces.flatten(space, value).astype(float)


class Shown(gymnasium.Env):
    """Writes every observation into the same arrays, raises at a forbidden action, and logs all that it shows."""

    def __init__(self, case, made, backwards=False):
        self.case = case
        self.observation_space = self._listed(case.space, backwards)
        self.action_space = MultiDiscrete(case.picks) if len(case.picks) > 1 else Discrete(4, start=1, **NARROW)
        self.arrays = {path: np.zeros(space.shape, space.dtype) for path, space in flat(case.space).items()}
        self.episodes = []  # for each, a list of frames, each with its masks and the action that followed
        if case.mask == "method":
            self.action_masks = lambda: np.concatenate(self.masks)
        made.append(self)

    def _listed(self, space, backwards):
        if isinstance(space, Dict):
            return Dict([(key, self._listed(space[key], backwards)) for key in list(space)[:: -1 if backwards else 1]])
        return Tuple(self._listed(inner, backwards) for inner in space) if isinstance(space, Tuple) else space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes.append([])
        return self._show()

    def step(self, action):
        picks = np.ravel(action - self.action_space.start).tolist()
        assert all(mask[pick] for mask, pick in zip(self.masks, picks, strict=True))
        self.episodes[-1][-1]["picks"] = picks
        observation, info = self._show()
        return observation, 1.0, len(self.episodes[-1]) == 8, False, info

    def _show(self):
        rng, case = self.np_random, self.case
        self.masks = [rng.permutation([1] * (n - 1) + [case.mask is None]).astype(np.int8) for n in case.picks]
        masks = iter(self.masks)
        for path, space in flat(case.space).items():
            space.seed(int(rng.integers(2**31)))
            self.arrays[path][...] = next(masks) if path[:1] == ("action_mask",) else space.sample()
        self.episodes[-1].append({"masks": self.masks} | {path: array.copy() for path, array in self.arrays.items()})
        return self._nested(case.space, ()), {"action_mask": tuple(self.masks)} if case.mask == "info" else {}

    def _nested(self, space, path):
        if isinstance(space, Dict):
            return {key: self._nested(space[key], (*path, key)) for key in space}
        if isinstance(space, Tuple):
            return tuple(self._nested(inner, (*path, i)) for i, inner in enumerate(space))
        return self.arrays[path]

    def decisions(self, episode):
        """The frames at which an agent chose: each `skip`-th, or sooner where its last choice was forbidden."""
        chosen, held = [episode[0]], 0
        for before, frame in itertools.pairwise(episode[:7]):  # the eighth frame ends it
            held += 1
            if held == self.case.skip or not all(
                mask[pick] for mask, pick in zip(frame["masks"], before["picks"], strict=True)
            ):
                chosen.append(frame)
                held = 0
        return chosen


def assert_seen(case, seen, expected):
    level = 0 if not case.resize else 1 if seen.dtype == np.uint8 else 1 / 255  # Pillow may round the other way
    np.testing.assert_allclose(seen, expected, rtol=0, atol=level + 1e-6)


# The lanes' tasks are found through this, since a function that travels by pickle brings copies of what it holds.
MADE = defaultdict(list)


def make(seed, backwards=False):
    return Shown(Case(seed), MADE[seed], backwards)


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 30))])
def test_training_act_predict_and_onnx_all_see_what_the_task_showed(tmp_path, monkeypatch, seed):
    case, rollouts, collect = Case(seed), [], Collector.collect

    def watched(*arguments):
        rollout = collect(*arguments)
        rollouts.append(rollout.observations.copy())
        return rollout

    monkeypatch.setattr(Collector, "collect", watched)
    stages = {"frame_skip": case.skip, "resize": case.resize, "frame_stack": case.stack, "lstm": case.lstm}
    small = {"steps": 24, "envs_per_worker": 2, "t_max": 6, "hidden": [16], "init": "he"}
    run_here(tmp_path, env_fn=functools.partial(make, seed), normalize_observations=False, **stages | small)
    for lane, task in enumerate(MADE[seed][-2:]):
        chosen = map(task.decisions, task.episodes)
        expected = [case.expected(frames[: t + 1]) for frames in chosen for t in range(len(frames))]
        assert_seen(case, np.concatenate(rollouts)[:, lane], expected[:12])

    agent = a3c.load(tmp_path, env_fn=functools.partial(make, seed, backwards=True))
    session = onnxruntime.InferenceSession(export_agent(agent).content) if seed % 7 < 2 else None  # which is slow
    seen = []
    agent.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].numpy()))
    env = agent.make_env()
    task, (observation, _), over = env.unwrapped, env.reset(seed=seed), False
    state = np.zeros((1, agent.model.state_size), np.float32)
    while not over:
        assert observation in env.observation_space
        legal = np.concatenate(task.masks).astype(bool)
        mask = legal if case.mask in ("info", "method") else None
        action = agent.act(observation, greedy=True, mask=mask)
        prediction = agent.predict([observation], greedy=True, mask=None if mask is None else [mask], state=state)
        for inputs in seen[-2:]:
            assert_seen(case, inputs, case.expected(task.decisions(task.episodes[-1])))
        outputs, following = agent.model(torch.from_numpy(seen[-1][None]), torch.from_numpy(state))
        scores = np.where(legal, outputs[0, :-1].detach(), -np.inf)
        best = [part.argmax() for part in np.split(scores, np.cumsum(case.picks[:-1], dtype=int))]
        actions = [action, prediction.actions[0]]
        if session:
            feed = {".".join(map(str, ("observation", *path))): value for path, value in flat(observation).items()}
            feed |= {"mask": legal, "state": state[0]}
            ours, *states = session.run(None, {n.name: np.array(feed[n.name])[None] for n in session.get_inputs()})
            assert ours.dtype == prediction.actions.dtype == env.action_space.dtype
            np.testing.assert_allclose(states[0] if case.lstm else state, following.detach(), atol=1e-4)
            actions.append(ours[0])
        assert all(np.ravel(each - env.action_space.start).tolist() == best for each in actions)
        state = prediction.state
        observation, _, over, _, _ = env.step(action)


class Plain(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(self.action_space.sample()), False, False, {}


def showing(space):
    return functools.partial(Plain, space)


@pytest.mark.parametrize(
    ("space", "settings", "shape"),
    [
        (Box(0, 255, (128,), np.uint8), {"frame_stack": 20}, (20 * 128,)),
        (Box(0, 255, (24, 24), np.uint8), {"frame_stack": 32}, (24, 24, 32)),
        (Box(0, 1, (5, 5)), {"frame_stack": 8, "model": "small"}, (5, 5, 8)),
        (Tuple([Box(0, 255, (20, 20), np.uint8), Discrete(40)]), {"frame_stack": 2}, (20, 20, 82)),
        (MultiDiscrete([100, 100], np.int8), {"frame_stack": 2}, (400,)),
        (MultiDiscrete([5, 5]), {"frame_stack": 2, "inputs_by_name": False}, (4,)),  # as stored runs have learnt
    ],
)
def test_a_single_frame_decides_what_a_stack_becomes(tmp_path, space, settings, shape):
    run_here(tmp_path, env_fn=showing(space), steps=1, envs_per_worker=1, **settings)
    assert a3c.load(tmp_path, env_fn=showing(space)).spec.shape == shape


def keyed(**widths):
    return showing(Dict([(key, Box(0, 1, (width,))) for key, width in widths.items()]))


@pytest.mark.parametrize("other", [{"cue": 1, "noise": 2}, {"cue": 2, "decoy": 1}])
def test_other_keys_of_the_same_total_size_are_refused(tmp_path, other):
    run_here(tmp_path, env_fn=keyed(cue=1, decoy=2), steps=1)
    with pytest.raises(a3c.BadInput, match=r"had the keys cue \(1\), decoy \(2\)"):
        a3c.load(tmp_path, env_fn=keyed(**other))


def test_a_stored_run_keeps_its_order_of_keys_and_refuses_another(tmp_path):
    run_here(tmp_path, env_fn=keyed(decoy=1, cue=1), steps=1, inputs_by_name=False)
    stored = torch.load(tmp_path / "latest.pt", weights_only=True)
    del stored["task"]["inputs"]
    torch.save(stored, tmp_path / "latest.pt")
    assert a3c.load(tmp_path, env_fn=keyed(decoy=1, cue=1)).spec.inputs == ("decoy (1)", "cue (1)")
    with pytest.raises(a3c.BadInput, match="had the keys decoy, cue, in that order"):
        a3c.load(tmp_path, env_fn=keyed(cue=1, decoy=1))


def test_a_task_that_draws_from_its_spaces_is_repeatable(tmp_path):
    run_here(tmp_path, env_fn=keyed(cue=1), steps=1, max_frames=200)
    agent = a3c.load(tmp_path, env_fn=keyed(cue=1))
    assert agent.evaluate(1, seed=1) == agent.evaluate(1, seed=1) != agent.evaluate(1, seed=2)


def test_a_memory_over_a_discrete_observation_is_exported(tmp_path):
    run_here(tmp_path, env="FrozenLake-v1", lstm=True, steps=1)
    assert "input  observation: tensor(int64) ['batch']" in export_agent(a3c.load(tmp_path)).signature
