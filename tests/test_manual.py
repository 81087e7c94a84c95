"""The manual holds: its Python blocks run, its commands parse, and its flags and links exist."""

import argparse
import re
import runpy
import shlex
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from rig import run_here

import a3c
from a3c import export, parity
from a3c.__main__ import main
from a3c.engines import make_engine
from a3c.models.user_model import UserModel
from a3c.store.files import read_rows
from a3c.trainers import Trainer
from a3c.trainers.registry import TRAINERS
from a3c.wording import flag
from shared_optim import SharedRMSprop

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.usefixtures("restored_signals")


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page].read_text()) if language in languages]


def spans(page):
    return [" ".join(span.split()) for span in re.findall("`([^`]+)`", FENCE.sub("", PAGES[page].read_text()))]


# A page's blocks run in order, in one module. A page that takes names for granted has a generator here: it yields
# those names, and then checks what the blocks did.


def python_page(module, monkeypatch):
    def briefly(config, **options):
        return run(a3c.Config(**config.named | {"steps": 640, "workers": 0}), **options)

    run, logged = a3c.run, []
    monkeypatch.setattr(a3c, "run", briefly)
    yield {
        "config": a3c.Config(env="CartPole-v1"),
        "my_logger": SimpleNamespace(log=lambda _, step: logged.append(step)),
    }
    assert (module.reward, logged[-1]) == (1, 640)


def changing_the_algorithm_page(module, monkeypatch):
    yield {}
    ours = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
    assert ours
    for each in ours:
        setting = "algorithm" if isinstance(each, type) and issubclass(each, Trainer) else "extra_loss"
        run_here(each.__name__, env="Taxi-v4", steps=640, **{setting: f"{module.__name__}:{each.__name__}"})
        *_, row = read_rows(Path(each.__name__, "progress.jsonl"))
        assert any(each.__name__.lower() in tag for tag in row["scalars"])


def engines_page(module, monkeypatch):
    model = UserModel(lambda shape, size: torch.nn.Linear(*shape, size), (3,), 2, with_value=False).share_memory()
    rng, before = np.random.default_rng(0), model.module.weight.square().sum().item()
    yield {
        "np": np,
        "torch": torch,
        "rng": rng,
        "engine": make_engine("native", model, lanes=8, steps=5),
        "optimizer": SharedRMSprop(model.parameters()),
        "observations": rng.standard_normal((5, 8, 3), np.float32),
        "first_state": np.zeros((8, 0), np.float32),
        "carried": np.ones((5, 8), np.float32),
        "my_loss": lambda outputs, lanes: outputs.square().sum(),
        "max_norm": 1,
    }
    assert model.module.weight.square().sum() < before


def export_page(module, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    run_here("run", env="CartPole-v1", steps=640)
    assert export.main(["run"]) == 0
    observation = np.float32([0, 1, 0, 1])
    yield {"onnxruntime": onnxruntime, "observation": observation}
    assert module.actions.tolist() == [a3c.load("run").act(observation, greedy=True)]


def parity_page(module, monkeypatch):
    model, actor, x = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1), torch.ones(4, 2)
    yield dict.fromkeys(("kernel", "x", "loss", "grad", "new_kernel"), np.ones(2)) | {
        "np": np,
        "model": model,
        "optimizer": torch.optim.SGD(model.parameters(), 0.1),
        "criterion": torch.nn.MSELoss(),
        "batches": [(x, x[:, :1])] * 3,
        "actor": actor,
        "entropy_term": actor(x).sum(),
        "lyapunov_term": actor(x).square().sum(),
    }
    assert not any(parity.compare(trace, trace).diverged for trace in ("theirs.npz", "ours.npz"))


def shared_optim_page(module, monkeypatch):
    local, shared = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    before = shared.bias.item()
    yield {"local": local, "shared": shared, "loss": local.bias.sum()}
    assert shared.bias.item() == pytest.approx(before - 7e-4 / 0.11**0.5, abs=1e-6)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_every_python_block_runs(page, tmp_path, monkeypatch):
    module = ModuleType(page.removesuffix(".md").replace("-", "_") + "_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    setting = globals()[module.__name__](module, monkeypatch) if module.__name__ in globals() else iter([{}])
    vars(module).update(next(setting))
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), vars(module))
    next(setting, None)


