import copy
import json
import math
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.multiprocessing
from torch import nn

from shared_optim import SharedAdam, SharedRMSprop, link_grads
from shared_optim.flat import flat_like

RECORD = json.loads((Path(__file__).parent / "data/optimisers.json").read_text())
CENTERED = {"alpha": 0.95, "eps": 0.01, "centered": True}


def trajectory(make):
    weights = nn.Parameter(torch.tensor(RECORD["start"], dtype=torch.float64))
    optimizer, path = make([weights]), []
    for gradient, lr in zip(RECORD["gradients"], RECORD["rates"], strict=True):
        optimizer.param_groups[0]["lr"] = lr
        weights.grad = torch.tensor(gradient, dtype=torch.float64)
        optimizer.step()
        path.append(weights.tolist())
    return torch.tensor(path, dtype=torch.float64)


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({}, 1 / math.sqrt(0.11)),
        ({"eps_inside_root": False}, 1 / (0.1 + 0.1)),
        ({"initial_square_avg": 1}, 1 / math.sqrt(1.1)),
        ({"centered": True}, 1 / math.sqrt(0.01 - 0.0001 + 0.1)),
    ],
)
def test_the_first_step_by_hand(options, step):
    weight = nn.Parameter(torch.zeros(1))
    weight.grad = torch.ones(1)
    SharedRMSprop([weight], lr=1, **options).step()
    assert weight.item() == pytest.approx(-step)


RECORDED = {
    "tf1_rmsprop": (SharedRMSprop, {"initial_square_avg": 1}),
    "tf1_rmsprop_momentum": (SharedRMSprop, {"initial_square_avg": 1, "momentum": 0.9}),
    "tf1_rmsprop_centered": (SharedRMSprop, {"initial_square_avg": 1, **CENTERED}),
    "tf1_adam": (SharedAdam, {"eps": 1e-3, "eps_before_correction": True}),
    "keras_rmsprop": (SharedRMSprop, {}),
    "keras_rmsprop_momentum": (SharedRMSprop, {"momentum": 0.9}),
    "keras_adam": (SharedAdam, {"eps": 1e-3, "eps_before_correction": True}),
    "optax_rmsprop": (SharedRMSprop, {}),
    "optax_rmsprop_outside": (SharedRMSprop, {"eps_inside_root": False}),
    "optax_rmsprop_centered": (SharedRMSprop, CENTERED),
    "optax_rmsprop_momentum": (SharedRMSprop, {"momentum": 0.9}),
    "optax_adam": (SharedAdam, {"eps": 1e-3}),
}


@pytest.mark.parametrize("name", RECORDED)
def test_it_matches_values_recorded_from_other_libraries(name):
    kind, options = RECORDED[name]
    expected = torch.tensor(RECORD[name], dtype=torch.float64)
    # TensorFlow holds some of its constants in float32.
    torch.testing.assert_close(trajectory(lambda weights: kind(weights, **options)), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"centered": True}, {"momentum": 0.9}])
def test_it_can_be_torchs_rmsprop(options):
    ours = trajectory(lambda weights: SharedRMSprop(weights, eps_inside_root=False, lr_in_momentum=False, **options))
    torch.testing.assert_close(ours, trajectory(lambda weights: torch.optim.RMSprop(weights, eps=0.1, **options)))


def test_adam_is_torchs_by_default():
    torch.testing.assert_close(trajectory(SharedAdam), trajectory(torch.optim.Adam))


@pytest.mark.parametrize("zeroed", ["", "local", "shared", "optimizer", "local shared optimizer"])
@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("when", ["before backward", "after step"])
def test_each_step_sees_exactly_its_own_gradient(zeroed, set_to_none, when):
    shared = nn.Linear(1, 1, bias=False)
    owners = {"local": copy.deepcopy(shared), "shared": shared, "optimizer": SharedRMSprop(shared.parameters())}
    seen = []

    def zero(now):
        for name in zeroed.split() if now == when else []:
            owners[name].zero_grad(set_to_none)

    for slope in (1.0, 10.0, 100.0):
        zero("before backward")
        owners["local"](torch.tensor([slope])).backward()
        link_grads(owners["local"], shared)
        seen.append(shared.weight.grad.item())
        owners["optimizer"].step()
        zero("after step")
    assert seen == [1, 10, 100]


def test_a_parameter_that_the_loss_misses_is_not_stepped_with_its_last_gradient():
    shared = nn.ModuleList([nn.Linear(1, 1), nn.Linear(1, 1)])
    local = copy.deepcopy(shared)
    for branch in local:
        branch(torch.ones(1)).backward()
        link_grads(local, shared)
    assert shared[0].weight.grad is None
    assert shared[1].weight.grad.item() == 1


