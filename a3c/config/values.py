"""Values as people type them. Pydantic checks types and ranges; this adds spellings such as 80M and 1h30m."""

import functools
import operator
import os
import re
from decimal import Decimal
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator as Before
from pydantic import Field, TypeAdapter, ValidationError

from a3c.config import literals
from a3c.errors import Ambiguous, Parser
from a3c.wording import nearest

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_SECONDS = {"ms": 0.001, "sec": 1, "s": 1, "min": 60, "m": 60, "hr": 3600, "h": 3600, "d": 86400}
_WIDEST = 16_384


@functools.cache
def parser(kind: Any, within: str = "", none: str = "") -> Parser:
    """Return what reads a value of this type, or raises ValueError saying what fits.

    `within` is a number's interval as mathematics writes it, such as "[0, 1)". `none` is the word for None.
    """
    spelled, expected = _spelled(kind, within)
    adapter = TypeAdapter(spelled)

    def parse(value: object) -> Any:
        if none and (value is None or _word(value) == none):
            return None
        try:
            return adapter.validate_python(value)
        except ValidationError:
            words = [word for part in _parts(kind) if get_origin(part) is Literal for word in get_args(part)]
            hint = f" (the nearest is {nearest(_word(value), words)})" if words else ""
            raise ValueError(expected + (f", or {none}" if none else "") + hint) from None

    return parse


def _parts(kind: Any) -> list[Any]:
    parts = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [part for part in parts if part is not type(None)]


def _spelled(kind: Any, within: str) -> tuple[Any, str]:
    """Return the type with its spellings and its bounds, and a description of it."""
    if (parts := _parts(kind)) != [kind]:
        kinds, descriptions = zip(*(_spelled(part, within) for part in parts), strict=True)
        return functools.reduce(operator.or_, kinds), " or ".join(descriptions)
    if get_origin(kind) is Annotated:  # one of those below, which end with their description
        return kind, get_args(kind)[-1]
    if get_origin(kind) is Literal:
        return Annotated[kind, Before(_word)], f"one of {', '.join(get_args(kind))}"
    if get_origin(kind) is tuple:
        item, description = _spelled(get_args(kind)[0], within)
        items = Annotated[tuple[item, ...], Before(_items)]  # type: ignore[valid-type]
        return items, f"a list with commas between its items, each {description}"
    if kind in (str, bool):
        return (Name, "a name") if kind is str else (Annotated[bool, Before(_word)], "true or false")
    if kind not in (int, float):
        raise TypeError(f"a setting is an int, a float, a bool, a str, a Literal or a tuple of these, not {kind}")
    within = within or "(-inf, inf)"
    low, high = map(float, within[1:-1].split(","))
    sides: dict[str, Any] = {"ge" if within[0] == "[" else "gt": low, "le" if within[-1] == "]" else "lt": high}
    if kind is float:
        return Annotated[float, Field(**sides), Before(_word)], f"a number in {within}"
    finite: dict[str, Any] = {side: int(bound) for side, bound in sides.items() if abs(bound) < float("inf")}
    span = f"from {low:,.0f} to {high:,.0f}" if finite.keys() == {"ge", "le"} else f"in {within}"
    return Annotated[int, Field(**finite), Before(_count)], f"a whole number {span}"


def _word(value: object) -> str:
    return str(value).strip().lower().replace("−", "-")


def _count(value: object) -> Decimal:
    words = _word(value).replace("_", "")
    if match := re.fullmatch(r"([1-9]\d{0,2})\.000", words):  # much of Europe groups thousands with a point
        raise Ambiguous(f"{match[1]} or {match[1]}000: write it without the point")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", words):
        words = words.replace(",", "")
    match = re.fullmatch(rf"({_NUMBER}) ?([kmgb]?)", words)
    return Decimal(match[1]) * _MULTIPLES[match[2]] if match else Decimal("NaN")


def _seconds(value: object) -> object:
    words, part = _word(value), rf"({_NUMBER}) ?({'|'.join(_SECONDS)}) ?"
    if match := re.fullmatch(rf"({_NUMBER}) ?M", str(value).strip()):  # as a count of steps is written
        raise Ambiguous(
            f"{match[1]} min ({float(match[1]) * 60:g} seconds) or {match[1]} million steps: "
            f"it takes a time and never a number of steps, so write {match[1]}m for minutes"
        )
    if not re.fullmatch(f"(?:{part})+", words):
        return words
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, words))


def _items(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else re.findall(r"[^\s,\[\]()\"']+", str(value))


def _widths(value: object) -> tuple[int, ...]:
    literals.refuse_grouped_digits(str(value))
    for head, tail in re.findall(r"(?<![\w.])(\d{1,2}),(?=(\d{3})(?![\w.]))", str(value)):
        # 16,128 is surely two layers, but 1,500 would start with a bottleneck, and 8,192 is a round width.
        if int(head + tail) <= _WIDEST and (int(head) < 8 or int(head + tail) % 512 == 0):
            raise literals.one_number_or_two(head, tail)
    return parser(tuple[int, ...], f"[1, {_WIDEST}]")(value)


def _sides(value: object) -> tuple[int, ...]:
    sides = parser(tuple[int, ...], "[20, 4096]")(re.sub("[x×]", ",", _word(value)))
    return sides * 2 if len(sides) == 1 else sides


def _stripped(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _path(value: object) -> object:
    """Pathlib would raise where ~name is no user."""
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value  # noqa: PTH111


# Each ends with its description, which pydantic passes over.
Seconds = Annotated[float, Field(gt=0, le=1e9), Before(_seconds), "a time above 0, such as 90s, 10m or 2h"]
SecondsOrZero = Annotated[float, Field(ge=0, le=1e9), Before(_seconds), "a time of 0 or more, such as 90s, 10m or 2h"]
Name = Annotated[str, Field(pattern=r"^\PC+$"), Before(_stripped), "a name"]
PathName = Annotated[str, Field(pattern=r"^\s*[^\s\x00][^\x00]*$"), Before(_path), "a path, as text"]
CodeName = Annotated[str, Field(pattern=rf"^({literals.CODE_NAME}|<\w+_fn>)$"), Before(_stripped), "module:name"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:[1-9]?\d)?)$"), Before(_word), "auto, cpu, cuda or cuda:N"]
Calls = Annotated[tuple[str, ...], Before(literals.calls), "module:Wrapper, or module:Wrapper(PLAIN VALUES)"]
Keywords = Annotated[dict[str, Any], Before(literals.keywords), "NAME=VALUE pairs or a JSON object, of plain data"]
Size = Annotated[tuple[int, int], Before(_sides), "HEIGHTxWIDTH, or one number for both, each from 20 to 4,096"]
Widths = Annotated[tuple[int, ...], Field(min_length=1), Before(_widths), "widths up to 16,384, with commas between"]
