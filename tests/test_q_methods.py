"""One-step Q, Sarsa, n-step Q and Double DQN: their losses, their parts, and what each is known to learn."""

import copy
import gc
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from live import Live
from rig import Rig, run_here, untried

import a3c
from a3c.algorithms import Rollout
from a3c.algorithms.q_learning import QLearning
from a3c.engines import make_engine
from a3c.rollouts.replay import Replay, bytes_per_step
from a3c.store.files import read_rows
from a3c.supervisor.launch import prepare
from a3c.trainers.q_parts import Exploration, TargetNetwork

RLAX = json.loads((Path(__file__).parent / "data/q_losses.json").read_text())
Q_METHODS = ("n-step-q", "one-step-q", "sarsa", "double-dqn")
RAW = {"normalize_rewards": False, "normalize_observations": False}


def loss_and_gradient(rule, *, online, target, actions, rewards, discounts):
    online, target, rewards, discounts = (np.float32(x)[:, None] for x in (online, target, rewards, discounts))
    algorithm, actions = QLearning(rule=rule, policy_size=online.shape[-1], epsilon=0), np.array(actions)[:, None]
    next_values = algorithm.value(outputs=online, target_outputs=target, actions=actions)[1:]
    steps = {"rewards": rewards, "discounts": discounts, "next_values": next_values, "carried": discounts}
    leaf = torch.tensor(online[:-1], requires_grad=True)
    total = algorithm.loss(
        leaf, Rollout(observations=online[:-1], outputs=online[:-1], actions=actions[:-1], **steps)
    ).total
    return total.item(), torch.autograd.grad(total, leaf)[0][:, 0].numpy()


@pytest.mark.parametrize(
    ("rule", "errors"),
    [
        ("one-step-q", [1 + 0.5 * 8 - 2, 0 + 0.5 * 4 - 6]),
        ("sarsa", [1 + 0.5 * 8 - 2, 0 + 0.5 * 2 - 6]),
        ("n-step-q", [1 + 0.25 * 4 - 2, 0 + 0.5 * 4 - 6]),
        ("double-dqn", [1 + 0.5 * 3 - 2, -1]),  # Huber's loss cuts the second error, 0.5 * 4 - 6
    ],
)
def test_the_gradient_by_hand(rule, errors):
    _, gradient = loss_and_gradient(
        rule,
        online=[[2, 9], [7, 6], [0, 1]],
        target=[[99, 99], [3, 8], [2, 4]],
        actions=[0, 1, 0],
        rewards=[1, 0],
        discounts=[0.5, 0.5],
    )
    assert gradient.tolist() == [[-errors[0], 0], [0, -errors[1]]]


@pytest.mark.parametrize("rule", Q_METHODS)
def test_the_loss_is_rlaxs(rule):
    loss, gradient = loss_and_gradient(rule, **{k: v for k, v in RLAX.items() if isinstance(v, list)})
    assert loss == pytest.approx(RLAX[rule]["loss"])
    np.testing.assert_allclose(gradient, RLAX[rule]["gradient"], atol=1e-6)


@pytest.mark.parametrize("lstm", [False, True])
@pytest.mark.parametrize("rule", ["one-step-q", "n-step-q"])
def test_a_cut_and_a_rollouts_end_bootstrap_from_the_target_network(rule, lstm):
    settings = {"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": 3}, "algorithm": rule, "lstm": lstm}
    rig = Rig("native", envs_per_worker=1, t_max=5, gamma=0.5, **settings | RAW)
    target = copy.deepcopy(rig.model)
    target.initialise("he", seed=9)
    engine = make_engine("native", target, lanes=1, steps=6)
    rig.play_with(rig.engine, target=engine, target_only_at_cuts=rig.algorithm.bootstraps_only_at_cuts)
    rollout, steps = rig.collect(), rig.tasks[0].steps

    def best_after(episode):
        seen = torch.tensor(np.array([step[0] for step in episode] + [episode[-1][3]]))
        return (
            target.unroll(seen[:, None], torch.zeros(1, target.state_size), torch.ones(len(seen), 1))[-1].max().item()
        )

    assert (rollout.rewards[2, 0], rollout.discounts[2, 0]) == pytest.approx((1 + 0.5 * best_after(steps[:3]), 0))
    assert rollout.next_values[-1, 0] == pytest.approx(best_after(steps[3:]), abs=1e-6)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_n_step_q_takes_lambda_returns_from_its_own_network(engine):
    settings = {"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": 3}, "algorithm": "n-step-q", "q_lambda": 0.25}
    rig = Rig(engine, envs_per_worker=1, t_max=5, gamma=0.5, **settings | RAW)
    rollout, steps = rig.collect(), rig.tasks[0].steps
    best = rig.model(torch.tensor(np.array([step[3] for step in steps[:5]])))[0].amax(-1).tolist()
    returns = [0.0] * 5
    for t in reversed(range(5)):
        after = best[t] if t in (2, 4) else 0.75 * best[t] + 0.25 * returns[t + 1]  # a cut, and the rollout's end
        returns[t] = 1 + 0.5 * after
    taken = np.take_along_axis(rollout.outputs, rollout.actions[..., None], -1).ravel()
    loss = rig.algorithm.loss(torch.from_numpy(rollout.outputs), rollout).total
    assert loss.item() == pytest.approx(((returns - taken) ** 2).sum() / 2, rel=1e-5)
    assert "target" not in rig.config.trainer.share(rig.config, rig.spec, rig.model, lanes=[1]).networks


