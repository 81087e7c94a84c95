"""Everything that is decided, and may be refused, before a worker starts or a folder is made."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import SETTINGS, Config, flag
from a3c.engines import choose_engine
from a3c.engines.native.engine import is_fused
from a3c.errors import BadInput
from a3c.models import Network
from a3c.runtime.checkpoint import Checkpoint, Progress
from a3c.runtime.devices import choose_device
from a3c.runtime.folder import RunFolder, refuse_existing_run, run_files
from a3c.runtime.machine import inspect_machine
from a3c.runtime.parts import initialise, learning_rate, make_network, make_optimizer, sample_task
from a3c.runtime.plan import Footprint, Plan, make_plan
from envs import atari_protocol, frames
from shared_optim import SharedOptimizer


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A run that is ready to start or to go on."""

    config: Config
    plan: Plan
    folder: RunFolder
    model: Network
    optimizer: SharedOptimizer
    engine: str
    engine_line: str
    sample: np.ndarray  # observations from random play
    action_count: int
    progress: Progress
    best_mean: float | None
    notices: tuple[str, ...]

    def capture(self) -> Checkpoint:
        return Checkpoint.capture(self.config, self.model, self.action_count, self.optimizer, self.progress)

    def resume_command(self) -> str:
        module = ["--env", self.config.env] if self.config.imports_module else []
        return shlex.join(
            [command_for(Path(sys.executable).name), "-m", "a3c.train", "--resume", str(self.folder.path), *module]
        )


def command_for(program: str) -> str:
    """Name a program of this Python's environment so that the user's shell finds it, activated or not."""
    beside = Path(sys.executable).with_name(program)
    return str(beside) if beside.exists() and shutil.which(program) != str(beside) else program


def prepare(given: Mapping[str, Any]) -> Launch:
    """Make a launch from the settings that the user named, parsed but not yet combined."""
    folder = saved = None
    if path := _folder_to_resume(given):
        folder = RunFolder(path)
        saved = Checkpoint.read(folder.latest)
        _refuse_changes(saved.settings, given)
    config = saved.config(given) if saved else Config(**given)
    if not folder and config.run_dir:
        refuse_existing_run(Path(config.run_dir))
    if config.eval_device.startswith("cuda"):
        choose_device(config.eval_device)  # only to refuse it early: the evaluator chooses for itself

    sample, action_count = sample_task(config)
    model = make_network(config, sample.shape[1:], action_count)
    engine, engine_line = choose_engine(config.engine, model)
    plan = make_plan(config, inspect_machine(), _footprint(config, model, sample))
    try:
        optimizer = make_optimizer(config, model.share_memory())
    except RuntimeError as error:
        raise BadInput(f"cannot put the model in /dev/shm: make room there, and check `ulimit -f` ({error})") from None

    notices = [*plan.notices, *_costs(config, engine, optimizer)]
    if saved:
        saved.check_task(sample.shape[1:], action_count)
        saved.restore(model, optimizer)
        notices += _resume_notices(Config(**saved.settings), config, saved.progress.steps)
    else:
        initialise(model, config, sample)
    best_mean = folder.best_mean() if folder else None
    folder = folder or RunFolder.create(config.run_dir, config.env)
    if not folder.locked:
        notices.append(f"{folder.path} is on a file system without locks: never start a second run in it")
    return Launch(
        config=config,
        plan=plan,
        folder=folder,
        model=model,
        optimizer=optimizer,
        engine=engine,
        engine_line=engine_line,
        sample=sample,
        action_count=action_count,
        progress=saved.progress if saved else Progress(),
        best_mean=best_mean,
        notices=tuple(notices),
    )


def _folder_to_resume(given: Mapping[str, Any]) -> Path | None:
    if given.get("resume"):
        path = Path(given["resume"])
    elif given.get("resume_if_exists") and given.get("run_dir") and run_files(Path(given["run_dir"])):
        path = Path(given["run_dir"])
    else:
        return None
    if path.is_file():
        raise BadInput(f"--resume takes a run's folder, such as {path.parent}, and goes on from its latest.pt")
    if "latest.pt" not in (found := run_files(path)):
        hint = "; to go on from best.pt, copy it to that name" if "best.pt" in found else ""
        raise BadInput(f"there is no run to resume in {path}: it has no latest.pt{hint}")
    return path


def _refuse_changes(saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    def meaning(name: str, value: Any) -> Any:
        return (name == "env" and atari_protocol(value)) or value

    problems = [
        f"{flag(name)} cannot change in a resumed run: it was {saved[name]}, and is now {value}"
        for name, value in given.items()
        if SETTINGS[name].metadata["fixed"] and meaning(name, value) != meaning(name, saved[name])
    ]
    if problems:
        raise BadInput(*problems)


def _resume_notices(before: Config, now: Config, steps: int) -> list[str]:
    notices = [f"resuming at step {steps:,}"]
    if now.steps != before.steps:
        notices.append(
            f"the budget goes from {before.steps:,} to {now.steps:,} steps, and with it the learning rate "
            f"from {learning_rate(before, steps):.3g} to {learning_rate(now, steps):.3g}"
        )
    if steps >= now.steps:
        notices.append(f"the budget of {now.steps:,} steps is spent: raise --steps to train on")
    return notices


def _costs(config: Config, engine: str, optimizer: SharedOptimizer) -> list[str]:
    costs = []
    if engine == "native" and not is_fused(optimizer):
        costs.append("the kernels lack this optimiser's rule, so torch applies the updates, at several times the cost")
    if config.protocol and not frames.native:
        costs.append("the C preprocessing was not built, and NumPy's costs about as much as the emulator")
    return costs


def _footprint(config: Config, model: Network, sample: np.ndarray) -> Footprint:
    weights = sum(parameter.nbytes for parameter in model.parameters())
    copies = 2 if config.optimizer == "adam" else 1 + config.rmsprop_centered + bool(config.rmsprop_momentum)
    step = sample[0].nbytes + 2 * model.activation_bytes()
    task = 4 * 2**20 if config.protocol else 0
    gradient = weights if config.engine == "torch" else 0
    return Footprint(weights=weights, statistics=copies * weights, lane=task + gradient + (config.t_max + 1) * step)
