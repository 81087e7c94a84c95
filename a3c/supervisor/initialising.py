"""`--init-from`: start a new run from a saved agent's weights and normalisers, as far as they fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from a3c.config import Settings, TaskSettings
from a3c.config.settings import BUILT_IN_MODELS
from a3c.errors import BadInput
from a3c.models.model import Model
from a3c.models.network import Network
from a3c.models.normalisers import Normalisers
from a3c.store.agents import read_agent
from a3c.store.checkpoint import Checkpoint
from a3c.trainers import SharedState
from a3c.trainers.registry import TRAINERS
from a3c.wording import flag
from envs import TaskSpec

_SHAPE_THE_LAYERS = {"layer_norm": "features", "head_scale": "outputs"}
_SHAPE_THE_INPUT = ("pixel_scale", "subtract_background", "normalize_observations")
_SAMPLES_ON_ANOTHER_TASK = 1000  # what the old statistics then count for, so that the new task's soon prevail


class Taken(NamedTuple):
    notices: list[str]
    warnings: list[str]
    others: dict[str, dict[str, Tensor]]  # the agent's further networks, if their inputs and outputs mean the same


def with_agents_network(config: Settings, spec: TaskSpec) -> Settings:
    """Put the agent's built-in layers in place of the recipe's, if the observations have the same shape."""
    if not config.init_from:
        return config
    saved = read_agent(config.init_from).checkpoint
    model = saved.settings["model"]
    if model not in BUILT_IN_MODELS or saved.task.shape != spec.shape:
        return config
    if "model" in config.named and config.model != model:
        return config
    theirs = {name: saved.settings[name] for name in _SHAPE_THE_LAYERS if name not in config.named}
    return replace(config, model=model, grids=model == "small", **theirs)


def initialise_from(config: Settings, spec: TaskSpec, model: Model, normalisers: Normalisers) -> Taken:
    assert config.init_from
    file, saved, warnings = read_agent(config.init_from)
    their_task = TaskSettings(**TaskSettings.read(saved.settings)[0])
    same_task = saved.task == spec and _task_of(their_task) == _task_of(config)

    ours = model.saved().state_dict()
    weights = _fitting(ours, saved.model)
    if isinstance(model, Network):
        for name in _of_another_meaning(config, spec, saved, same_task):
            weights.pop(name, None)
    parameters = dict(model.saved().named_parameters())
    matrices = {name for name in parameters if parameters[name].ndim > 1}  # a head's bias fits almost any network
    if not weights.keys() & (matrices or parameters.keys()):
        there, here = map(_network_of, (saved.settings, config.stored()))
        raise BadInput(
            f"no weight of {file} fits this run's network: that is {there} for {saved.task}, "
            f"and this is {here} for {spec}"
        )
    model.saved().load_state_dict(weights, strict=False)
    if same_task and saved.background is not None and model.background is not None:
        model.background.copy_(saved.background)

    statistics = {}
    for name, moments in normalisers.named_children():
        theirs = {key.removeprefix(f"{name}."): t for key, t in saved.normalisers.items() if key.startswith(f"{name}.")}
        if len(_fitting(moments.state_dict(), theirs)) == len(moments.state_dict()):
            moments.load_state_dict(theirs)
            if not same_task:
                moments.get_buffer("samples").clamp_(max=_SAMPLES_ON_ANOTHER_TASK)
            statistics[name] = f"the {name} normaliser"

    anew = [name for name in ours if name not in weights]
    anew += [f"the {name} normaliser" for name, _ in normalisers.named_children() if name not in statistics]
    notices = [f"taken from {file}: {_listed([*weights, *statistics.values()])}", f"made anew: {_listed(anew)}"]
    if unused := [name for name in saved.model if name not in ours]:
        notices.append(f"left behind, since this network has no place for them: {_listed(unused)}")
    before, now = saved.settings, config.values()
    for name in _SHAPE_THE_INPUT:
        applies = saved.task.dtype == spec.dtype and (name == "normalize_observations") != (spec.dtype == "uint8")
        if applies and before[name] != now[name]:
            warnings.append(f"{file} was trained with {flag(name)} {before[name]}, so its inputs differed")
    for name, what in _SHAPE_THE_LAYERS.items():
        if isinstance(model, Network) and before[name] != now[name]:
            warnings.append(f"{file} was trained with {flag(name)} {before[name]}, so its {what} differed")
    if saved.task == spec and (mismatch := spec.mismatch(saved.task)):
        warnings.append(f"{file} will misread its inputs at first: {mismatch}")
    same_use = saved.task == spec and saved.settings["algorithm"] == config.algorithm
    return Taken(notices, warnings, saved.networks if same_use else {})


def take_other_networks(shared: SharedState, saved: Mapping[str, dict[str, Tensor]]) -> list[str]:
    """A policy that starts beside untrained critics is soon unlearnt, so those come along. Return notices."""
    taken = []
    for name in sorted(saved.keys() & shared.networks.keys()):
        network = shared.networks[name].saved()
        if _fitting(network.state_dict(), saved[name]).keys() == network.state_dict().keys() == saved[name].keys():
            network.load_state_dict(saved[name])
            taken.append(name)
    return [f"also taken, whole: {_listed(taken)}"] if taken else []


def _fitting(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: theirs[name] for name in ours if name in theirs and theirs[name].shape == ours[name].shape}


def _of_another_meaning(config: Settings, spec: TaskSpec, saved: Checkpoint, same_task: bool) -> list[str]:
    """Return the built-in network's tensors that may have the right shape by chance."""
    same_actions = (saved.task.choices, saved.task.controls) == (spec.choices, spec.controls)
    theirs = saved.settings["algorithm"]
    if theirs in TRAINERS:
        same_heads = TRAINERS[theirs].heads.keys() == config.trainer.heads.keys()
    else:  # a checkpoint may not import the user's trainer
        was_q = saved.target is not None or saved.settings.get("target_every", 1) is None
        same_heads = was_q == ("Q" in config.trainer.heads)
    names = [] if same_actions and same_heads else ["head.weight", "head.bias"]
    return names if same_task else [*names, "background"]


def _network_of(settings: Mapping[str, Any]) -> str:
    widths = ",".join(map(str, settings["hidden"] or ()))
    return f"{settings['model']} with --hidden {widths}" if widths else settings["model"]


def _task_of(config: TaskSettings) -> object:
    return config.named_game.game if config.named_game else (config.env, config.env_kwargs)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "nothing"