@pytest.mark.parametrize("rule", Q_METHODS)
def test_the_engines_agree_and_no_gradient_reaches_the_target(tmp_path, rule):
    settings = {"env": "envs.probes:DelayedCue-v0", "algorithm": rule, "envs_per_worker": 2, "t_max": 4, "steps": 48}
    settings |= {"replay_start": 8, "batch_size": 6} if rule == "double-dqn" else {}
    settings |= {"target_every": 500, "optimizer": "rmsprop"}
    first = Rig("torch", **settings).model.state_dict()
    for engine in ("native", "torch"):
        run_here(tmp_path / engine, engine=engine, **settings)
    native, eager = (torch.load(tmp_path / engine / "latest.pt") for engine in ("native", "torch"))
    torch.testing.assert_close(native["model"], eager["model"], rtol=0, atol=1e-6)
    assert all((native["model"][name] - first[name]).abs().max() > 1e-5 for name in first)
    torch.testing.assert_close((native["target"], eager["target"]), (first, first), rtol=0, atol=0)
    gc.collect()
    resumed = prepare(a3c.Config(resume=str(tmp_path / "native"), env=settings["env"])).shared.networks["target"]
    torch.testing.assert_close(resumed.state_dict(), first, rtol=0, atol=0)


def test_the_target_is_refreshed_once_per_period_for_all_workers():
    rig = Rig("torch", env="CartPole-v1", algorithm="sarsa", envs_per_worker=1, target_every=100)
    shared = rig.config.trainer.share(rig.config, rig.spec, rig.model, lanes=[1, 1])
    context = SimpleNamespace(config=rig.config, shared=shared, clock=SimpleNamespace(first_step=1050))
    context.make_engine = lambda name: make_engine("native", shared.networks[name], lanes=1, steps=1)
    workers = [TargetNetwork(context) for _ in range(2)]
    first = rig.model.head.bias[0].item()
    for steps, worker, expected in [(1099, 0, first), (1100, 0, 1100), (1150, 1, 1100), (1205, 1, 1205)]:
        rig.model.head.bias.data[0] = steps
        workers[worker].follow(steps)
        assert workers[worker].engine.local.head.bias[0] == expected


def test_each_actor_learner_has_its_own_schedule():
    config = untried(recipe="deepmind", algorithm="sarsa", epsilon_steps=10)
    final = Exploration(config, range(1000), 1000).epsilons(10_000)
    assert [np.mean(final == value) for value in (0.1, 0.01, 0.5)] == pytest.approx([0.4, 0.3, 0.3], abs=0.04)
    assert Exploration(config, range(8, 16), 16).epsilons(40) == pytest.approx(0.75 + 0.25 * final[8:16])
    chosen = QLearning(rule="sarsa", policy_size=2, epsilon=np.array([0, 0.5])).choose(
        np.tile([0.0, 1.0], (4000, 2, 1)), np.random.default_rng(0)
    )
    assert chosen.mean(axis=0) == pytest.approx([1, 0.75], abs=0.02)


