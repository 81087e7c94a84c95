"""Everything that is decided, and may be refused, before a worker starts or a folder is made."""

import re
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from a3c.config import ENV_FN, MODEL_FN, Config, flag
from a3c.engines import choose_engine
from a3c.engines.native.engine import is_fused
from a3c.errors import BadInput
from a3c.models import Model, Normalisers
from a3c.processes.child import Cluster
from a3c.rollouts.channel import Channel
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.store.checkpoint import Checkpoint, Progress
from a3c.store.folder import RunFolder, refuse_existing_run
from a3c.supervisor.fitting import fit_to_task
from a3c.supervisor.machine import inspect_machine
from a3c.supervisor.plan import Plan, make_plan
from a3c.supervisor.resuming import folder_to_resume, ignored_edits, refuse_changes, refuse_unused, resume_notices
from a3c.supervisor.sizes import footprint, record_for
from a3c.tasks.making import Sample, sample_task
from a3c.trainers.parts import make_model, make_normalisers, make_optimizer
from a3c.trainers.q_parts import SharedTarget
from a3c.trainers.tracing import audit_own_model, check_tracing
from a3c.workers.devices import choose_device
from envs.atari import frames
from shared_optim import SharedOptimizer


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A run that is ready to start or to go on."""

    config: Config
    plan: Plan
    folder: RunFolder
    model: Model
    normalisers: Normalisers
    optimizer: SharedOptimizer
    target: SharedTarget | None
    engine: str
    engine_line: str
    sample: Sample
    progress: Progress
    best_mean: float | None
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    channels: tuple[Channel, ...]  # IMPALA's, one for each worker
    cluster: Cluster | None

    def capture(self) -> Checkpoint:
        return Checkpoint.capture(
            self.config,
            self.sample.spec,
            self.model,
            self.normalisers,
            self.optimizer,
            self.progress,
            self.target.model if self.target else None,
        )

    def resume_command(self) -> str:
        code, folder = self.config.code_settings(), str(self.folder.path)
        if self.config.code:
            return f"call a3c.run as before, with resume={folder!r} in its Config"
        code |= {"ray": self.config.ray} if self.config.ray else {}
        flags = [word for name, value in code.items() for word in (flag(name), value)]
        return shlex.join([command_for(Path(sys.executable).name), "-m", "a3c.train", "--resume", folder, *flags])


def command_for(program: str) -> str:
    """Name a program of this Python's environment so that the user's shell finds it, activated or not."""
    beside = Path(sys.executable).with_name(program)
    return str(beside) if beside.exists() and shutil.which(program) != str(beside) else program


def prepare(given: Mapping[str, Any], join_cluster: Callable[[str], Cluster] | None = None) -> Launch:
    """Make a launch from the settings that the user named, parsed but not yet combined."""
    folder = saved = None
    if path := folder_to_resume(given):
        folder = RunFolder(path)
        saved = Checkpoint.read(folder.latest)
        refuse_changes(saved.settings, given)
    config = saved.config(given) if saved else Config(**given)
    if saved:
        refuse_unused(Config.restored(saved.settings), config)
    for marker in {config.env, config.model} & {ENV_FN, MODEL_FN}:
        if marker[1:-1] not in config.code:
            raise BadInput(f"these settings are from a run with {marker[1:-1]}: pass that to a3c.run again")
    if not folder and config.run_dir:
        refuse_existing_run(Path(config.run_dir))
    if config.eval_device.startswith("cuda"):
        choose_device(config.eval_device)  # only to refuse it early: the evaluator chooses for itself
    if config.learner_device.startswith("cuda"):
        choose_device(config.learner_device, "learn")

    seed_global_streams(stream(config.seed, Stream.SAMPLE, 0))
    sample = sample_task(config)
    if saved:
        saved.check_task(sample.spec)
    else:
        config = fit_to_task(config, sample.spec)
    normalisers = make_normalisers(config, sample)
    model = make_model(config, sample, normalisers)
    if config.algorithm == "double-dqn" and model.state_size:
        raise BadInput("double-dqn replays single steps, so it cannot train a network with a memory; n-step-q can")
    engine, engine_line = choose_engine(config.engine, model)
    cluster = join_cluster(config.ray) if config.ray and join_cluster else None
    plan = make_plan(config, inspect_machine(), footprint(config, model, sample), cluster.cpus if cluster else None)
    warnings = [*sample.spec.caveats, *(ignored_edits(folder.path, saved, given) if folder and saved else ())]
    warnings += check_tracing(config, plan, saved.progress.steps if saved else 0)
    warnings += audit_own_model(config, model, sample, normalisers)
    try:
        optimizer = make_optimizer(config, model.share_memory())
        normalisers.share_memory()
        steps = saved.progress.steps if saved else 0
        target = None if not config.is_q_method else SharedTarget(model, config.target_every, steps)
        channels = [
            Channel(record_for(config, model, sample.spec, n)) for n in plan.lanes if config.algorithm == "impala"
        ]
    except RuntimeError as error:
        raise BadInput(f"cannot put the model in /dev/shm: make room there, and check `ulimit -f` ({error})") from None

    notices = [*plan.notices, *_caveats(config, engine, optimizer)]
    if saved:
        saved.restore(model, normalisers, optimizer)
        if target:
            replace(saved, model=saved.target or saved.model).restore(target.model, normalisers)
        notices += resume_notices(Config.restored(saved.settings), config, saved.progress.steps)
    best_mean = folder.best_mean() if folder else None
    folder = folder or RunFolder.create(config.run_dir, config.env)
    if not folder.locked:
        notices.append(f"{folder.path} is on a file system without locks: never start a second run in it")
    return Launch(
        config=config,
        plan=plan,
        folder=folder,
        model=model,
        normalisers=normalisers,
        optimizer=optimizer,
        target=target,
        engine=engine,
        engine_line=engine_line,
        sample=sample,
        progress=saved.progress if saved else Progress(),
        best_mean=best_mean,
        notices=tuple(notices),
        warnings=tuple(warnings),
        channels=tuple(channels),
        cluster=cluster,
    )


def _caveats(config: Config, engine: str, optimizer: SharedOptimizer) -> list[str]:
    caveats = []
    if engine == "native" and not is_fused(optimizer) and config.algorithm != "impala":
        caveats.append(
            "the kernels lack this optimiser's rule, so torch applies the updates, at several times the cost"
        )
    if config.protocol and not frames.native:
        caveats.append("the C preprocessing was not built, and NumPy's costs about as much as the emulator")
    if config.protocol and re.fullmatch(r".*(?<!noframeskip)(?<!deterministic)-v[04]", config.env.lower()):
        caveats.append(f"in Gymnasium {config.env} skips 2 to 4 frames at random; here it always skips 4")
    return caveats
