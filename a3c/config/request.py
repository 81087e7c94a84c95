"""What was asked for: the settings that were named, before a recipe fills in the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from a3c.config.defaults import is_record, recipe_settings, with_older_values
from a3c.config.settings import ENV_FN, MODEL_FN, SETTINGS, parse_settings
from a3c.user_code import Portable

# Each kind of code, and the setting whose place it takes. `env_spec` is an id's registration in `a3c.run`'s caller,
# and `main` holds the objects that settings name in that caller's `__main__`.
_CODE = {"env_fn": "env", "model_fn": "model", "env_spec": "env", "main": ""}
_MARKERS = {"env_fn": ENV_FN, "model_fn": MODEL_FN}

# Naming one of these switches off what a recipe would make of it, unless that is named too.
_TAKEN_AT_ITS_WORD: dict[str, dict[str, Any]] = {
    "actor_learners": {"least_lanes": 1},
    "entropy_weight": {"final_entropy_weight": None},
}


@dataclass(frozen=True)
class Request:
    named: dict[str, Any]  # parsed, under their canonical names
    code: dict[str, Portable]  # the user's functions, which are no settings since a run cannot save them
    restored: bool = False  # whether the settings come from a checkpoint

    def updated(self, keywords: Mapping[str, Any]) -> tuple["Request", list[str]]:
        """Return this request with `keywords` over it, and a message for each keyword that is not valid."""
        parsed, problems = parse_settings({key: value for key, value in keywords.items() if key not in _CODE})
        changed = {name for name, value in parsed.items() if value != self.settings.get(name)}
        code = {}
        for name, setting in _CODE.items():
            earlier = None if setting in changed else self.code.get(name)  # a new `env` ends an earlier `env_fn`
            value = keywords.get(name, earlier)
            if value is None:
                continue
            if isinstance(value, Portable):
                code[name] = value
            elif callable(value) or name in ("env_spec", "main"):
                code[name] = Portable(name, value)
            else:
                problems.append(f"{name} must be a function or a class that makes one, not a {type(value).__name__}")
        return Request(self.named | parsed, code, self.restored), problems

    @property
    def settings(self) -> dict[str, Any]:
        """The named settings, with a marker in each one whose place a function takes."""
        return self.named | {_CODE[name]: marker for name, marker in _MARKERS.items() if name in self.code}

    def resolve(self, auto_recipe: str, family: str | None = None) -> dict[str, Any]:
        """Return a value for every setting.

        `auto_recipe` is the recipe to take if the request leaves it open, and `family` the built-in algorithm whose
        defaults to take for a trainer of the user's.
        """
        chosen = self.settings
        if self.restored or is_record(chosen):
            chosen = with_older_values(chosen)
        for name in _TAKEN_AT_ITS_WORD.keys() & chosen.keys():
            chosen = _TAKEN_AT_ITS_WORD[name] | chosen
        recipe, algorithm, version = (
            chosen.get(name, SETTINGS[name].default) for name in ("recipe", "algorithm", "recipe_version")
        )
        if recipe == "auto":
            recipe = auto_recipe
        return recipe_settings(recipe, family or algorithm, version) | chosen | {"recipe": recipe}