def test_exploration_never_takes_a_forbidden_action():
    outputs = np.tile([0, -np.inf, 1], (100, 1))
    assert set(QLearning(rule="sarsa", policy_size=3, epsilon=1).choose(outputs, np.random.default_rng(0))) == {0, 2}


@pytest.mark.parametrize("settings", [{"env": "Breakout", "max_frames": 200}, {"env": "CartPole-v1"}])
def test_the_replay_gives_back_exactly_the_newest_steps(settings):
    rng = np.random.default_rng(0)
    rig = Rig("native", envs_per_worker=1, t_max=9, **settings)
    played = rig.tasks[0]
    replay = Replay(played.spec, lanes=1, slots=70, life_loss_ends_return=True)
    for _ in range(20):
        replay.store(rig.collect())
    keys = [
        (before.tobytes(), action, o.reward, not (o.terminated or o.life_lost), after.tobytes())
        for before, action, o, after in played.steps
    ]
    drawn = {(b.tobytes(), *rest, a.tobytes()) for b, *rest, a in zip(*replay.sample((1000,), rng)[:5], strict=True)}
    assert set(keys[-60:]) <= drawn <= set(keys[-70:])
    arrays = (value for value in vars(replay).values() if isinstance(value, np.ndarray))
    assert sum(array.nbytes for array in arrays) == 70 * bytes_per_step(played.spec) <= 70 * 7100


@pytest.mark.parametrize(("rule", "score"), [("one-step-q", -0.5), ("sarsa", -0.7)])
def test_on_the_cliff_q_learning_finds_the_optimal_values_and_sarsa_the_safer_path(tmp_path, rule, score):
    env = "envs.probes:Cliff-v0"
    exploring = {"final_epsilon": 0.3, "epsilon_steps": 500, "target_every": 400, "lr": 1e-3, "gamma": 1}
    run_here(tmp_path, env=env, algorithm=rule, steps=40_000, **exploring | RAW)
    agent = a3c.load(tmp_path, env=env)
    assert agent.evaluate(1, greedy=True) == pytest.approx([score])
    along_the_edge = agent.model(torch.eye(12)[[8, 4, 5, 6, 7]])[0].amax(dim=1)
    assert (along_the_edge.tolist() == pytest.approx([-0.5, -0.4, -0.3, -0.2, -0.1], abs=0.03)) == (rule != "sarsa")


def test_double_dqn_overestimates_less_than_plain_q(tmp_path, monkeypatch):
    def estimate(folder):
        settings = {"final_epsilon": 1, "replay_start": 8000, "target_every": 400, "batch_size": 8, "anneal_lr": False}
        run_here(folder, env="envs.probes:Casino-v0", algorithm="double-dqn", steps=16_000, lr=3e-3, **settings | RAW)
        return next(read_rows(folder / "progress.jsonl"))["scalars"]["q/value"]

    double = estimate(tmp_path / "double")
    monkeypatch.setattr(QLearning, "value", lambda self, *, target_outputs, **_: target_outputs.max(-1))
    plain = estimate(tmp_path / "plain")
    assert abs(double) < plain / 1.5


@pytest.mark.slow
def test_real_workers_share_the_target_and_log_q_values(tmp_path):
    with Live(tmp_path, "--env CartPole-v1 --algorithm double-dqn --steps 8k --eval-every 9 --report-every 1h") as run:
        assert run.wait() == 0, run.said
    assert run.rows("progress")[-1]["scalars"].keys() >= {"q/value", "q/td_error", "q/epsilon", "q/loss"}
    assert run.rows("evals")
    first = Rig("torch", env="CartPole-v1", algorithm="double-dqn", envs_per_worker=1).model.head.weight
    saved = torch.load(run.folder / "latest.pt")
    assert (saved["target"]["head.weight"] - first).norm() > (
        saved["target"]["head.weight"] - saved["model"]["head.weight"]
    ).norm()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env": "Pendulum-v1"}, "continuous actions: use --algorithm a3c"),
        ({"env": "Pong", "replay_size": "1G"}, "lower --replay-size below"),
        ({"env": "CartPole-v1", "lstm": True}, "n-step-q can"),
        ({"env": "CartPole-v1", "entropy_weight": 1}, "it needs --algorithm a3c"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, settings, cause):
    with pytest.raises(a3c.BadInput, match=cause):
        run_here(tmp_path / "run", algorithm="double-dqn", **settings)
    assert not (tmp_path / "run").exists()
