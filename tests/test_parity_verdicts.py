"""Planted faults are placed and explained, and harmless differences raise no alarm."""

import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from parity_pairs import (
    Network,
    a3c_loss,
    channels_last,
    hwio,
    keras_names,
    load,
    opaque_names,
    restate,
    restated_loss,
    save,
    train,
    transposed,
)
from torch import nn, optim

import shared_optim
from a3c.parity import compare
from shared_optim import SharedAdam, SharedRMSprop

FOREIGN = (channels_last, hwio, transposed, keras_names)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return train(tmp_path_factory.mktemp("parity") / "a.npz")


def loss_with(change):
    return {"loss": lambda **batch: change(a3c_loss(**batch))}


def to_grads(change, first_step=1):
    return {"before_update": lambda step, model, _: step >= first_step and change(model)}


def each_grad(change):
    return to_grads(lambda model: [change(parameter) for parameter in model.parameters()])


def cut_value(logits, values, **batch):
    return a3c_loss(logits, values.detach(), **batch)


def cut_entropy(**batch):
    without = a3c_loss(**batch, entropy=0)
    return without + (a3c_loss(**batch) - without).detach()


def nudge(step, model, _):
    model.hidden.weight.data[3, 5] += 1e-5 * (step == 4)


def unpermuted(x):
    return x.permute(0, 2, 3, 1).flatten(1)


FAULTS = {
    "other initial weights": ({"prepare": lambda m: m.square.bias.zero_()}, "0/weight/square.bias", "initial weights"),
    "bytes not scaled": ({"images": lambda x: x * 255}, "1/input/images", "another scale: B's images is 255 times"),
    "centred inputs": ({"images": lambda x: 2 * x - 1}, "1/input/images", "is 2 times A's minus 1"),
    "flipped images": ({"images": lambda x: x.flip(1)}, "1/input/images", "another order"),
    "clipped returns": ({"returns": lambda r: r.clamp(-1, 1)}, "1/input/returns", "B clips input returns at -1 and 1"),
    "broadcast": ({"returns": lambda r: r - 0 * r[:, None]}, "1/input/returns", "[12] in A and [12, 12] in B, as when"),
    "leaky ReLU": ({"network": partial(Network, nn.LeakyReLU())}, "1/output/output.logits", "cannot tell"),
    "flatten order": ({"network": partial(Network, flatten=unpermuted)}, "1/output/output.logits", "cannot tell"),
    "mean for sum": (loss_with(lambda loss: loss / 12), "1/loss/total", "A sums over 12 where B takes the mean"),
    "half the loss": (loss_with(lambda loss: loss / 2), "1/loss/total", "constant factor: B's loss total is 0.5 times"),
    "flipped sign": (loss_with(torch.neg), "1/loss/total", "a sign is flipped"),
    "entropy weight": ({"loss": partial(a3c_loss, entropy=0.011)}, "1/loss/total", "cannot tell"),
    "averaged gradient": (each_grad(lambda p: p.grad.div_(12)), "1/grad/conv.weight", "a sum against a mean"),
    "scaled gradient": (each_grad(lambda p: p.grad.mul_(0.5**0.5)), "1/grad/conv.weight", "is 0.70711 times A's"),
    "global norm": (
        to_grads(lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.5), first_step=3),
        "3/grad/conv.weight",
        "clipping by norm: B clips the global gradient norm at 0.5",
    ),
    "odd global norm": (
        to_grads(lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.4321)),
        "1/grad/conv.weight",
        "clipping by norm: B clips the global gradient norm at 0.4321",
    ),
    "each norm": (
        each_grad(lambda p: nn.utils.clip_grad_norm_(p, 0.1)),
        "1/grad/conv.weight",
        "B clips each tensor's gradient norm at 0.1",
    ),
    "clipped values": (each_grad(lambda p: p.grad.clamp_(-0.02, 0.02)), "1/grad/conv.weight", "clipping by value: B"),
    "no gradient": (
        to_grads(lambda model: setattr(model.square.weight, "grad", None), first_step=2),
        "2/grad/square.weight",
        "the gradient of square.weight is missing in B",
    ),
    "detached value": ({"loss": cut_value}, "1/grad/conv.weight", "value.weight, value.bias is missing in B"),
    "detached entropy": ({"loss": cut_entropy}, "1/grad/conv.weight", "one term's gradient is missing"),
    "advantage in the graph": ({"loss": partial(a3c_loss, detach=torch.clone)}, "1/grad/conv.weight", "a detach"),
    "NaN": (
        to_grads(lambda model: model.policy.bias.grad[:1].fill_(torch.nan), first_step=4),
        "4/grad/policy.bias",
        "NaN in 0 of A's elements and 1 of B's",
    ),
    "one weight nudged": ({"before_update": nudge}, "4/weight/hidden.weight", "cannot tell"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_placed_and_explained(reference, tmp_path, fault):
    options, place, cause = FAULTS[fault]
    report = compare(reference, restate(train(tmp_path / "b.npz", **options), *FOREIGN))
    assert str(report.key) == place
    assert cause in " ".join(report.causes)


def rmsprop(**options):
    return lambda parameters: SharedRMSprop(parameters, **{"lr": 7e-3, "eps": 0.01} | options)


def torch_rmsprop(**options):
    return partial(optim.RMSprop, **{"lr": 7e-3, "eps": 0.01} | options)


def adam(**options):
    return partial(optim.Adam, **{"lr": 3e-3} | options)


RULES = {
    "epsilon outside": (rmsprop(), torch_rmsprop(), ["epsilon is inside the root in A, and is outside the root in B"]),
    "starting value": (rmsprop(), rmsprop(initial_square_avg=1), ["statistic is 0 in A and 1 in B"]),
    "momentum": (torch_rmsprop(), torch_rmsprop(momentum=0.85), ["the momentum is 0 in A and 0.85 in B"]),
    "decay": (torch_rmsprop(), torch_rmsprop(alpha=0.95), ["alpha is 0.99 in A and 0.95 in B"]),
    "centred": (torch_rmsprop(), torch_rmsprop(centered=True), ["is not centred in A, and is centred in B"]),
    "learning rate": (rmsprop(), rmsprop(lr=7.07e-3), ["the learning rate is 0.007 in A, and is 0.00707 in B"]),
    "Adam's epsilon": (adam(), adam(eps=1.5e-4), ["Adam's epsilon is 1e-08 in A and 0.00015 in B"]),
    "Adam's beta": (adam(), adam(betas=(0.8, 0.999)), ["beta1 is 0.9 in A and 0.8 in B"]),
    "Keras's Adam": (
        adam(eps=1e-5),
        partial(SharedAdam, lr=3e-3, eps=1e-5, eps_before_correction=True),
        ["after the bias correction in A, and is added before"],
    ),
    "AdamW": (adam(), partial(optim.AdamW, lr=3e-3), ["the weight decay is 0 in A and 0.01 in B"]),
    "Nesterov": (
        partial(optim.SGD, lr=0.01, momentum=0.9),
        partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True),
        ["the momentum is plain in A, and is Nesterov's in B"],
    ),
    "another optimiser": (rmsprop(), adam(), ["A's updates fit RMSProp and B's fit Adam"]),
    "three at once": (
        torch_rmsprop(eps=1e-5),
        rmsprop(lr=2.5e-3, alpha=0.95, eps=1e-5),
        ["outside the root in A", "alpha is 0.99 in A and 0.95 in B", "is 0.007 in A, and is 0.0025 in B"],
    ),
}


