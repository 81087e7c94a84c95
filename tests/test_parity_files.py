"""The command, the format, and every way in which "they agree" could be said wrongly."""

import json
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from a3c.errors import BadInput
from a3c.parity import TraceWriter, compare
from a3c.parity.command import main
from a3c.parity.trace import Trace

ROOT = Path(__file__).parent.parent


def descent(steps=3, lr=0.25):
    """Gradient descent on ½‖w − x‖², in NumPy alone."""
    rng = np.random.default_rng(0)
    w = rng.normal(size=(3, 4)).astype(np.float32)
    arrays = {"0/weight/w": w}
    for step in range(1, steps + 1):
        x = rng.normal(size=(3, 4)).astype(np.float32)
        arrays |= {f"{step}/input/x": x, f"{step}/loss/half": np.square(w - x).sum() / 2, f"{step}/grad/w": w - x}
        arrays[f"{step}/weight/w"] = w = w - np.float32(lr) * (w - x)
    return arrays


def without(arrays, *parts):
    return {key: value for key, value in arrays.items() if not any(part in f"/{key}" for part in parts)}


@pytest.fixture
def run(tmp_path, capsys):
    """Compare two traces, each a dict of arrays or a file. Return the status, standard output and standard error."""

    def run(a, b, *flags):
        files = [tmp_path / name if isinstance(side, dict) else side for name, side in (("a.npz", a), ("b.npz", b))]
        for file, side in zip(files, (a, b), strict=True):
            if isinstance(side, dict):
                np.savez(file, **side)
        return main(["compare", *map(str, files), *flags]), *capsys.readouterr()

    return run


def verdict(result):
    status, out, _ = result
    report = json.loads(out)
    assert status == report["diverged"]
    return f"{report['step']}/{report['kind']}/{report['name']}", " ".join(report["causes"])


def test_equal_traces_agree(run):
    status, out, _ = run(descent(), descent(), "--json")
    fields = {name: json.loads(out)[name] for name in ("diverged", "step", "kind", "name", "causes")}
    assert (status, fields) == (0, {"diverged": False, "step": None, "kind": None, "name": None, "causes": []})
    assert run(descent(), descent())[1].startswith("They agree, up to step 3")


def test_the_report_shows_the_place_the_cause_and_the_growth(run):
    a, b = descent(), descent(lr=0.5)
    status, out, _ = run(a, b)
    assert status == 1
    assert out.startswith("They diverge at step 1, weight w")
    assert "the learning rate is 0.25 in A, and is 0.5 in B" in out
    assert "to reproduce B: torch.optim.SGD(parameters, lr=0.5)" in out
    growth = json.loads(run(a, b, "--json")[1])["growth"]
    x, y = a["3/weight/w"], b["3/weight/w"]
    assert growth[3]["weight"] == pytest.approx(np.linalg.norm(x - y) / max(map(np.linalg.norm, (x, y))))
    assert f"{growth[3]['weight']:.1e}" in out


def poisoned(key, value):
    arrays = descent()
    arrays[key].flat[5] = value
    return arrays


MASKED = np.array([[-1e9, 0.5, -np.inf, -1e9], [0.25, -1e9, 0.75, -1e9]], np.float32)
SWAPPED = {"1/output/q": np.arange(4.0), "1/output/target": np.arange(4.0) ** 2}
NEVER_AGREE = {
    "NaN on both sides": (poisoned("2/input/x", np.nan), poisoned("2/input/x", np.nan), "2/input/x", "NaN in 1 of A's"),
    "infinite on both": (poisoned("2/grad/w", np.inf), poisoned("2/grad/w", np.inf), "2/grad/w", "infinity in 1"),
    "infinite on one": (poisoned("2/input/x", 0), poisoned("2/input/x", np.inf), "2/input/x", "and 1 of B's"),
    "a short trace": (descent(), descent(2), "3/input/x", "B ends at step 2"),
    "a missing step": (without(descent(), "/2/"), descent(), "2/input/x", "step 2 is missing from A"),
    "a missing tensor": (descent(), without(descent(), "2/loss"), "2/loss/half", "missing from this step of B"),
    "an extra parameter": (descent(), descent() | {"0/weight/b": np.zeros(4)}, "0/weight/b", "A has none like it"),
    "an extra gradient": (descent(), descent() | {"2/grad/b": np.ones(4)}, "2/grad/b", "A has none like it"),
    "another shape": (descent(), descent() | {"0/weight/w": np.ones((3, 5))}, "0/weight/w", "[3, 4] in A and [3, 5]"),
    "reshaped, not transposed": (
        descent(),
        {key: x.reshape(4, 3) if key.endswith("/w") else x for key, x in descent().items()},
        "0/weight/w",
        "another order",
    ),
    "a layout that changes": (
        descent(),
        descent() | {"2/grad/w": descent()["2/grad/w"].T},
        "2/grad/w",
        "the shapes clash",
    ),
    "swapped names": (SWAPPED, dict(zip(SWAPPED, reversed(SWAPPED.values()), strict=True)), "1/output/q", ""),
    "beside a mask": ({"1/output/z": MASKED}, {"1/output/z": MASKED + np.float32(0.25)}, "1/output/z", ""),
    "large whole numbers": ({"1/input/n": np.int64(10**12)}, {"1/input/n": np.int64(10**12 + 1)}, "1/input/n", ""),
    "huge numbers": ({"1/loss/l": np.array([1e200, 1])}, {"1/loss/l": np.array([2e200, 1])}, "1/loss/l", ""),
    "tiny numbers": ({"1/grad/w": np.full(8, 1e-30)}, {"1/grad/w": np.full(8, 2e-30)}, "1/grad/w", "2 times"),
    "a small gradient beside a large": (
        {"1/grad/big": np.eye(4, dtype="f") * 1e6, "1/grad/small": np.eye(4, dtype="f")},
        {"1/grad/big": np.eye(4, dtype="f") * 1e6, "1/grad/small": np.zeros((4, 4), "f")},
        "1/grad/small",
        "missing in B",
    ),
    "a renamed loss": (
        descent(),
        {key.replace("half", "l2"): x * 3 if "loss" in key else x for key, x in descent().items()},
        "1/loss/half",
        "paired only by their size",
    ),
}


