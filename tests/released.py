"""A program written against release af11eb2, which uses public names and commands alone.

`data/record_release.py` ran it on that release and stored what it gave, and `test_release*.py` run it on today's code.
So never adapt it to a change: if it breaks, so do users' programs.
"""

import dataclasses
import importlib
import inspect
import shutil
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import torch

import a3c
import envs
from a3c import algorithms, engines, models, parity
from shared_optim import SharedAdam, SharedRMSprop, link_grads

RELEASE = Path(__file__).parent / "data/release-af11eb2"
STEPS, LANES = 3, 2
RESUMED_STEPS = 200


def command(name, *words):
    """Run a command in this process, and return its exit status."""
    try:
        return importlib.import_module(f"a3c.{name}").main([str(word) for word in words])
    except SystemExit as ending:
        return ending.code


def find(name):
    """Return the object called `package:Name` or `package:Class.member`."""
    package, _, path = name.partition(":")
    found = importlib.import_module(package)
    for part in path.split("."):
        found = getattr(found, part)
    return found


def arguments(function):
    """List a callable's arguments as [name, kind, whether it is required]."""
    listed = []
    for argument in inspect.signature(function).parameters.values():
        is_variadic = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        listed.append([argument.name, argument.kind.name, argument.default is argument.empty and not is_variadic])
    return listed


def numbers(*arrays):
    return np.concatenate([torch.as_tensor(array).detach().numpy().ravel() for array in arrays]).astype(float)


def weights(checkpoint):
    return numbers(*a3c.load(checkpoint).model.parameters())


def resume(name, folder, *flags, edit=None):
    """Train a copy of a stored run a little further, and return how its weights moved."""
    shutil.copytree(RELEASE / name, folder)
    before = weights(folder / "latest.pt")
    checkpoint = torch.load(folder / "latest.pt", weights_only=True)
    if edit:
        edit(checkpoint)
        torch.save(checkpoint, folder / "latest.pt")
    limits = ["--steps", checkpoint["steps"] + RESUMED_STEPS, "--workers", 0, "--eval-every", 0]
    assert command("train", "--resume", folder, *flags, *limits) == 0
    return weights(folder / "latest.pt") - before


def _normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def _loss(algorithm, *, with_value=True):
    rng = np.random.default_rng(0)
    outputs = _normal(rng, STEPS, LANES, algorithm.policy_size + with_value)
    actions = algorithm.choose(outputs, None)
    assert algorithm.choose(outputs, np.random.default_rng(1)).shape == actions.shape
    carried = np.array([[1, 1], [0, 1], [1, 1]], np.float32)
    rollout = algorithms.Rollout(
        outputs=outputs,
        actions=actions,
        rewards=_normal(rng, STEPS, LANES),
        discounts=0.9 * carried,
        next_values=algorithm.value(outputs=outputs, target_outputs=_normal(rng, *outputs.shape), actions=actions),
        carried=carried,
        behaviour_outputs=_normal(rng, *outputs.shape),
        faults={},
    )
    leaf = torch.tensor(outputs, requires_grad=True)
    total, sums = algorithm.loss(leaf, rollout)
    total.backward()
    released_sums = ("policy_loss", "value_loss", "entropy") if with_value else ("q_loss", "q_value", "td_error")
    return numbers(actions, total, leaf.grad, [sums[name] for name in released_sums])


def _actor_critic(kind, policy):
    return _loss(kind(policy=policy, gae_lambda=0.9, entropy_weight=0.01, value_weight=0.5))


def _q_learning(rule):
    return _loss(algorithms.QLearning(rule=rule, policy_size=3, epsilon=0.1), with_value=False)


def _returns():
    rewards, values, behaviour, target = _normal(np.random.default_rng(0), 4, STEPS, LANES)
    shared = {"rewards": rewards, "discounts": np.full_like(rewards, 0.9)}
    last = np.ones(LANES, np.float32)
    return numbers(
        algorithms.n_step_returns(**shared, last_value=last),
        algorithms.generalised_advantages(**shared, values=np.vstack([values, last]), gae_lambda=0.8),
        *algorithms.vtrace(
            **shared, behaviour_log_probs=behaviour, target_log_probs=target, values=values, bootstrap_value=last
        ),
    )


def _fill(model, rng):
    """Set the weights by name, so that the result depends on no initialiser and no order."""
    state = model.state_dict()
    model.load_state_dict({name: torch.from_numpy(_normal(rng, *state[name].shape) / 2) for name in sorted(state)})
    return model.share_memory()


def _engine_cycle(kind, model, *, together=False):
    rng = np.random.default_rng(0)
    shared = _fill(model(), rng)
    optimizer = SharedRMSprop(shared.parameters(), 0.1)
    engine = engines.make_engine(engines.choose_engine(kind, shared)[0], shared, lanes=LANES, steps=STEPS + 1)
    assert engine.shared is shared and engine.local is not shared
    engine.pull()
    observations = _normal(rng, STEPS + 1, LANES, *shared.input_shape)
    if together:
        outputs = engine.forward(observations[:STEPS]).outputs
    else:
        outputs, state = [], np.zeros((LANES, shared.state_size), np.float32)
        for step in range(STEPS + 1):
            output, state = engine.act(observations[step], state, step)
            outputs.append(output.copy())
        outputs = np.array(outputs)
    output_grads = _normal(rng, STEPS, *outputs.shape[1:])
    norms = engine.backward(output_grads, np.ones((STEPS, LANES), np.float32), together=together)
    gradients = numbers(sorted(gradient.sum().item() for gradient in engine.gradients(0)))
    engine.apply(optimizer, np.full(len(norms), 0.5))
    return numbers(outputs, norms, gradients, shared(torch.from_numpy(observations[0]))[0])


