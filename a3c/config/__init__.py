"""What a run can be told: how a setting is declared and read, those that all algorithms have, and the recipes."""

from a3c.config.options import Need, option
from a3c.config.settings import ENV_FN, MODEL_FN, Settings, TaskSettings

__all__ = ["ENV_FN", "MODEL_FN", "Need", "Settings", "TaskSettings", "option"]
