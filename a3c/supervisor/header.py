"""A run's first lines: what it plays, what the network sees, and how it runs."""

import shlex

from a3c.config import Settings
from a3c.models.network import Network
from a3c.supervisor.launch import Launch, command_for


def header(launch: Launch) -> list[str]:
    config, path = launch.config, str(launch.folder.path)
    lines = {
        "task": launch.sample.spec.pipeline,
        "emulator": launch.emulator and launch.emulator.reason,
        "input": _input(launch),
        "mask": launch.sample.spec.masked and "only the legal actions are played, and count in the loss",
        "rewards": _rewards(config),
        "score": launch.sample.spec.game and _score_of_game(launch),
        "learning": f"{config.algorithm}, recipe {config.recipe}, {config.optimizer}",
        "network": _network(launch),
        "engine": launch.engine_line,
        "workers": launch.plan,
        "until": _limits(config),
        "folder": path,
        "watch": shlex.join([command_for("tensorboard"), "--logdir", path]),
    }
    notes = [f"note: {notice}" for notice in launch.notices]
    return [f"{name:9} {text}" for name, text in lines.items() if text] + notes


def _score_of_game(launch: Launch) -> str:
    if not launch.sample.spec.versus:
        return "the team's return, which is the sum of its agents'"
    rival = launch.config.opponent or "random legal play"
    return f"evaluations play each seat against {rival}; in training it is the first seat's, in self-play"


def _input(launch: Launch) -> str:
    config, spec = launch.config, launch.sample.spec
    stages = [f"{spec.dtype} {list(spec.shape)}"]
    if launch.normalisers.observations:
        stages.append("standardised by a running mean and variance")
    if spec.dtype == "uint8":
        model = launch.shared.model
        if model.background is not None:
            stages.append("distance from the background")
        stages.append(f"scaled to [0, {255 * (model.pixel_unit or 1):g}]")
    if spec.is_image and config.has_own_model:
        stages.append("channels first")
    return " > ".join(stages)


def _rewards(config: Settings) -> str:
    stages = []
    if config.reward_clip:
        stages.append(f"clipped to +-{config.reward_clip:g}")
    if config.normalize_rewards:
        stages.append("divided by the running size of the return")
    return f"{' and '.join(stages) or 'as they come'} in training; scores are plain sums"


def _network(launch: Launch) -> str:
    model = launch.shared.model
    extras = []
    if launch.config.lstm:
        extras.append("an LSTM")
    if isinstance(model, Network) and model.critic:
        extras.append("a separate critic")
    name = f"{launch.config.model} with {' and '.join(extras)}" if extras else launch.config.model
    return f"{name}, {sum(parameter.numel() for parameter in model.parameters()):,} weights"


def _limits(config: Settings) -> str:
    limits = [f"{config.steps:,} steps"]
    if config.time_limit:
        limits.append(f"{config.time_limit:g} s in this launch")
    if config.time_budget:
        limits.append(f"{config.time_budget:g} s in all")
    if config.target_score is not None:
        limits.append(f"a score of {config.target_score:g}")
    return " or ".join(limits)