class _OwnModel(torch.nn.Module):
    def __init__(self, input_shape, policy_size):
        super().__init__()
        self.policy, self.value = torch.nn.Linear(input_shape[0], policy_size), torch.nn.Linear(input_shape[0], 1)

    def forward(self, observations):
        return self.policy(observations), self.value(observations)


def _normalisers():
    values = _normal(np.random.default_rng(0), 6, 2)
    normalisers = models.Normalisers(observation_size=2, rewards=True)
    normalisers.absorb("observations", models.Moments.of(values[:2]).merge(models.Moments.of(values[2:])))
    normalisers.absorb("returns", models.Moments(6, np.ones(1), np.ones(1)))
    return numbers(normalisers.observation_map()(values), normalisers.reward_scale())


def _own_loop(make_optimizer):
    rng = np.random.default_rng(0)
    shared, local = _fill(torch.nn.Linear(2, 2), rng), torch.nn.Linear(2, 2)
    optimizer = make_optimizer(shared.parameters())
    for _ in range(3):
        local.load_state_dict(shared.state_dict())
        local(torch.from_numpy(_normal(rng, 4, 2))).square().sum().backward()
        link_grads(local, shared)
        optimizer.step()
    return numbers(*shared.parameters())


def _play_task(task):
    rewards = [task.reset()]
    for _ in range(5):
        reward, terminated, truncated, life_lost = task.step(1)
        rewards += [reward, terminated, truncated, life_lost]
    task.close()
    return numbers(rewards, task.spec.shape, task.spec.choices, task.observation.mean(axis=0).ravel()[:8])


def _atari_game():
    protocol = dataclasses.replace(envs.atari_protocol("PongNoFrameskip-v4"), noop_max=0)
    assert protocol == envs.AtariProtocol("pong", 4, 0.0, 0, 108_000)
    return _play_task(envs.AtariGame(protocol, np.random.default_rng(0)))


def _gym_task():
    return _play_task(envs.GymTask(envs.ensure_pipeline(gymnasium.make("CartPole-v1")), np.random.default_rng(0)))


def _shipped_agent(name):
    agent = a3c.load(name)
    with agent.make_env() as env:
        observation, _ = env.reset(seed=0)
        agent.reset(0)
        actions = []
        for _ in range(30):
            actions.append(agent.act(observation, greedy=True))
            observation, *_ = env.step(actions[-1])
    return numbers(actions, observation.mean(), agent.steps)


def _atari_env():
    with envs.AtariEnv("Pong") as env:
        env.reset(seed=0)
        observation, reward, terminated, truncated, info = env.step(0)
    return numbers(observation.shape, observation.mean(), reward, terminated, truncated, info["life_lost"])


def _audit():
    used, unused = (torch.ones(2, requires_grad=True) for _ in range(2))
    terms = {"live": used.square().sum(), "dead": unused.detach().sum()}
    audit = parity.audit_gradients(terms, [("used", used), ("unused", unused)])
    assert (list(audit.dead_terms), list(audit.unreached), audit.norms["dead"]["used"]) == (["dead"], ["unused"], None)
    return numbers(audit.norms["live"]["used"], len(audit.problems))


_POLICIES = {
    "categorical": algorithms.Categorical(3),
    "multi-categorical": algorithms.MultiCategorical([2, 3]),
    "gaussian": algorithms.Gaussian(controls=2, min_std=0.1, max_std=2.0),
}
_MLP = partial(models.Network, "mlp", (3,), 2, hidden=[4])

# Each of these returns an array of numbers.
CALLS = {
    **{f"a3c {name}": partial(_actor_critic, algorithms.ActorCritic, policy) for name, policy in _POLICIES.items()},
    "impala": partial(_actor_critic, algorithms.Impala, _POLICIES["categorical"]),
    **{rule: partial(_q_learning, rule) for rule in ("one-step-q", "sarsa", "n-step-q", "double-dqn")},
    "returns": _returns,
    "native engine": partial(_engine_cycle, "native", partial(_MLP, lstm=True, separate_critic=True)),
    "torch engine": partial(_engine_cycle, "torch", partial(_MLP, lstm=True, separate_critic=True)),
    "native batch": partial(_engine_cycle, "native", partial(_MLP, with_value=False), together=True),
    "torch batch": partial(_engine_cycle, "torch", partial(_MLP, with_value=False), together=True),
    "own model": partial(_engine_cycle, "auto", partial(models.UserModel, _OwnModel, (3,), 2, with_value=True)),
    "normalisers": _normalisers,
    "default rmsprop": partial(_own_loop, SharedRMSprop),
    "centred rmsprop": partial(_own_loop, lambda found: SharedRMSprop(found, 0.1, 0.95, 0.01, centered=True)),
    "adam": partial(_own_loop, lambda found: SharedAdam(found, 0.1, (0.8, 0.9), 0.1, eps_before_correction=True)),
    "atari game": _atari_game,
    "atari env": _atari_env,
    "gym task": _gym_task,
    "shipped pong": partial(_shipped_agent, "pong"),
    "shipped breakout": partial(_shipped_agent, "breakout"),
    "audit": _audit,
}