@pytest.mark.parametrize("case", NEVER_AGREE)
def test_these_never_agree(run, case):
    a, b, place, cause = NEVER_AGREE[case]
    found, causes = verdict(run(a, b, "--json"))
    assert found == place
    assert cause in causes
    assert run(b, a)[0] == 1


def test_one_wrong_element_in_a_million_is_found(run):
    x = np.random.default_rng(0).normal(size=(1000, 1000)).astype(np.float32)
    y = x.copy()
    y[617, 283] += 0.01
    assert verdict(run({"1/grad/w": x}, {"1/grad/w": y.T}, "--json"))[0] == "1/grad/w"


def test_equal_masks_and_a_gradient_of_zeros_for_none_agree(run):
    a = descent() | {"0/weight/b": np.ones(2), "1/output/z": MASKED}
    assert run(a, a | {"1/grad/b": np.zeros(2)})[0] == 0


def test_what_was_not_compared_is_said(run):
    status, out, _ = run(descent() | {"1/input/extra": np.full(7, np.nan)}, without(descent(), "grad"))
    assert status == 0
    assert out.startswith("They agree as far as they can be compared")
    assert "not matched, only in A: input/extra" in out
    assert "B has no grad tensors" in out
    assert "A has NaN in 1/input/extra" in out


def test_steps_ignore_and_match(run):
    assert run(descent(), descent(2), "--steps", "2")[0] == 0
    assert run(descent(), descent() | {"0/weight/b": np.zeros(4)}, "--ignore", "b")[0] == 0
    assert run(descent(), without(descent(), "/2/"), "--ignore", "2/*")[0] == 0
    a, b, *_ = NEVER_AGREE["swapped names"]
    assert run(a, b, "--match", "q=target", "--match", "target=q")[0] == 0


