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
from typing import Any, NamedTuple

from a3c.errors import BadInput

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


class Ambiguous(Exception):
    """A value has two readings. The message goes on from "could mean", names both, and says how to write each."""


def read(name: str, value: object, parse: Parser) -> Any:
    """Parse the value of the flag `name`, or raise BadInput with a message that names both."""
    try:
        return parse(value)
    except ValueError as expected:
        raise BadInput(f"{name} must be {expected}, not {value!r:.80}") from None
    except Ambiguous as readings:
        typed = " ".join(map(str, value)) if isinstance(value, list) else str(value)  # a list is a repeated flag
        raise BadInput(f"{name} {typed:.80} could mean {readings}") from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return the choice that `word` was most likely meant to be."""
    choices = list(choices)
    usual = _USUAL_NAMES.get(word.lstrip("-").replace("_", "-"))
    meant = (choice for choice in choices if choice.lstrip("-").replace("_", "-") == usual)
    return next(meant, None) or difflib.get_close_matches(word, choices, n=1, cutoff=0)[0]


def _squeezed(value: object) -> str:
    words = str(value).strip().lower() if isinstance(value, str | numbers.Real) else ""
    return words.replace("_", "").replace("−", "-")


def count(low: int, high: int) -> Parser:
    """A whole number, also written as 80M, 8e7, 80_000_000 or 80,000,000."""

    def parse(value: object) -> int:
        words = _squeezed(value)
        if match := re.fullmatch(r"([1-9]\d{0,2})\.000", words):  # much of Europe groups thousands with a point
            raise Ambiguous(f"{match[1]} or {match[1]}000: write it without the point")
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
        words = _squeezed(value)
        number = float(words) if re.fullmatch(_NUMBER, words) else math.nan
        above = number >= low if interval.startswith("[") else number > low
        below = number <= high if interval.endswith("]") else number < high
        if above and below:
            return number
        raise ValueError(f"a number in {interval}")

    return parse


def duration(*, zero: bool = False) -> Parser:
    """Seconds, from a number or from text such as 90s, 10m or 1h30m."""
    part = rf"(\d+(?:\.\d*)?|\.\d+) ?({'|'.join(sorted(_SECONDS, key=len, reverse=True))}) ?"

    def parse(value: object) -> float:
        words, seconds = _squeezed(value), math.nan
        if re.fullmatch(rf"{_NUMBER} ?m", words) and "M" in str(value):  # as a count of steps is written
            number = words.removesuffix("m").strip()
            raise Ambiguous(
                f"{number} min ({float(number) * 60:g} seconds) or {number} million steps: "
                f"it takes a time and never a number of steps, so write {number}m for minutes"
            )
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
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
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


class Call(NamedTuple):
    name: str  # module:attribute
    arguments: list[Any]
    keywords: dict[str, Any]


def split_call(call: str) -> Call:
    """Take apart `module:Wrapper(4, key=value)`. A value is a Python literal, or a bare word, which is text."""
    name, bracket, rest = call.partition("(")
    try:
        node = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            raise ValueError
        keywords = {str(keyword.arg): _argument(keyword.value) for keyword in node.keywords}
        return Call(code_name(name), list(map(_argument, node.args)), keywords)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ValueError("module:Wrapper, or module:Wrapper(ARGUMENTS) with plain values") from None


def _argument(node: ast.expr) -> Any:
    return _literal(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def calls(value: object) -> tuple[str, ...]:
    """Wrappers with their arguments, from a list or from text with commas between."""
    if isinstance(value, list | tuple):
        return tuple(call for item in value for call in calls(item))
    if not isinstance(value, str):
        split_call("")  # which says what an item is
    found: list[str] = []
    rest = str(value).strip(" ,[]\"'")
    while rest:
        call = _first_call(rest)
        found.append(call)
        rest = rest[len(call) :].lstrip(" ,\"'")
    return tuple(found)


def _first_call(text: str) -> str:
    name = re.split(r"[\s,(\"']", text)[0]
    if text[len(name) :].startswith("("):
        # Quoted text may hold brackets too, so the call ends at the first one that makes it whole.
        for bracket in re.finditer(r"\)", text):
            with contextlib.suppress(ValueError):
                split_call(text[: bracket.end()])
                return text[: bracket.end()]
        name = text
    split_call(name)
    return name


def size(value: object) -> tuple[int, ...]:
    """A height and a width, as in 60x80. One number gives a square."""
    sides = re.split(r"\s*[x×,]\s*", str(value).strip("[]() ").lower())
    if len(sides) > 2 or not all(side.isdecimal() and 20 <= int(side) <= 4096 for side in sides):
        raise ValueError("HEIGHTxWIDTH, or one number for both, each from 20 to 4,096")
    return int(sides[0]), int(sides[-1])


def choice_or_code(*names: str, marker: str = "", code: str = "module:factory") -> Parser:
    """One of `names`, or module:name, or the `marker` that a run saves in place of a function."""

    def parse(value: object) -> str:
        if marker and value == marker:
            return marker
        try:
            return code_name(value) if ":" in str(value) else choice(*names)(value)
        except ValueError:
            raise ValueError(
                f"one of {', '.join(names)} or {code} (the nearest is {nearest(_squeezed(value), names)})"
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


def widths(most: int) -> Parser:
    """The widths of layers, as in 512,128. A comma that may as well group thousands, as in 1,024, is refused."""
    parse_list = several(count(1, most), least=1)

    def parse(value: object) -> tuple[int, ...]:
        refuse_grouped_digits(str(value))
        for head, tail in re.findall(r"(?<![\w.])(\d{1,2}),(?=(\d{3})(?![\w.]))", str(value)):
            # 16,128 is surely two layers, but 1,500 would start with a bottleneck, and 8,192 is a round width.
            joined = int(head + tail)
            if joined <= most and (int(head) < 8 or joined % 512 == 0):
                raise _one_number_or_two(head, tail)
        return parse_list(value)

    return parse


def refuse_grouped_digits(items: str) -> None:
    """Raise Ambiguous if a list has an item such as the 024 of 1,024, which nobody writes as a number of its own."""
    if match := re.search(r"(?<![\w.])([1-9]\d{0,2})[,'\s](0\d\d)(?![\d.])", items):
        raise _one_number_or_two(match[1], match[2])


def _one_number_or_two(head: str, tail: str) -> Ambiguous:
    return Ambiguous(
        f"the one number {head}{tail}, or the two numbers {head} and {int(tail)}: "
        f"write {head}{tail} for one, or '{head}, {int(tail)}' for two"
    )


def keywords(value: object) -> dict[str, Any]:
    """Python literals under names, from a mapping, from JSON, or from text such as `g=9.8, goal=(1, 2), map=4x4`."""
    if isinstance(value, list):  # a flag that was given several times
        return {name: item for part in value for name, item in keywords(part).items()}
    with contextlib.suppress(TypeError, ValueError, SyntaxError, RecursionError):
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = _literal(value)
        elif isinstance(value, str):
            before, *words = re.split(r"(?:^|[,;\s])\s*([A-Za-z_]\w*)\s*=", value.strip())
            names, items = words[::2], words[1::2]
            for item in items:
                if re.fullmatch(r"[\d,]+", item):  # Python would read n=10,000 as the pair (10, 0)
                    refuse_grouped_digits(item)
            value = None if before else dict(zip(names, map(_literal, items), strict=True))
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return ast.literal_eval(repr(dict(value)))  # which is how it will be saved and read back
    raise ValueError("NAME=VALUE pairs or a JSON object, of plain data (for anything else, use env_fn)")


def _literal(words: str) -> Any:
    """Read a value as JSON or Python spell it; what is neither is text."""
    words = words.strip(",; ")
    for load in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return load(words)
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