def test_a_gradient_that_would_never_arrive_is_loud():
    shared = nn.Linear(2, 1)
    with pytest.raises(ValueError, match="no gradient"):
        link_grads(copy.deepcopy(shared), shared)
    with pytest.raises(ValueError, match="same object"):
        link_grads(shared, shared)
    with pytest.raises(ValueError, match=r"\[1, 3\] in the local model"):
        link_grads(nn.Linear(3, 1), shared)
    with pytest.warns(UserWarning, match="link_grads"):
        SharedRMSprop(shared.parameters()).step()


def step_in_turn(model, optimizer, slope):
    local = copy.deepcopy(model)
    local(torch.tensor([slope])).backward()
    link_grads(local, model)
    optimizer.step()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_share_weights_and_statistics_also_after_a_load(method):
    def make():
        model = nn.Linear(1, 1, bias=False)
        nn.init.zeros_(model.weight)
        return model, SharedRMSprop(model.parameters(), lr=1)

    donor, donor_optimizer = make()
    step_in_turn(donor, donor_optimizer, 3.0)
    model, optimizer = make()
    optimizer.load_state_dict(donor_optimizer.state_dict())

    process = torch.multiprocessing.get_context(method).Process(target=step_in_turn, args=(model, optimizer, 2.0))
    process.start()
    process.join()
    square = 0.99 * 0.09 + 0.04
    assert optimizer.state[model.weight]["square_avg"].item() == pytest.approx(square)
    assert model.weight.item() == pytest.approx(-2 / math.sqrt(square + 0.1))
    assert donor_optimizer.state[donor.weight]["square_avg"].item() == pytest.approx(0.09)


def test_adams_step_count_is_shared():
    model = nn.Linear(1, 1)
    optimizer = SharedAdam(model.parameters())
    for _ in range(2):
        process = torch.multiprocessing.get_context("fork").Process(target=step_in_turn, args=(model, optimizer, 1.0))
        process.start()
        process.join()
    assert optimizer.state[model.weight]["step"] == 2


@pytest.mark.parametrize(
    "other",
    [
        lambda: SharedAdam(nn.Linear(2, 1).parameters()),
        lambda: SharedRMSprop(nn.Linear(3, 1).parameters()),
        lambda: SharedRMSprop(nn.Linear(2, 1).parameters(), momentum=0.5),
        lambda: torch.optim.SGD(nn.Linear(2, 1).parameters()),
    ],
)
def test_foreign_state_is_refused_and_changes_nothing(other):
    optimizer = SharedRMSprop(nn.Linear(2, 1).parameters(), initial_square_avg=1)
    with pytest.raises(ValueError, match="saved"):
        optimizer.load_state_dict(other().state_dict())
    assert all(state["square_avg"].eq(1).all() for state in optimizer.state.values())


@pytest.mark.parametrize("options", [{"lr": -1}, {"lr": math.nan}, {"alpha": 1}, {"eps": 0}, {"momentum": 1}])
def test_impossible_constants_are_refused_by_name(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        SharedRMSprop(nn.Linear(1, 1).parameters(), **options)


def test_flat_views_keep_their_layout_and_start_on_cache_lines():
    tensors = [torch.ones(3), torch.ones(5, 7).t(), torch.ones(2, dtype=torch.int64)]
    views = flat_like(tensors, shared=True)
    assert [(v.shape, v.stride(), v.dtype) for v in views] == [(t.shape, t.stride(), t.dtype) for t in tensors]
    assert views[1].data_ptr() - views[0].data_ptr() == 64
    assert all(view.is_shared() for view in views)


def test_an_option_of_torchs_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="no option maximize"):
        SharedAdam([{"params": [torch.nn.Parameter(torch.zeros(1))], "maximize": True}])


TORCHS_RMSPROP = {"eps": 1e-3, "eps_inside_root": False, "lr_in_momentum": False}
TWINS = [
    (SharedAdam, {}, torch.optim.Adam, {}),
    (SharedAdam, {}, torch.optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "betas": (0.9, 0.5)}),
    (SharedRMSprop, TORCHS_RMSPROP, torch.optim.RMSprop, {"eps": 1e-3, "weight_decay": 0.1}),
    (SharedRMSprop, TORCHS_RMSPROP, torch.optim.RMSprop, {"eps": 1e-3, "centered": True, "momentum": 0.5}),
]


