"""The one checkpoint format: plain data that `torch.load(..., weights_only=True)` opens."""

import contextlib
import copy
import io
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from a3c.config import ENV_FN, Settings
from a3c.config.settings import BUILT_IN_MODELS
from a3c.errors import BadInput, RunFailed
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.store import upgrade
from a3c.store.files import replace_file
from a3c.trainers import SharedState, Trainer
from a3c.trainers.registry import TRAINERS
from a3c.wording import flag
from envs import TaskSpec
from envs.atari.names import atari_protocol
from shared_optim.base import SharedOptimizer

FORMAT = "hogwild-a3c"
VERSION = 3  # upgrade.py opens the earlier ones
WINDOW = 100
_SHIPPED_TASKS = (  # whose code is not the user's
    *(f"envs.control:{task}-v0" for task in ("Oscillator", "CartPoleCost")),
    *(f"envs.operations:{task}-v0" for task in ("Inventory", "Scheduling", "Trading")),
)


@dataclass
class Progress:
    """The counters that go on after a resume."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    episodes: int = 0
    recent_scores: list[float] = field(default_factory=list)
    evaluations: int = 0
    episodes_unlogged: int = 0  # how many more episodes there are than rows in episodes.jsonl
    has_learnt: bool = False  # whether any launch has made an update
    share: float = 0.0  # of its budget of steps or time that is spent, as its schedules see it
    largest_share: float = 0.0  # which is more if the budget has been raised

    @property
    def score(self) -> float | None:
        """The mean of the last 100 episodes."""
        return sum(self.recent_scores) / len(self.recent_scores) if self.recent_scores else None

    def add_episode(self, score: float | None) -> None:
        self.episodes += 1
        if score is not None:
            self.recent_scores.append(score)
            del self.recent_scores[:-WINDOW]


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    settings: dict[str, Any]
    named: list[str]  # the settings that the user gave
    protocol: dict[str, Any] | None
    task: TaskSpec
    model: dict[str, Tensor]
    normalisers: dict[str, Tensor]
    optimizer: dict[str, Any] | None
    progress: Progress
    target: dict[str, Tensor] | None = None  # the Q methods' target network
    networks: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # any others that the trainer shares
    optimizers: dict[str, dict[str, Any]] = field(default_factory=dict)  # any but the model's
    background: Tensor | None = None  # in front of a user's model; a built-in network's is among its weights
    evaluation: dict[str, Any] | None = None  # in best.pt, the row of evals.jsonl that these weights earned
    registration: str | None = None  # what the task's id was registered as; None if that was not recorded

    @classmethod
    def capture(
        cls, config: Settings, task: TaskSpec, shared: SharedState, normalisers: Normalisers, progress: Progress
    ) -> "Checkpoint":
        """Copy a run's present state, while its workers go on."""
        networks = {name: _copied(network.saved().state_dict()) for name, network in shared.networks.items()}
        optimizers = {name: _statistics(optimizer) for name, optimizer in shared.optimizers.items()}
        background = shared.model.background if config.has_own_model else None
        checkpoint = cls(
            settings=config.stored(),
            named=sorted(config.named - {"run_dir", "resume", "ray"}),
            protocol=asdict(config.protocol) if config.protocol else None,
            task=task,
            model=networks.pop("model"),
            target=networks.pop("target", None),
            networks=networks,
            background=None if background is None else background.clone(),
            optimizer=optimizers.pop("model", None),
            optimizers=optimizers,
            normalisers=_copied(normalisers.state_dict()),
            progress=copy.deepcopy(progress),
        )
        if not checkpoint._is_finite():
            raise RunFailed("the weights have overflowed, so they were not saved: start again with a lower --lr")
        return checkpoint

    def write(self, file: Path) -> None:
        content = {"format": FORMAT, "version": VERSION, "steps": self.progress.steps} | vars(self)
        content |= {"progress": asdict(self.progress), "task": asdict(self.task)}
        buffer = io.BytesIO()
        torch.save(content, buffer)
        replace_file(file, buffer.getvalue())

    @classmethod
    def read(cls, file: Path) -> "Checkpoint":
        content = _load(file)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise BadInput(f"{file} is a torch file, but not a hogwild-a3c checkpoint")
        if content.get("version") not in range(1, VERSION + 1):
            raise BadInput(
                f"{file} has format version {content.get('version')}, and this release reads up to {VERSION}: "
                "it is from a newer hogwild-a3c, so upgrade"
            )
        try:
            content = upgrade.checkpoint(content)
            values = {item.name: content[item.name] for item in fields(cls) if item.name in content}
            values |= {"progress": Progress(**values["progress"]), "task": TaskSpec(**values["task"])}
            values["settings"] = _checked(values["settings"])
            checkpoint = cls(**values)
            finite = checkpoint._is_finite()
        except BadInput as error:
            raise BadInput(f"{file} has settings that this release cannot use, so it may be newer: {error}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{file} is incomplete ({type(error).__name__}: {error})") from None
        if not finite:
            raise BadInput(f"{file} holds values that are NaN or infinite")
        return checkpoint

    def require_code(self, named: Collection[str]) -> None:
        """Refuse to go on unless the user has named again each setting whose use would run their code."""
        if missing := {name: value for name, value in code_settings(self.settings).items() if name not in named}:
            ways = [
                f"{value[1:-1]}=... in Python" if "<" in value else f"{flag(name)} {value}"
                for name, value in missing.items()
            ]
            raise BadInput(
                f"this checkpoint was made with your own code, and a checkpoint may not run code: "
                f"if you trust it, pass {' and '.join(ways)} again"
            )

    def restore(self, model: Model, normalisers: Normalisers) -> None:
        """Load what an agent needs to play."""
        with _fitting():
            model.saved().load_state_dict(self.model)
            normalisers.load_state_dict(self.normalisers)
            if self.background is not None and model.background is not None:
                model.background.copy_(self.background)

    def restore_training(self, shared: SharedState) -> None:
        """Load the other networks, and the optimisers. A target network that was not saved stays as it was made."""
        networks = self.networks | ({"target": self.target} if self.target else {})
        optimizers = self.optimizers | {"model": self.optimizer}
        with _fitting():
            for name, network in shared.networks.items():
                if name in networks:
                    network.saved().load_state_dict(networks[name])
                elif name not in ("model", "target"):
                    raise ValueError(f"it has no network {name!r}")
            for name, optimizer in shared.optimizers.items():
                statistics = optimizers.get(name)
                if statistics is None:
                    raise ValueError("it has no optimiser statistics")
                optimizer.load_state_dict(statistics)

    def check_task(self, task: TaskSpec) -> None:
        if task != self.task:
            raise BadInput(f"the checkpoint is for {self.task} ({self.task.pipeline}), but this task has {task}")
        if mismatch := task.mismatch(self.task):
            raise BadInput(f"the checkpoint is for another task: {mismatch}")
        if self.task.masked and not task.masked:
            raise BadInput("the checkpoint was trained with an action mask, but this task offers none")

    def registration_change(self, registration: str) -> str:
        """Say how the task's id has another meaning here than it had in training; nothing if it has the same."""
        if self.registration in (None, registration):
            return ""
        return (
            f"{self.settings['env']} was registered as {self.registration or 'an Atari game'} in training, "
            f"and here it is {registration or 'an Atari game'}"
        )

    def _is_finite(self) -> bool:
        statistics = list(self.normalisers.values())
        for optimizer in filter(None, (self.optimizer, *self.optimizers.values())):
            statistics += [tensor for state in optimizer["state"].values() for tensor in state.values()]
        weights = [tensor for network in (self.model, *self.networks.values()) for tensor in network.values()]
        if not all(tensor.isfinite().all() for tensor in statistics):
            return False
        # The user's model may well hold a mask of -inf.
        return all((tensor.isfinite() | (tensor == -torch.inf)).all() for tensor in weights)


