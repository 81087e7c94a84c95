"""A run's first lines: what it plays, what the network sees, and how it runs."""

import shlex

from a3c.models import Network
from a3c.supervisor.launch import Launch, command_for


def header(launch: Launch) -> list[str]:
    config, path = launch.config, str(launch.folder.path)
    limits = [f"{config.steps:,} steps"]
    limits += [f"{config.time_limit:g} s in this launch"] if config.time_limit else []
    limits += [f"a score of {config.target_score:g}"] if config.target_score is not None else []
    rewards = [f"clipped to +-{config.reward_clip:g}"] if config.reward_clip else []
    rewards += ["divided by the running size of the return"] * config.normalize_rewards
    weights = sum(parameter.numel() for parameter in launch.model.parameters())
    extras = " with an LSTM" * config.lstm + " and a separate critic" * (
        config.separate_critic and not config.is_q_method
    )
    lines = {
        "task": launch.sample.spec.pipeline,
        "input": _input(launch),
        "rewards": f"{' and '.join(rewards) or 'as they come'} in training; scores are plain sums",
        "learning": f"{config.algorithm}, recipe {config.recipe}, {config.optimizer}",
        "network": f"{config.model}{extras}, {weights:,} weights",
        "engine": launch.engine_line,
        "workers": launch.plan,
        "until": " or ".join(limits),
        "folder": path,
        "watch": shlex.join([command_for("tensorboard"), "--logdir", path]),
    }
    return [f"{name:9} {text}" for name, text in lines.items()] + [f"note: {notice}" for notice in launch.notices]


def _input(launch: Launch) -> str:
    spec, model = launch.sample.spec, launch.model
    stages = [f"{spec.dtype} {list(spec.shape)}"]
    if launch.normalisers.observations:
        stages.append("standardised by a running mean and variance")
    if spec.dtype == "uint8":
        built_in = isinstance(model, Network)
        stages += ["distance from the background"] * (built_in and launch.config.subtract_background)
        stages.append(f"scaled to [0, {launch.config.pixel_scale if built_in else 1:g}]")
    stages += ["channels first"] * (spec.is_image and launch.config.has_own_model)
    return " > ".join(stages)
