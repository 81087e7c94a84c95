"""Compile the expressions of games.toml to programs for core/rules.c."""

import ast
import functools
from collections.abc import Iterator, Mapping

import numpy as np

from envs.atari.console.loading import core

_KNOWN_TO_C = ("reward", "lives", "over")
_LAST_VARIABLE = 15  # `run_rules` returns it
_BINARY = {
    ast.Add: "ADD",
    ast.Sub: "SUBTRACT",
    ast.Mult: "MULTIPLY",
    ast.RShift: "SHIFT_RIGHT",
    ast.BitAnd: "BIT_AND",
    ast.And: "BOTH",
    ast.Or: "EITHER",
    ast.Eq: "EQUAL",
    ast.Lt: "LESS",
}
# Functions that are written in terms of the rest. `_` stands for the argument.
_MACROS = {
    "low": "_ & 15",
    "high": "_ >> 4",
    "shown": "0 if _ == 10 else _",
    "glyph": "0 if _ > 72 or _ & 7 else _ >> 3",
}


class Compiler:
    """Programs from one compiler share their variables."""

    def __init__(self) -> None:
        self._variables = list(_KNOWN_TO_C)

    def assignments(self, formulas: Mapping[str, str | int]) -> np.ndarray:
        """Return a program that works out these variables in order."""
        words: list[str | int] = []
        for name, formula in formulas.items():
            words += [*self._words(_parse(str(formula))), "STORE", self._number(name)]
        return _encoded(words)

    def question(self, formula: str) -> np.ndarray:
        """Return a program for which `run_rules` gives this formula's value."""
        return _encoded([*self._words(_parse(formula)), "STORE", _LAST_VARIABLE])

    def _number(self, name: str) -> int:
        if name not in self._variables:
            self._variables.append(name)
        return self._variables.index(name)

    def _words(self, node: ast.expr) -> Iterator[str | int]:
        match node:
            case ast.Constant(int(number)):
                yield from ("PUSH", number)
            case ast.Name(name):
                yield from ("LOAD", self._number(name))
            case ast.Attribute(ast.Name("old"), name):
                yield from ("LOAD_OLD", self._number(name))
            case ast.Subscript(ast.Name("ram"), ast.Constant(int(address))):
                yield from ("READ_RAM", address - 0x80)
            case ast.Call(ast.Name("bcd"), [ast.Constant(int(address)), *higher]):
                yield from ("READ_RAM", address - 0x80, "BCD")
                if higher:
                    yield from (*self._words(ast.Call(node.func, higher, [])), "PUSH", 100, "MULTIPLY", "ADD")
            case ast.Call(ast.Name("digits"), [lowest, *higher]):
                yield from self._words(lowest)
                if higher:
                    yield from (*self._words(ast.Call(node.func, higher, [])), "PUSH", 10, "MULTIPLY", "ADD")
            case ast.Call(ast.Name(name), [argument]) if name in _MACROS:
                yield from self._words(_parse(_MACROS[name].replace("_", f"({ast.unparse(argument)})")))
            case ast.UnaryOp(ast.Not(), operand):
                yield from (*self._words(operand), "NOT")
            case ast.IfExp(condition, if_true, otherwise):
                yield from (*self._words(condition), *self._words(if_true), *self._words(otherwise), "CHOOSE")
            case ast.Compare(left, [ast.NotEq()], [right]):
                yield from (*self._words(left), *self._words(right), "EQUAL", "NOT")
            case ast.Compare(left, [ast.Gt()], [right]):
                yield from (*self._words(right), *self._words(left), "LESS")
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                yield from (*self._words(left), *self._words(right), _BINARY[type(operator)])
            case ast.BoolOp(operator, [first, *others]):
                yield from self._words(first)
                for other in others:
                    yield from (*self._words(other), _BINARY[type(operator)])
            case _:
                raise ValueError(f"games.toml cannot use {ast.unparse(node)}")


@functools.cache
def _parse(formula: str) -> ast.expr:
    return ast.parse(f"({formula})", mode="eval").body


def _encoded(words: list[str | int]) -> np.ndarray:
    operations = core().RULE_OPERATIONS
    return np.array([operations.index(word) if isinstance(word, str) else word for word in words], np.int32)