def options_of(settings: Mapping[str, Any]) -> type[Settings]:
    """Return what declares a stored run's settings, as far as that can be had without the user's code."""
    return TRAINERS.get(settings["algorithm"], Trainer).Options


def code_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings whose use runs the user's code, each with its value as it is typed."""
    env = settings["env"]
    is_theirs = {
        "env": env == ENV_FN or (":" in env and env not in _SHIPPED_TASKS and not atari_protocol(env)),
        "algorithm": settings["algorithm"] not in TRAINERS,
        "model": settings["model"] not in BUILT_IN_MODELS,
    }
    typed = {name: ",".join(settings[name]) for name in ("wrappers", "train_wrappers")}
    typed |= {"extra_loss": settings["extra_loss"]} | {name: settings[name] for name in is_theirs if is_theirs[name]}
    return {name: value for name, value in typed.items() if value}


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    options = options_of(settings)
    parsed, problems = options.read(settings)
    if settings["algorithm"] in TRAINERS:
        problems += [f"there is no setting {flag(name)}" for name in settings if name not in options.declared]
    if problems:
        raise BadInput(*problems)
    return {**settings, **parsed}


@contextlib.contextmanager
def _fitting() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, KeyError) as error:
        raise BadInput(f"the checkpoint does not fit the model: {' '.join(str(error).split())}") from None


def _statistics(optimizer: SharedOptimizer) -> dict[str, Any]:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    return optimizer.state_dict() | {"state": {i: _copied(optimizer.state[p]) for i, p in enumerate(parameters)}}


def _copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Private copies in torch's standard layout. Saving a view would save the whole shared buffer."""
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}


def _load(file: Path) -> object:
    try:
        # One handle for both readers, since a live run may replace the file between them.
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            if zipfile.ZipFile(stream).testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile
            stream.seek(0)
            return torch.load(stream, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile:
        raise BadInput(f"{file} is truncated, damaged or not a checkpoint at all") from None
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except Exception:  # torch has many ways to refuse a file
        raise BadInput(
            f"{file} is not a hogwild-a3c checkpoint: it is not just plain data, so it was not loaded"
        ) from None
