"""Settings as TOML files."""

import codecs
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from a3c.config.settings import SETTINGS, canonical
from a3c.errors import BadInput

MAX_BYTES = 2**20
_MOST_REPAIRS = 500  # each costs a parse of the file
_BARE_VALUE = re.compile(r"""^[ \t]*(?P<key>[\w-]+)[ \t]*=[ \t]*(?P<value>[^\s"'\[{#][^\n"'#]*)""", re.MULTILINE)


def read_settings(file: str) -> dict[str, Any]:
    """Return a file's settings under their canonical names, not yet validated."""
    source = _read_text(file)
    if not source.strip():
        raise BadInput(f"the config {file} is empty")
    try:
        table = _parse(source)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the config {file} is not valid TOML: {error}") from None

    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = canonical(key)
        setting = SETTINGS.get(name)
        if isinstance(value, dict) and not (setting and setting.type == dict[str, Any]):
            raise BadInput(f"the config {file} has a table [{key}]: put its settings at the top level")
        if name in settings:
            raise BadInput(f"the config {file} sets {name} twice")
        if setting and setting.type in (str, str | None) and not isinstance(value, str):
            # `run_dir = 1.10` is a number to TOML and `run_dir = 2027-01-01` a date, but both name a folder.
            written = (line["value"].strip() for line in _BARE_VALUE.finditer(source) if line["key"] == key)
            value = next(written, value)
        settings[name] = value
    return settings


def to_toml(settings: Mapping[str, Any]) -> str:
    """Return the text of a file that `read_settings` takes back."""
    plain = {}
    for name, value in settings.items():
        if value is None:
            plain[name] = SETTINGS[name].metadata["none"]
        elif isinstance(value, dict):
            plain[name] = repr(value)  # as a Python literal, since TOML has neither None nor tuples
        else:
            plain[name] = value
    return tomli_w.dumps(plain)


def _read_text(file: str) -> str:
    try:
        with Path(file).open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the config {file}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise BadInput(f"the config {file} is larger than the limit of 1 MiB; is it the right file?")
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError:
        raise BadInput(f"the config {file} is not UTF-8 text: save it as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text)


def _parse(source: str) -> dict[str, Any]:
    """Parse TOML, repairing only the lines that tomllib refuses, so that all that is valid reaches it untouched."""
    lines = source.split("\n")
    for _ in range(_MOST_REPAIRS):
        try:
            return tomllib.loads("\n".join(lines))
        except tomllib.TOMLDecodeError as error:
            place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
            index = int(place[1]) - 1 if place else len(lines) - 1
            repaired = _repaired(lines[index], above=lines[:index])
            if repaired == lines[index]:
                raise
            lines[index] = repaired
    return tomllib.loads("\n".join(lines))


def _repaired(line: str, above: list[str]) -> str:
    """Mend what is not TOML, but is what people write, and can mean only one thing."""
    spaced = re.sub(r"\xa0(?=[ \xa0]*=)|(?<==)\xa0", " ", line)  # no-break spaces, as pasted from a web page
    bare = _BARE_VALUE.match(line)  # `steps = 80M` or `env = Pong`
    if spaced != line or not bare:
        return spaced
    quoted = f"{bare['key']} = '{bare['value'].rstrip()}' {line[bare.end() :]}"
    # Inside a table such as [env_kwargs] no parser follows, so `flag = False` would silently become text.
    new_top_level_keys = tomllib.loads("\n".join([*above, quoted])).keys() - tomllib.loads("\n".join(above)).keys()
    return quoted if new_top_level_keys else line