@pytest.mark.parametrize("case", RULES)
def test_the_update_rule_is_named_and_its_call_reproduces_the_other_side(tmp_path, case):
    ours, theirs, expected = RULES[case]
    a, b = train(tmp_path / "a.npz", optimizer=ours), train(tmp_path / "b.npz", optimizer=theirs)
    report = compare(a, restate(b, *FOREIGN))
    first_step = 2 if case in ("momentum", "Adam's beta") else 1  # a first step has no past to decay
    assert report.key == (first_step, "weight", "conv.weight")
    assert len(report.causes) == len(expected), report.causes
    assert all(part in cause for part, cause in zip(expected, report.causes, strict=True)), report.causes

    if case == "AdamW":
        assert "# and decoupled weight decay of 0.01" in report.calls["B"]
        return
    names = {"shared_optim": shared_optim, "torch": torch}
    again = train(tmp_path / "c.npz", optimizer=lambda p: eval(report.calls["B"], names | {"parameters": p}))
    assert not compare(again, b).diverged


def test_a_learning_rate_that_falls_on_one_side(reference, tmp_path):
    def anneal(step, _, optimizer):
        optimizer.param_groups[0]["lr"] = 7e-3 * (1 - (step - 1) / 10)

    report = compare(reference, train(tmp_path / "b.npz", before_update=anneal))
    assert report.key == (2, "weight", "conv.weight")
    assert report.causes == ["the learning rate is 0.007 in A, and goes linearly from 0.007 to 0.0049 by step 4 in B"]


def test_a_small_fault_that_begins_late_is_not_taken_for_drift(tmp_path):
    def raise_rate(step, _, optimizer):
        optimizer.param_groups[0]["lr"] = 7e-3 * (1.01 if step >= 20 else 1)

    a = train(tmp_path / "a.npz", steps=21, dtype=torch.float64)
    report = compare(a, train(tmp_path / "b.npz", steps=21, before_update=raise_rate))
    assert report.key[:2] == (20, "weight")
    assert "the learning rate" in report.causes[0]


def test_a_layer_that_the_optimiser_skips(reference, tmp_path):
    def groups(parameters):
        *rest, last = parameters
        return rmsprop()([{"params": rest}, {"params": [last], "lr": 0}])

    report = compare(reference, train(tmp_path / "b.npz", optimizer=groups))
    assert report.key == (1, "weight", "value.bias")
    assert "B does not update value.bias" in report.causes[0]


