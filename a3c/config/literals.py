"""Plain Python values inside a setting: a constructor's keywords, and wrappers with their arguments."""

import ast
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from a3c.errors import Ambiguous

CODE_NAME = r"[\w.]+:[\w.]+"
_NO_LITERAL = (SyntaxError, ValueError, TypeError, RecursionError)


def split_call(call: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Take apart `module:Wrapper(4, key=value)`. A value is a Python literal, or a bare word, which is text."""
    name, bracket, rest = call.partition("(")
    with contextlib.suppress(*_NO_LITERAL):
        node = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and re.fullmatch(CODE_NAME, name):
            return name, list(map(_argument, node.args)), {str(k.arg): _argument(k.value) for k in node.keywords}
    raise ValueError


def calls(value: object) -> tuple[str, ...]:
    """Wrappers with their arguments, from a list or from text with commas between."""
    if isinstance(value, list | tuple):
        return tuple(call for item in value for call in calls(item))
    rest = str(value).strip(" ,[]\"'")
    # Quoted text may hold brackets and commas too, so a call ends at the first place that makes it whole.
    for end in re.finditer(r"(?<=\))|(?=[\s,\"'])|$", rest):
        with contextlib.suppress(ValueError):
            split_call(call := rest[: end.start()])
            break
    else:
        if rest:
            raise ValueError
        return ()
    return call, *calls(rest[len(call) :])


def keywords(value: object) -> dict[str, Any]:
    """Python literals under names, from a mapping, from JSON, or from text such as `g=9.8, goal=(1, 2), map=4x4`."""
    with contextlib.suppress(*_NO_LITERAL):
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = _literal(value)
        elif isinstance(value, str):
            before, *words = re.split(r"(?:^|[,;\s])\s*([A-Za-z_]\w*)\s*=", value.strip())
            for item in words[1::2]:
                if re.fullmatch(r"[\d,]+", item):  # Python would read n=10,000 as the pair (10, 0)
                    refuse_grouped_digits(item)
            value = None if before else dict(zip(words[::2], map(_literal, words[1::2]), strict=True))
        if isinstance(value, Mapping):
            return ast.literal_eval(repr(dict(value)))  # which is how it will be saved and read back
    raise ValueError


def refuse_grouped_digits(items: str) -> None:
    """Raise Ambiguous if a list has an item such as the 024 of 1,024, which nobody writes as a number of its own."""
    if match := re.search(r"(?<![\w.])([1-9]\d{0,2})[,'\s](0\d\d)(?![\d.])", items):
        raise one_number_or_two(match[1], match[2])


def one_number_or_two(head: str, tail: str) -> Ambiguous:
    return Ambiguous(
        f"the one number {head}{tail}, or the two numbers {head} and {int(tail)}: "
        f"write {head}{tail} for one, or '{head}, {int(tail)}' for two"
    )


def _argument(node: ast.expr) -> Any:
    return _literal(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def _literal(words: str) -> Any:
    """Read a value as JSON or Python spell it; what is neither is text."""
    words = words.strip(",; ")
    for load in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return load(words)
    return {"true": True, "false": False, "none": None}.get(words.lower(), words)
