"""The settings of a run, their files and their recipes.

Importing this room loads the standard library alone: commands import it before the one-thread guard, and `a3c.parity`
runs where there is nothing but NumPy.
"""

from a3c.config.defaults import ATARI_RECIPE, recipe_settings, with_older_values
from a3c.config.resolved import Config
from a3c.config.settings import (
    ENV_FN,
    FOLDER_SETTINGS,
    MODEL_FN,
    RECIPE_VERSION,
    SETTINGS,
    canonical,
    flag,
    parse_settings,
)

__all__ = [
    "ATARI_RECIPE",
    "ENV_FN",
    "FOLDER_SETTINGS",
    "MODEL_FN",
    "RECIPE_VERSION",
    "SETTINGS",
    "Config",
    "canonical",
    "flag",
    "parse_settings",
    "recipe_settings",
    "with_older_values",
]
