"""Names, numbers and labels as people read and type them."""

import difflib
import textwrap
from collections.abc import Iterable

_LABEL_WIDTH = 48
_USUAL_NAMES = {  # what other libraries call our settings, where the spelling would mislead
    "learning_rate": "lr",
    "num_processes": "workers",
    "num_steps": "t_max",
    "n_steps": "t_max",
    "total_timesteps": "steps",
    "ent_coef": "entropy_weight",
    "vf_coef": "value_weight",
    "game": "env",
    "logdir": "run_dir",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def canonical(key: str) -> str:
    """Return a setting's name, given any of its spellings as a flag or a key."""
    return key.strip().lstrip("-").lower().replace("-", "_")


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return the choice that `word` was most likely meant to be."""
    choices = list(choices)
    meant = (choice for choice in choices if canonical(choice) == _USUAL_NAMES.get(canonical(word)))
    return next(meant, None) or difflib.get_close_matches(word[:80], choices, n=1, cutoff=0)[0]


def typed(plain: object) -> str:
    """Write a setting's value, in the form that a TOML file has it, as one would type it after its flag."""
    return ", ".join(map(str, plain)) if isinstance(plain, list) else str(plain)  # 4,128 could be one number


def score_text(score: float) -> str:
    """Show at least three significant digits, and one decimal, so that 0.95 does not read as 1.0."""
    return f"{score:,.1f}" if abs(score) >= 10 or score == round(score, 1) else f"{score:.3g}"


def as_label(text: str) -> str:
    """Fold a label to fit a picture, and keep matplotlib from reading its dollar signs as mathematics."""
    return textwrap.fill(text, _LABEL_WIDTH, break_on_hyphens=False).replace("$", r"\$")
