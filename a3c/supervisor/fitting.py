"""The settings that depend on what a task turns out to be."""

from a3c.config import ATARI_RECIPE, Config, flag
from a3c.errors import BadInput
from envs import TaskSpec


def fit_to_task(config: Config, spec: TaskSpec) -> Config:
    """Pick the recipe if it is still open, and refuse the settings that this task would ignore."""
    if config.is_q_method and len(spec.choices) != 1:
        kind = "continuous actions" if spec.controls else "actions of several parts"
        raise BadInput(f"{config.algorithm} picks one action, but this task has {kind}: use --algorithm a3c or impala")
    if config.recipe == "auto":
        config = Config(**config.given | {"recipe": _recipe_for(spec)})
    needs = {
        "an Atari game": (spec.atari, "noop_max", "life_loss_ends_return"),
        "observations that are images of bytes": (spec.dtype == "uint8", "subtract_background", "pixel_scale"),
        "observations other than images of bytes": (spec.dtype != "uint8", "normalize_observations"),
        "continuous actions": (spec.controls, "min_std", "max_std"),
    }
    problems = [
        f"{flag(name)} would be ignored: it needs {need}"
        for need, (met, *names) in needs.items()
        for name in names
        if not met and name in config.changed and getattr(config, name) is not False
    ]
    if problems:
        raise BadInput(*problems)
    return config


def _recipe_for(spec: TaskSpec) -> str:
    if spec.is_image:
        return ATARI_RECIPE if spec.atari and spec.dtype == "uint8" else "pixels"
    return "continuous" if spec.controls else "control"