RENAMED = {key + "2": x + 1 for key, x in descent().items()}
REFUSED = {
    "a pickled array": (descent() | {"1/output/o": np.array([None, 1])}, [], "1/output/o in {b} is a pickled array"),
    "text": (descent() | {"1/output/o": np.array("x")}, [], "not real numbers"),
    "a wrong kind": (descent() | {"1/grads/w": np.ones(1)}, [], "the key '1/grads/w' is not STEP/KIND/NAME"),
    "steps from 0": (descent() | {"0/loss/half": np.ones(1)}, [], "count updates from 1"),
    "a key twice": (descent() | {"01/grad/w": np.ones(1)}, [], "holds 1/grad/w twice"),
    "a later version": ({"version": np.array(2), "new": np.ones(1)}, [], "is a trace of version 2"),
    "no tensors": ({}, [], "holds no tensors"),
    "other names and values": (RENAMED, [], "nothing in common: no tensor has the same name"),
    "other steps": ({"9/loss/half": np.ones(1)}, [], "nothing in common: no tensor is in the same step"),
    "only the inputs": (without(descent(), "loss", "grad", "weight"), [], "nothing in common that an update computes"),
    "all ignored": (descent(), ["--ignore", "*"], "nothing in common"),
    "an unknown match": (descent(), ["--match", "w=v"], "cannot match w in A with v in B"),
    "a bad tolerance": (descent(), ["--tolerance", "2"], "--tolerance must be"),
    "a bad flag": (descent(), ["--jsn"], "the nearest is --json"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_gets_one_message_and_status_2(run, tmp_path, case):
    b, flags, message = REFUSED[case]
    status, out, err = run(descent(), b, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message.format(b=tmp_path / "b.npz") in err


def test_files_that_are_not_traces(run, tmp_path):
    np.save(tmp_path / "array.npy", np.ones(3))
    with zipfile.ZipFile(tmp_path / "short.npz", "w") as archive:
        archive.writestr("1/loss/half.npy", (tmp_path / "array.npy").read_bytes()[:-8])
    messages = {"none": "No such file", ".": "Is a directory", "array.npy": "not a whole .npz", "short.npz": "damaged"}
    for name, message in messages.items():
        status, _, err = run(descent(), tmp_path / name)
        assert status == 2
        assert message in err


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_damage_is_refused_wherever_it_changes_a_tensor(tmp_path, write):
    arrays, a, b = descent(1), tmp_path / "a.npz", tmp_path / "b.npz"
    np.savez(a, **arrays)
    arrays["1/input/only_here"] = np.arange(3000.0) % 2  # longer than zipfile's first read
    write(b, **arrays)
    whole, refused = b.read_bytes(), 0
    for place in [*range(0, len(whole) - 400, len(whole) // 40), *range(len(whole) - 400, len(whole), 3)]:
        b.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            report = compare(a, b)
        except BadInput:
            refused += 1
            continue
        assert not report.diverged
        with Trace(b) as trace:  # it was a date or the like
            np.testing.assert_equal({str(key): trace.read(key) for key in trace.headers}, arrays)
    assert refused > 60
    b.write_bytes(whole[:-30])
    with pytest.raises(BadInput, match="not a whole"):
        compare(a, b)


def test_memory_follows_the_largest_tensor_and_not_the_trace(tmp_path):
    x = np.random.default_rng(0).normal(size=(500, 500)).astype(np.float32)
    for name, stored in (("a.npz", x), ("b.npz", x.T)):
        with TraceWriter(tmp_path / name) as writer:
            for step in range(25):
                writer.add(step, "weight", "w", stored)
    tracemalloc.start()
    assert not compare(tmp_path / "a.npz", tmp_path / "b.npz").diverged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.nbytes  # of the 50 that are read


def test_the_writer_gives_a_plain_npz_and_only_once_it_is_closed(tmp_path):
    file = tmp_path / "trace.npz"
    file.write_text("an earlier run's")
    with TraceWriter(file) as writer:
        writer.add(1, "loss", "a/b", 2.5)
        for bad in ((1, "loss", "a/b", 1), (0, "loss", "c", 1), (1, "losses", "c", 1), (1, "loss", "c", None)):
            with pytest.raises(ValueError, match="loss"):
                writer.add(*bad)
        assert not file.exists()
    with np.load(file) as trace:
        assert {key: trace[key].tolist() for key in trace} == {"version": 1, "1/loss/a/b": 2.5}


def test_the_command_needs_only_numpy_and_changes_no_global_state():
    script = """
import os, runpy, sys
import numpy
before, environment, errors = set(sys.modules), dict(os.environ), numpy.geterr()
sys.argv = ["a3c", "parity", "compare", *["tests/data/parity/version_1.npz"] * 2]
try:
    runpy.run_module("a3c", run_name="__main__")
except SystemExit as stop:
    files = [getattr(sys.modules[name], "__file__", None) or "" for name in set(sys.modules) - before]
    foreign = [file for file in files if "-packages" in file and "/numpy/" not in file and "/a3c/" not in file]
    print(stop.code, foreign, "envs" in sys.modules, dict(os.environ) == environment, numpy.geterr() == errors)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "0 [] False True True"


def adams_first_step(first_gradient):
    start, grad = np.random.default_rng(0).normal(size=(2, 50, 50)).astype(np.float32)
    grad[0, 0] = first_gradient
    return {"0/weight/w": start, "1/grad/w": grad, "1/weight/w": start - 1e-3 * grad / (np.abs(grad) + 1e-8)}


def test_adam_may_magnify_rounding_but_not_wake_a_dead_unit(run):
    assert run(adams_first_step(2e-8), adams_first_step(-1e-8))[0] == 0
    assert verdict(run(adams_first_step(0), adams_first_step(1e-7), "--json"))[0] == "1/weight/w"


def test_a_gradient_that_differs_in_one_unit_points_to_a_kink(run):
    a = descent() | {"2/grad/b": np.arange(8, dtype="f")}
    assert "a single unit" in verdict(run(a, a | {"2/grad/b": a["2/grad/b"] + (np.arange(8) == 3)}, "--json"))[1]


def test_a_small_temporal_difference_may_magnify_the_rounding_of_the_values(run):
    rng = np.random.default_rng(0)
    features, values = rng.normal(size=(5, 16)).astype("f"), (1 + rng.random(5) / 1000).astype("f")

    def trace(values, weight=1.0):
        return {"1/output/v": values, "1/grad/w": weight * np.outer(values - 0.999, features[0])}

    rounded = values + np.spacing(values) * np.array([2, -1, 0, 3, -2], "f")
    assert run(trace(values), trace(rounded))[0] == 0
    assert run(trace(values), trace(values, weight=1.0003))[0] == 1