def test_an_unknown_optimiser_is_not_guessed_at(reference, tmp_path):
    report = compare(reference, train(tmp_path / "b.npz", optimizer=partial(optim.Adamax, lr=3e-3)))
    assert report.key == (1, "weight", "conv.weight")
    assert report.causes[0].startswith("cannot tell what B's optimiser does")
    assert list(report.calls) == ["A"]


def test_a_fit_to_one_update_says_how_little_it_shows(tmp_path):
    a = train(tmp_path / "a.npz", steps=1, optimizer=adam())
    report = compare(a, train(tmp_path / "b.npz", steps=1, optimizer=adam(lr=1e-3)))
    assert "rests on 1 update" in report.causes[-1]
    assert "# the trace does not pin down" in report.calls["B"]


def zero_biases(model):
    for name, parameter in model.named_parameters():
        parameter *= name.endswith("weight")


def as_dtype(dtype, kind=""):
    return lambda key, array: (key, array.astype(dtype) if array.dtype.kind == "f" and kind in key else array)


def checksums(file):
    with zipfile.ZipFile(file) as archive:
        return {info.filename: info.CRC for info in archive.infolist() if info.filename != "version.npy"}


DOUBLE, RESTATED = {"dtype": torch.float64}, {"loss": restated_loss}
HARMLESS = {  # both sides' options, then B's own, then how B's trace is rewritten
    "float64": ({}, DOUBLE, []),
    "sums in another order": ({}, RESTATED, []),
    "the same in float64": (DOUBLE, RESTATED, []),
    "30 steps": ({"steps": 30}, DOUBLE | RESTATED, []),
    "torch's RMSprop": ({"optimizer": torch_rmsprop()}, {"optimizer": rmsprop(eps_inside_root=False)} | RESTATED, []),
    "RMSprop with a tiny epsilon": ({"optimizer": torch_rmsprop(eps=1e-8, lr=1e-3)}, DOUBLE, []),
    "torch's Adam": ({"optimizer": adam(), "steps": 8}, {"optimizer": partial(SharedAdam, lr=3e-3)} | RESTATED, []),
    "fused Adam": ({"optimizer": adam()}, {"optimizer": adam(fused=True)} | RESTATED, []),
    "SGD with momentum": ({"optimizer": partial(optim.SGD, lr=0.01, momentum=0.9), "steps": 8}, DOUBLE, []),
    "a learning rate below rounding": ({"optimizer": partial(optim.SGD, lr=1e-8)}, DOUBLE, []),
    "a gradient that is zero on paper": (
        {"network": partial(Network, torch.tanh, normalised=True), "optimizer": adam()},
        DOUBLE,
        [],
    ),
    "clipping on both sides": (to_grads(lambda m: nn.utils.clip_grad_norm_(m.parameters(), 0.5)), DOUBLE, []),
    "large returns": ({"returns": lambda returns: 1000 * returns}, RESTATED, []),
    "transposed": ({}, {}, [transposed]),
    "HWIO": ({}, {}, [hwio]),
    "channels last": ({}, {}, [channels_last]),
    "Keras's names": ({}, {}, [keras_names]),
    "names that say nothing": ({}, RESTATED, [opaque_names]),
    "biases of zeros": ({"prepare": zero_biases}, RESTATED, [transposed, opaque_names]),
    "a square layer of zeros": ({"prepare": lambda model: model.square.weight.zero_()}, DOUBLE, [transposed]),
    "an axis of one": ({}, {}, [lambda key, array: (key, array[..., None] if array.ndim < 2 else array)]),
    "time and batch apart": ({}, {}, [lambda k, x: (k, x.reshape(3, 4, *x.shape[1:]) if x.shape[:1] == (12,) else x)]),
    "big-endian": ({}, {}, [as_dtype(">f4")]),
    "outputs stored in float16": ({}, {}, [as_dtype(np.float16, "/output/")]),
    "everything at once": ({"optimizer": adam(), "prepare": zero_biases}, DOUBLE | RESTATED, FOREIGN),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_rounding_layout_and_names_raise_no_alarm(tmp_path, case):
    both, own, changes = HARMLESS[case]
    a, b = train(tmp_path / "a.npz", **both), restate(train(tmp_path / "b.npz", **both | own), *changes)
    assert checksums(a) != checksums(b), "the pair must differ somehow"
    report = compare(b, a) if changes else compare(a, b)  # the faults above have the foreign side as B
    assert not report.diverged, report
    assert report.unmatched == ([], [])


def test_float32_results_stored_as_float64_get_float32s_tolerance(reference, tmp_path):
    a = restate(save(tmp_path / "a.npz", load(reference)), as_dtype(np.float64))
    assert not compare(a, train(tmp_path / "b.npz", **DOUBLE)).diverged


def test_float64_shows_a_fault_that_float32_would_hide(tmp_path):
    a = train(tmp_path / "a.npz", **DOUBLE)
    b = train(tmp_path / "b.npz", **DOUBLE, **loss_with(lambda loss: loss * (1 + 1e-6)))
    assert compare(a, b).key == (1, "loss", "total")
    assert not compare(a, b, tolerance=1e-4).diverged
