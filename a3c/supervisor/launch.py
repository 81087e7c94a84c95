"""Everything that is decided, and may be refused, before a worker starts or a folder is made."""

import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from a3c.config import ENV_FN, MODEL_FN, Settings
from a3c.engines.choice import choose_engine
from a3c.errors import BadInput
from a3c.evaluation.matches import Contestant
from a3c.evaluation.opponent import load_opponent
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.processes.child import Cluster
from a3c.resolving import Config, check_record, task_settings_of
from a3c.store.checkpoint import Checkpoint, Progress, code_settings
from a3c.store.folder import RunFolder, refuse_existing_run
from a3c.store.replays import replay_files
from a3c.supervisor.first_try import try_task
from a3c.supervisor.initialising import initialise_from, take_other_networks, with_agents_network
from a3c.supervisor.machine import inspect_machine
from a3c.supervisor.notices import notices_for
from a3c.supervisor.plan import Plan, make_plan
from a3c.supervisor.resuming import Resumed, refuse_changes, resume_notices, run_to_resume
from a3c.supervisor.sizes import footprint, least_footprint, refuse_huge_task
from a3c.tasks.making import emulator_for
from a3c.tasks.sample import Sample
from a3c.trainers import SharedState
from a3c.trainers.audit import audit_own_code
from a3c.trainers.extra_loss import extra_metrics
from a3c.trainers.metrics import Metric
from a3c.trainers.parts import make_normalisers, sample_inputs
from a3c.trainers.trainer import CentralLearnerOptions
from a3c.wording import flag
from a3c.workers.devices import choose_device
from envs.atari.emulators import Choice


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A run that is ready to start or to go on."""

    config: Settings
    plan: Plan
    folder: RunFolder
    shared: SharedState
    normalisers: Normalisers
    engine: str
    engine_line: str
    emulator: Choice | None  # for an Atari game
    sample: Sample
    metrics: dict[str, Metric]
    progress: Progress
    resumed: Resumed | None
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    cluster: Cluster | None
    opponent: Contestant | None  # whom the evaluator plays
    replay_bytes: int  # of all the workers' replays, once they are full

    @property
    def goes_by_cost(self) -> bool:
        """Whether the run minimises a cost that the task reports, so that its rewards say nothing of its success."""
        return self.config.trainer.minimises_cost and any("cost" in info for info in self.sample.infos)

    def capture(self) -> Checkpoint:
        checkpoint = Checkpoint.capture(self.config, self.sample.spec, self.shared, self.normalisers, self.progress)
        return replace(checkpoint, registration=self.sample.registration)

    def resume_command(self) -> str:
        code, folder = code_settings(self.config.values()), str(self.folder.path)
        if self.config.code:
            return f"call a3c.run as before, with resume={folder!r} in its Config"
        code |= {"ray": address} if (address := self.config.values().get("ray")) else {}
        return module_command("a3c.train", "--resume", folder, *_flags(code))

    def evaluate_command(self) -> str:
        code, folder = code_settings(self.config.values()), str(self.folder.path)
        if self.config.code:
            return f"a3c.load({folder!r}, ...).evaluate(30)"
        for_playing = {name: value for name, value in code.items() if name not in ("train_wrappers", "extra_loss")}
        return module_command("a3c.evaluate", folder, *_flags(for_playing))


def _flags(settings: Mapping[str, str]) -> list[str]:
    return [word for name, value in settings.items() for word in (flag(name), value)]


def module_command(module: str, *words: str) -> str:
    """Return a line that the user can paste to run a module with this Python."""
    return shlex.join([command_for(Path(sys.executable).name), "-m", module, *words])


def command_for(program: str) -> str:
    """Name a program of this Python's environment so that the user's shell finds it, activated or not."""
    beside = Path(sys.executable).with_name(program)
    return str(beside) if beside.exists() and shutil.which(program) != str(beside) else program


def prepare(asked: Config, join_cluster: Callable[[str], Cluster] | None = None) -> Launch:
    """Resolve what the user asked for, given the task, the trainer and the machine."""
    resumed = run_to_resume(asked.named)
    saved = resumed.checkpoint if resumed else None
    config, sample = _try_again(asked, saved) if saved else _try_first(asked)
    first_step = saved.progress.steps if saved else 0
    if not (saved and saved.progress.has_learnt):
        config.trainer.check_budget(config)
    emulator = emulator_for(config, sample.spec, config.emulator)
    emulator_for(config, sample.spec, config.eval_emulator)  # only to refuse it early
    opponent = load_opponent(config, sample)
    normalisers = make_normalisers(config, sample)
    machine = inspect_machine()
    address = config.values().get("ray")
    cluster = join_cluster(address) if address and join_cluster else None
    fit = partial(
        make_plan,
        config,
        machine,
        cluster_cpus=cluster.cpus if cluster else None,
        one_lane=sample.alone,
        task=sample.spec,
    )
    fit(least_footprint(config, sample.spec))  # only to refuse a huge network before it is made
    model = config.trainer.make_model(config, sample, normalisers)
    config.trainer.check_model(config, model)
    plan = fit(footprint(config, model, sample))
    engine, engine_line = choose_engine(config.engine, model, sample_inputs(sample, normalisers).numpy())
    chosen: dict[str, Any] = {"engine": engine, "emulator": emulator.name if emulator else config.emulator}
    config = replace(config, **plan.resolved(), **chosen)

    warnings = [*sample.spec.caveats, *(resumed.warnings if resumed else ())]
    warnings += _check_tracing(config, plan, first_step)
    notices = list(plan.notices)
    if sample.alone:
        notices.append(f"each worker plays one instance of this task, since a second one fails: {sample.why_alone}")
    taken = initialise_from(config, sample.spec, model, normalisers) if config.init_from and not saved else None
    if taken:
        notices += taken.notices
        warnings += taken.warnings
    findings = audit_own_code(config, model, sample, normalisers)
    warnings += findings.warnings
    shared = _share(config, sample, model, normalisers, plan, saved)
    notices += take_other_networks(shared, taken.others) if taken else []
    remarks = config.trainer.check_start(config, sample, normalisers, shared)
    notices += [*remarks.notices, *notices_for(config, sample, engine, shared)]
    warnings += remarks.warnings
    if saved:
        notices += resume_notices(saved, config)

    replay_bytes = config.trainer.memory(config, sample.spec, model).replay
    if resumed and replay_bytes and (resumed.goes_back or not replay_files(resumed.folder.files)):
        notices.append("no replay was saved with this checkpoint, so learning pauses until it has filled again")

    task_name = sample.name if config.env == ENV_FN else config.env
    folder = resumed.folder if resumed else RunFolder.create(config.run_dir, task_name)
    if not folder.locked:
        notices.append(f"{folder.path} is on a file system without locks: never start a second run in it")
    return Launch(
        config=config,
        plan=plan,
        folder=folder,
        shared=shared,
        normalisers=normalisers,
        engine=engine,
        engine_line=engine_line,
        emulator=emulator,
        sample=sample,
        metrics=config.trainer.all_metrics() | extra_metrics(findings.extra_terms),
        progress=saved.progress if saved else Progress(),
        resumed=resumed,
        notices=tuple(notices),
        warnings=tuple(warnings),
        cluster=cluster,
        opponent=opponent,
        replay_bytes=replay_bytes,
    )


def _try_first(asked: Config) -> tuple[Settings, Sample]:
    """The task's spaces pick the recipe. In the rare case that its defaults change the task, that is tried again."""
    guess = asked.first_guess()
    if guess.run_dir:
        refuse_existing_run(Path(guess.run_dir))
    _refuse_what_cannot_start(guess)
    check_size = partial(refuse_huge_task, asked.record_for, inspect_machine())
    sample = try_task(guess, check_size)
    config = with_agents_network(asked.record_for(sample.spec), sample.spec)
    if task_settings_of(config) != task_settings_of(guess):
        sample = try_task(config, check_size)
    check_record(config, sample.spec)
    return config, sample


