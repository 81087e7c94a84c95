"""Settings as TOML files."""

import codecs
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from a3c.config import SETTINGS, canonical
from a3c.errors import BadInput

MAX_BYTES = 2**20
# `steps = 80M` and `env = Pong` are not TOML, but they are what people write, and can mean only one thing.
_BARE_VALUE = re.compile(r"""^([ \t]*[\w-]+[ \t]*=[ \t]*)([^\s"'\[{#][^\n"'#]*)""", re.MULTILINE)


def read_settings(file: str) -> dict[str, Any]:
    """Return a file's settings under their canonical names, not yet validated."""
    try:
        with Path(file).open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the config {file}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise BadInput(f"the config {file} is larger than the limit of 1 MiB; is it the right file?")
    try:
        source = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        source = re.sub(r"\r\n?", "\n", source)
        source = re.sub(r"\xa0(?=[ \xa0]*=)|(?<==)\xa0", " ", source)  # as pasted from a web page
        top, *tables = re.split(r"(?m)^(?=[ \t]*\[)", source, maxsplit=1)
        table = tomllib.loads(_BARE_VALUE.sub(lambda match: f"{match[1]}'{match[2].rstrip()}' ", top) + "".join(tables))
    except UnicodeError:
        raise BadInput(f"the config {file} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the config {file} is not valid TOML: {error}") from None

    if not source.strip():
        raise BadInput(f"the config {file} is empty")
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and canonical(key) != "env_kwargs":
            raise BadInput(f"the config {file} has a table [{key}]: put its settings at the top level")
        if canonical(key) in settings:
            raise BadInput(f"the config {file} sets {canonical(key)} twice")
        settings[canonical(key)] = value
    return settings


def to_toml(settings: Mapping[str, Any]) -> str:
    plain = {name: SETTINGS[name].metadata["none"] if value is None else value for name, value in settings.items()}
    # As a Python literal, since TOML has neither None nor tuples.
    return tomli_w.dumps(plain | {"env_kwargs": repr(plain["env_kwargs"])})
