"""The settings that depend on what a task turns out to be."""

from a3c.config import Config
from a3c.errors import BadInput
from envs import TaskSpec


def fit_to_task(config: Config, spec: TaskSpec) -> Config:
    """Pick the recipe if it is still open, and refuse the settings that this task would ignore."""
    if config.is_q_method and len(spec.choices) != 1:
        kind = "continuous actions" if spec.controls else "actions of several parts"
        raise BadInput(f"{config.algorithm} picks one action, but this task has {kind}: use --algorithm a3c or impala")
    return config.for_task(spec)
