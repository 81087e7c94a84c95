"""The recorder, the audit, and the guide's three cases against traces that TensorFlow wrote."""

import copy
import importlib
from pathlib import Path

import pytest
import torch
from parity_pairs import load
from torch import nn

from a3c.parity import Recorder, audit_gradients, compare
from shared_optim import SharedRMSprop

DATA = Path(__file__).parent / "data/parity"


def line(weight=2.0):
    model = nn.Linear(1, 1, bias=False)
    nn.init.constant_(model.weight, weight)
    return model


def test_the_recorder_writes_what_arithmetic_gives(tmp_path):
    model = line()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
    with Recorder(tmp_path / "t.npz", model, optimizer, steps=2) as trace:
        for _ in range(3):
            with torch.no_grad():
                model(torch.tensor([7.0]))
            copy.deepcopy(model)(torch.tensor([9.0]))
            x = torch.tensor([3.0])
            loss = model(x).sum()
            trace.add("loss", "y", loss)
            optimizer.zero_grad()
            loss.backward()
            model.weight.grad.clamp_(max=1)
            x.zero_()
            optimizer.step()
    assert not model._forward_hooks
    assert not optimizer._optimizer_step_post_hooks
    expected = {"0/weight/weight": 2}
    for step, weight in ((1, 2), (2, 1.875)):
        values = {"input/input": 3, "output/output": 3 * weight, "loss/y": 3 * weight, "grad/weight": 1}
        expected |= {f"{step}/{key}": value for key, value in (values | {"weight/weight": weight - 0.125}).items()}
    assert {key: array.item() for key, array in load(tmp_path / "t.npz").items()} == expected


def test_several_models_optimisers_and_calls_and_a_closure(tmp_path):
    actor, critic = line(2), line(5).to(torch.bfloat16)
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.5) for model in (critic, actor)]
    with Recorder(tmp_path / "t.npz", {"actor": actor, "critic": critic}, optimizers, watch={"pi": actor}):
        critic(torch.ones(1, dtype=torch.bfloat16)).backward()
        optimizers[0].step()
        optimizers[1].step(lambda: (actor(torch.ones(1)) + actor(input=torch.full((1,), 3.0))).backward())
    assert {key: array.item() for key, array in load(tmp_path / "t.npz").items() if key[0] == "1"} == {
        "1/input/pi.input": 1,
        "1/input/pi.input#2": 3,
        "1/output/pi": 2,
        "1/output/pi#2": 6,
        "1/grad/critic.weight": 1,
        "1/grad/actor.weight": 4,
        "1/weight/actor.weight": 0,
        "1/weight/critic.weight": 4.5,
    }


def test_the_recorder_refuses_a_stranger_and_warns_of_a_late_value(tmp_path):
    model = line()
    with pytest.raises(ValueError, match="only parameters of the model"):
        Recorder(tmp_path / "t.npz", model, SharedRMSprop(line().parameters()))
    recorder = Recorder(tmp_path / "t.npz", model, SharedRMSprop(model.parameters()))
    recorder.add("loss", "late", 1.0)
    with pytest.warns(UserWarning, match="after the last"):
        recorder.close()


def test_the_audit_measures_each_term_and_leaves_the_graph_alone():
    actor, critic, spare = (torch.tensor([3.0, 4.0], requires_grad=True) for _ in range(3))
    terms = {
        "square": actor.square().sum(),
        "cut": (critic * actor.detach()).sum(),
        "flat": actor.round(),
        "number": 1.5,
    }
    audit = audit_gradients(terms, {"actor": actor, "spare": spare, "frozen": torch.ones(1)})
    assert audit.norms["square"] == {"actor": 10, "spare": None}
    assert (audit.dead_terms, audit.unreached) == (["cut", "flat", "number"], ["spare"])
    assert "the term cut reaches none of the parameters: the graph has no path" in str(audit)
    assert "the term flat reaches none of the parameters: its gradient is exactly zero" in str(audit)
    assert "no term reaches spare" in str(audit)
    assert actor.grad is None
    terms["square"].backward()
    assert actor.grad.tolist() == [6, 8]


def test_the_audit_passes_a_sound_loss_and_names_a_nan():
    x = torch.zeros(2, requires_grad=True)
    assert audit_gradients({"tiny": 1e-30 * x.sum()}, [("x", x)]).problems == []
    assert "not finite" in audit_gradients({"root": x.square().sum().sqrt()}, [("x", x)]).problems[0]
    with pytest.raises(TypeError, match="named_parameters"):
        audit_gradients({"sum": x.sum()}, [x])
    with pytest.raises(ValueError, match="same name"):
        audit_gradients({"sum": x.sum()}, [("x", x), ("x", x)])


@pytest.fixture
def guide(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples/parity")

    def run(case, *flags):
        theirs, ours = DATA / f"{case}_tf.npz", tmp_path / "ours.npz"
        importlib.import_module(f"{case}_torch").main([str(theirs), str(ours), *flags])
        return compare(theirs, ours, steps=None if flags else 10)

    return run


def test_stock_rmsprop_is_not_tensorflows(guide):
    report = guide("a3c")
    assert report.key == (1, "weight", "conv/kernel")
    assert report.causes == [
        "RMSProp's epsilon is inside the root in A, and is outside the root in B",
        "the starting value of the squared-gradient statistic is 1 in A and 0 in B",
    ]
    options = "lr=0.0007, alpha=0.99, eps=0.1, eps_inside_root=True, initial_square_avg=1.0"
    assert report.calls["A"] == f"shared_optim.SharedRMSprop(parameters, {options})"


def test_the_wrong_gather_is_found(guide):
    report = guide("dqn")
    assert report.key == (1, "output", "chosen")
    assert "A takes each element of chosen from its own row of q, and B takes some from other rows" in report.causes[0]


def test_the_cut_term_is_found_although_the_losses_agree(guide, capsys):
    report = guide("sac")
    assert report.key == (1, "grad", "actor_hidden/kernel")
    assert "one term's gradient is missing" in report.causes[0]
    assert "the term lyapunov reaches none of the parameters" in capsys.readouterr().out


@pytest.mark.parametrize(("case", "updates"), [("a3c", 100), ("dqn", 8), ("sac", 8)])
def test_each_fixed_port_agrees_with_tensorflow(guide, case, updates):
    report = guide(case, "--fixed")
    assert (report.diverged, report.unmatched, report.notes, max(report.growth)) == (False, ([], []), [], updates)