def descend(optimizer, steps, scheduler=None):
    (weights,) = optimizer.param_groups[0]["params"]
    for step in steps:
        weights.grad = torch.randn(3, dtype=weights.dtype, generator=torch.Generator().manual_seed(step))
        optimizer.step()
        if scheduler:
            scheduler.step()
    return weights.detach()


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("one_cycle", [False, True])
@pytest.mark.parametrize(("ours", "rule", "theirs", "options"), TWINS)
def test_it_keeps_torchs_contract(ours, rule, theirs, options, one_cycle, dtype):
    results = []
    for kind, own in ((ours, rule), (theirs, {})):
        optimizer = kind([nn.Parameter(torch.ones(3, dtype=dtype))], lr=0.1, **own | options)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9) if one_cycle else None
        results.append(descend(optimizer, range(8), scheduler))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("to_torch", [False, True])
@pytest.mark.parametrize(("ours", "rule", "theirs", "options"), TWINS)
def test_state_crosses_to_and_from_torchs_optimisers(ours, rule, theirs, options, to_torch):
    makers = [partial(theirs, lr=0.1, **options), partial(ours, lr=0.1, **rule | options)]
    source, target = (make([nn.Parameter(torch.ones(3))]) for make in (makers[::-1] if to_torch else makers))
    target.param_groups[0]["params"][0].data.copy_(descend(source, range(3)))
    target.load_state_dict(copy.deepcopy(source.state_dict()))
    torch.testing.assert_close(descend(target, range(3, 6)), descend(source, range(3, 6)))
    assert to_torch or all(tensor.is_shared() for state in target.state.values() for tensor in state.values())


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (SharedAdam, torch.optim.Adam, {"amsgrad": True}),
        (partial(SharedRMSprop, eps_inside_root=False), torch.optim.RMSprop, {"momentum": 0.9, "centered": True}),
    ],
)
def test_a_descent_that_moves_to_torch_and_back_is_one_descent(ours, theirs, options, foreach):
    def make(kind):
        return kind([nn.Parameter(torch.ones(3))], lr=0.01, **options)

    source = make(ours)
    weights = descend(source, range(3))
    for kind, steps in [(theirs, range(3, 6)), (ours, range(6, 9))]:
        target = make(kind)
        target.param_groups[0]["params"][0].data.copy_(weights)
        target.load_state_dict(copy.deepcopy(source.state_dict()))
        target.param_groups[0]["foreach"] = foreach
        source, weights = target, descend(target, steps)
    torch.testing.assert_close(weights, descend(make(ours), range(9)))


@pytest.mark.parametrize("lr", [0.03, 0.0])
@pytest.mark.parametrize("plain_copy", [False, True])
def test_its_own_momentum_comes_back_to_the_bit(lr, plain_copy):
    source, target = (SharedRMSprop([nn.Parameter(torch.ones(3))], lr=0.07, momentum=0.9) for _ in range(2))
    descend(source, range(3))
    source.param_groups[0]["lr"] = lr
    saved = source.state_dict() | ({"state": dict(enumerate(source.state.values()))} if plain_copy else {})
    assert saved["state"][0]["momentum_buffer"].isfinite().all()
    target.load_state_dict(saved)
    torch.testing.assert_close(*(list(each.state.values()) for each in (source, target)), rtol=0, atol=0)
    assert target.param_groups[0]["lr_in_momentum"]


def test_a_step_count_beyond_float32_is_saved_whole():
    source, target = (SharedAdam([nn.Parameter(torch.ones(3))]) for _ in range(2))
    next(iter(source.state.values()))["step"].fill_(2**24 + 1)
    target.load_state_dict(source.state_dict())
    assert next(iter(target.state.values()))["step"].item() == 2**24 + 1


def test_load_hooks_fire():
    optimizer, calls = SharedAdam([nn.Parameter(torch.ones(3))]), []
    optimizer.register_load_state_dict_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_load_state_dict_post_hook(lambda *_: calls.append("after"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert calls == ["before", "after"]


def test_statistics_never_linger_in_the_denormals_and_the_callers_arithmetic_is_left_alone():
    torch.set_flush_denormal(False)
    optimizer = SharedAdam([weights := nn.Parameter(torch.ones(1))], betas=(0.1, 0.1))
    for gradient in [1.0] + [0.0] * 40:
        weights.grad = torch.tensor([gradient])
        optimizer.step()
    assert optimizer.state[weights]["exp_avg"] == 0  # and not 9e-41
    assert torch.tensor(1e-30) * 1e-10 > 0