def _try_again(asked: Config, saved: Checkpoint) -> tuple[Settings, Sample]:
    config = asked.restore(saved)
    refuse_changes(saved.settings, config)
    _refuse_what_cannot_start(config)
    sample = try_task(config, None)
    if change := saved.registration_change(sample.registration):
        raise BadInput(f"{change}: go on with a3c.run, from a program that registers it as it was")
    saved.check_task(sample.spec)
    return config, replace(sample, spec=replace(sample.spec, versus=saved.task.versus))


def _refuse_what_cannot_start(config: Settings) -> None:
    for marker in {config.env, config.model} & {ENV_FN, MODEL_FN}:
        function = marker.strip("<>")
        if function not in config.code:
            raise BadInput(f"these settings are from a run with {function}: pass that to a3c.run again")
    if config.eval_device.startswith("cuda"):
        choose_device(config.eval_device)  # only to refuse it early: the evaluator chooses for itself
    if isinstance(config, CentralLearnerOptions) and config.learner_device.startswith("cuda"):
        choose_device(config.learner_device, "learn")


def _share(
    config: Settings, sample: Sample, model: Model, normalisers: Normalisers, plan: Plan, saved: Checkpoint | None
) -> SharedState:
    """Move all that is learnt to shared memory, with the checkpoint's values if the run goes on."""
    if saved:  # first, since a trainer may make copies of the model
        saved.restore(model, normalisers)
    lanes = [count * sample.spec.seats for count in plan.lanes]
    try:
        normalisers.share_memory()
        shared = config.trainer.share(config, sample.spec, model.share_memory(), lanes)
    except RuntimeError as error:
        raise BadInput(f"cannot put the model in /dev/shm: make room there, and check `ulimit -f` ({error})") from None
    if saved:
        saved.restore_training(shared)
    return shared


def _check_tracing(config: Settings, plan: Plan, first_step: int) -> list[str]:
    """Refuse a trace that could mean nothing. Return warnings."""
    if not config.trace_updates:
        return []
    if first_step:
        return ["--trace-updates is for a run's first updates, so this launch writes no trace"]
    if config.trainer.central_learner:
        raise BadInput(
            f"--trace-updates cannot follow {config.algorithm}'s learner, whose batches depend on timing: "
            "trace --algorithm a3c, which has the same loss on-policy"
        )
    if len(plan.lanes) > 1:
        raise BadInput(
            f"--trace-updates needs updates that come in one order, and {len(plan.lanes)} workers would race: "
            "add --workers 0"
        )
    if not plan.in_process and (config.normalize_observations or config.normalize_rewards):
        return ["the normalisers change at moments that vary, so the trace will too; --workers 0 makes it repeatable"]
    return []
