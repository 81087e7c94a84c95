"""Read values as people type them. A parser takes text or a TOML value, and raises ValueError saying what fits."""

import ast
import contextlib
import difflib
import json
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

Parser = Callable[[object], Any]

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400}
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_USUAL_NAMES = {  # what other libraries call our settings, where the spelling would mislead
    "learning-rate": "lr",
    "num-processes": "workers",
    "num-steps": "t-max",
    "n-steps": "t-max",
    "total-timesteps": "steps",
    "ent-coef": "entropy-weight",
    "vf-coef": "value-weight",
    "game": "env",
    "logdir": "run-dir",
}


def nearest(word: str, choices: Iterable[str]) -> str:
    choices, usual = list(choices), _USUAL_NAMES.get(word.lstrip("-").replace("_", "-"))
    meant = (choice for choice in choices if choice.lstrip("-").replace("_", "-") == usual)
    return next(meant, None) or difflib.get_close_matches(word, choices, n=1, cutoff=0)[0]


def _squeezed(value: object) -> str:
    words = str(value).strip().lower() if isinstance(value, str | numbers.Real) else ""
    return words.replace("_", "").replace("−", "-")


def count(low: int, high: int) -> Parser:
    def parse(value: object) -> int:
        words = _squeezed(value)
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", words):
            words = words.replace(",", "")
        if match := re.fullmatch(rf"({_NUMBER}) ?([kmgb]?)", words):
            number = Decimal(match[1]) * _MULTIPLES[match[2]]
            if low <= number <= high and number == int(number):
                return int(number)
        raise ValueError(f"a whole number from {low:,} to {high:,}")

    return parse


def real(interval: str) -> Parser:
    """A finite number in an interval written as in mathematics, such as "[0, 1)"."""
    low, high = map(float, interval[1:-1].split(","))

    def parse(value: object) -> float:
        number = float(words) if re.fullmatch(_NUMBER, words := _squeezed(value)) else math.nan
        if low < number < high or (number, interval[0]) == (low, "[") or (number, interval[-1]) == (high, "]"):
            return number
        raise ValueError(f"a number in {interval}")

    return parse


def duration(*, zero: bool = False) -> Parser:
    """Seconds, from a number or from text such as 90s, 10m or 1h30m."""
    part = rf"(\d+(?:\.\d*)?|\.\d+) ?({'|'.join(sorted(_SECONDS, key=len, reverse=True))}) ?"

    def parse(value: object) -> float:
        words, seconds = _squeezed(value), math.nan
        if re.fullmatch(_NUMBER, words):
            seconds = float(words)
        elif re.fullmatch(f"(?:{part})+", words):
            seconds = float(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, words)))
        if 0 < seconds <= 1e9 or (zero and seconds == 0):
            return seconds
        raise ValueError(f"a time {'of 0 or more' if zero else 'above 0'}, such as 90s, 10m or 2h")

    return parse


def switch(value: object) -> bool:
    if _squeezed(value) not in _TRUTHS:
        raise ValueError("true or false")
    return _TRUTHS[_squeezed(value)]


def choice(*names: str) -> Parser:
    def parse(value: object) -> str:
        if (word := _squeezed(value)) not in names:
            raise ValueError(f"one of {', '.join(names)} (the nearest is {nearest(word, names)})")
        return word

    return parse


def device(value: object) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", word := _squeezed(value)):
        raise ValueError("auto, cpu, cuda or cuda:N")
    return word


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError("a name")
    return value.strip()


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip() or "\0" in str(value):
        raise ValueError("a path")
    return os.path.expanduser(value)  # noqa: PTH111 (pathlib raises where ~name is no user)


def code_name(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.]+:[\w.]+", value.strip()):
        raise ValueError("module:name")
    return value.strip()


def choice_or_code(*names: str, marker: str) -> Parser:
    """One of `names`, or module:name, or the `marker` that a run saves in place of a function."""

    def parse(value: object) -> str:
        try:
            return marker if value == marker else code_name(value) if ":" in str(value) else choice(*names)(value)
        except ValueError:
            raise ValueError(
                f"{', '.join(names)} or module:factory (the nearest is {nearest(_squeezed(value), names)})"
            ) from None

    return parse


def several(parser: Parser, *, least: int = 0, most: int = 32) -> Parser:
    """A tuple, from a list or from text with commas."""

    def parse(value: object) -> tuple[Any, ...]:
        items = re.findall(r"[^\s,\[\]()\"']+", str(value))
        try:
            if not least <= len(items) <= most:
                parser(None)  # which says what an item is
            return tuple(map(parser, items))
        except ValueError as expected:
            raise ValueError(f"a list of {least} to {most} items with commas between, each {expected}") from None

    return parse


def keywords(value: object) -> dict[str, Any]:
    """Python literals under names, from a mapping, from JSON, or from text such as `g=9.8, goal=(1, 2), map=4x4`."""
    if isinstance(value, list):  # a flag that was given several times
        return {name: item for part in value for name, item in keywords(part).items()}
    with contextlib.suppress(TypeError, ValueError, SyntaxError, RecursionError):
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = _literal(value)
        elif isinstance(value, str):
            before, *words = re.split(r"(?:^|[,;\s])\s*([A-Za-z_]\w*)\s*=", value.strip())
            value = None if before else dict(zip(words[::2], map(_literal, words[1::2]), strict=True))
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return ast.literal_eval(repr(dict(value)))  # which is how it will be saved and read back
    raise ValueError("NAME=VALUE pairs or a JSON object, of plain data (for anything else, use env_fn)")


def _literal(words: str) -> Any:
    """Read a value as JSON or Python spell it; what is neither is text."""
    words = words.strip(",; ")
    for read in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return read(words)
    return {"true": True, "false": False, "none": None}.get(words.lower(), words)


def optional(parser: Parser, word: str) -> Parser:
    """Also take `word`, or None, for None: TOML has no null."""

    def parse(value: object) -> Any:
        if value is None or _squeezed(value) == word:
            return None
        try:
            return parser(value)
        except ValueError as expected:
            raise ValueError(f"{expected}, or {word}") from None

    return parse
