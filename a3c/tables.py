"""Rows as a plain table, which reads the same in a terminal, a pipe and a file; or as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def table(rows: Sequence[Mapping[str, str]], *, numbers_only: bool = False) -> str:
    """Return the rows under their keys. A cell is never wrapped, cut or read as markup."""
    grid = Table(box=None, pad_edge=False)
    for name in rows[0]:
        grid.add_column(Text(name), justify="right" if numbers_only else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*map(Text, row.values()))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def csv_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in rows for name in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