PLACEHOLDERS = {"N": "2", "S": "0", "T": "9", "TARGET": "9", "SIZES": "0,1", "TABLE": "pong", "GAME": "Pong"}
PLACEHOLDERS |= {"TASK": "Pendulum-v1", "NAME": "default", "A": "default", "B": "default", "FILE": "file.png"}
# Where each command's work begins. All before it has read the command line, and combined the settings.
FIRST_WORK = (
    "a3c.entry.train a3c.evaluate._evaluate a3c.play._play a3c.export._export a3c.plot._plot a3c.bench._measure "
    "a3c.sweep._places a3c.cluster.connection.connect a3c.parity.command._compare"
)


class Parsed(Exception):
    pass


def commands(page):
    """Those in blocks, and those in the text that go beyond a command's name."""
    lines = "".join(blocks(page, "sh", "console")).replace("\\\n", " ").splitlines()
    for line in (*lines, *spans(page)):
        if found := re.match(r"(?:\$ )?(?:python -m a3c\.|a3c )([a-z]+ .*)|python ((?:benchmarks|examples)/.*)", line):
            words = shlex.split(found[1] or found[2], comments=True)
            yield [re.sub(r"^([A-Z]+)…?$", lambda word: PLACEHOLDERS.get(word[1], word[1]), word) for word in words]


@pytest.fixture
def parses(tmp_path, monkeypatch):
    """Return a function that says whether a command gets as far as its work. Nothing is started."""

    def stop(*arguments, **options):
        raise Parsed

    def stop_after(parse):
        return lambda *arguments: stop(parse(*arguments))

    def parses(words):
        with monkeypatch.context() as patch:
            is_script = words[0].endswith(".py")
            patch.setattr(sys, "argv", words if is_script else ["a3c", *words])
            try:
                if not is_script:
                    main()
                elif "argparse" in (ROOT / words[0]).read_text():
                    patch.syspath_prepend((ROOT / words[0]).parent)
                    patch.setattr(argparse.ArgumentParser, "parse_known_args", stop_after(parse_known_args))
                    runpy.run_path(ROOT / words[0], run_name="__main__")
                else:  # it has no parser of its own
                    return True
            except (Parsed, SystemExit) as ending:
                return isinstance(ending, Parsed)
        return False

    parse_known_args = argparse.ArgumentParser.parse_known_args
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr("a3c.entry.start_forkserver", lambda workers: None)
    for function in FIRST_WORK.split():
        monkeypatch.setattr(function, stop)
    return parses


@pytest.mark.parametrize("page", [page for page in PAGES if list(commands(page))])
def test_every_command_parses(page, parses):
    assert [shlex.join(words) for words in commands(page) if not parses(words)] == []


@pytest.mark.parametrize(
    "line", ["train --gama 1", "train --tau 0.1", "sweep --grid lr=x", "evaluate", "benchmarks/results.py nothing"]
)
def test_a_wrong_command_would_not(line, parses):
    assert not parses(line.split())


def test_every_flag_that_the_text_names_exists():
    settings = {flag(name) for trainer in TRAINERS.values() for name in trainer.Options.declared}
    sources = (file for folder in ("a3c", "benchmarks", "examples") for file in (ROOT / folder).rglob("*.py"))
    added = {name for file in sources for name in re.findall(r'"(--[a-z][\w-]*)"', file.read_text())}
    added |= {"--impulse", "--action-noise", "--observation-noise"}  # which are made from a table
    known = settings | added | {f"--no-{name[2:]}" for name in settings | added} | {"--least"}  # the manual's own
    for page in PAGES.keys() - {"from-pytorch-a3c.md"}:  # which lists another program's
        text = " ".join(span for span in spans(page) if span.startswith("--"))
        assert set(re.findall(r"--[a-z][a-z0-9-]*\b(?!-)", text)) - known == set(), page


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", PAGES[page].read_text())):
        path, _, anchor = target.partition("#")
        file = PAGES[page].parent / (path or page)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], target
