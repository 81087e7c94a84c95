"""Numbers and labels as people read them."""

import textwrap

_LABEL_WIDTH = 48


def score_text(score: float) -> str:
    """Show at least three significant digits, and one decimal, so that 0.95 does not read as 1.0."""
    return f"{score:,.1f}" if abs(score) >= 10 or score == round(score, 1) else f"{score:.3g}"


def as_label(text: str) -> str:
    """Fold a label to fit a picture, and keep matplotlib from reading its dollar signs as mathematics."""
    return textwrap.fill(text, _LABEL_WIDTH, break_on_hyphens=False).replace("$", r"\$")
