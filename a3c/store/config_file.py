"""Settings as a TOML file: the user's own, or the config.toml in which a run records all of its values."""

import json
import tomllib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from a3c.config import Settings
from a3c.config.recipes import defaults_key
from a3c.config.settings import MACHINE_SETTINGS
from a3c.errors import BadInput
from a3c.store import upgrade
from a3c.wording import canonical

VERSION = 3
MAX_BYTES = 2**20
_ON_CHECKSUMS = "# Of the values that nobody named. They follow --recipe and --algorithm, unless you edit them.\n"


def read_table(file: str | Path) -> dict[str, Any]:
    """Return a file's keys under their canonical names, with their values not yet checked."""
    try:
        with Path(file).open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError("it is larger than the limit of 1 MiB")
        table = tomllib.loads(raw.decode(json.detect_encoding(raw)))
    except OSError as error:
        raise BadInput(f"cannot read the config {file}: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"the config {file} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        hint = '; text needs quotes, as in steps = "80M"' if "at line" in str(error) or "at end" in str(error) else ""
        raise BadInput(f"the config {file} is not valid TOML: {error}{hint}") from None
    names = [canonical(key) for key in table]
    if not names:
        raise BadInput(f"the config {file} is empty")
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"the config {file} sets {twice[0]} twice")
    return dict(zip(names, table.values(), strict=True))


def to_toml(record: Settings) -> str:
    plain = {name: record.declared[name].plain(value) for name, value in record.stored().items()}
    unnamed = (f"{name}:{_checksum(value)}" for name, value in plain.items() if name not in record.named)
    checksums = f"{defaults_key(record.recipe, record.algorithm)}; {' '.join(unnamed)}"
    return f"{tomli_w.dumps({'format': VERSION} | plain)}\n{_ON_CHECKSUMS}{tomli_w.dumps({'checksums': checksums})}"


def is_as_written(file: Path) -> bool:
    """Whether a TOML file has no comment and no layout of a person's."""
    text = file.read_text().replace(f"\n{_ON_CHECKSUMS}", "")
    return tomli_w.dumps(tomllib.loads(text)) == text


def recorded(table: Mapping[str, Any]) -> tuple[dict[str, Any], set[str], str] | None:
    """Of a run's record, return the values, the names that a user chose, and the key of the defaults that it had.

    Return None for somebody's own selection of settings.
    """
    if "format" not in table:
        return upgrade.recorded(table)
    if table["format"] != VERSION:
        raise BadInput(f"these settings have format {table['format']}, so they are from a newer hogwild-a3c: upgrade")
    values = {name: value for name, value in table.items() if name not in ("format", "checksums")}
    key, _, checksums = str(table.get("checksums", "")).partition("; ")
    return values, {name for name in values if f"{name}:{_checksum(values[name])}" not in checksums.split()}, key


def split_settings(table: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the settings that were named; and if this is a run's record, the defaults that the run had."""
    if not (record := recorded(table)):
        return dict(table), {}
    values, named, key = record
    defaults = {name: value for name, value in values.items() if name not in (*named, *MACHINE_SETTINGS)}
    return {name: value for name, value in values.items() if name in named}, {key: defaults}


def _checksum(plain: object) -> str:
    return f"{zlib.crc32(repr(plain).encode(errors='replace')) & 0xFFFF:04x}"
