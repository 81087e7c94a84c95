"""What an id means in this process. Any program may register it anew, so another may know it as another task."""

import functools
import sys
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id

from envs.atari.names import atari_protocol


def registration_of(env_id: str) -> EnvSpec | None:
    """Return the entry that `gymnasium.make` would use here, unless the id is an Atari game's or is yet to load."""
    module, _, name = env_id.rpartition(":")
    if atari_protocol(env_id) or (module and module not in sys.modules):
        return None
    try:
        namespace, task, version = parse_env_id(name)
    except gymnasium.error.Error:
        return None
    spec = gymnasium.registry.get(name)
    if spec is None and version is None:
        spec = gymnasium.registry.get(get_env_id(namespace, task, find_highest_version(namespace, task)))
    if spec and isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)  # since another process has another __main__
        return replace(spec, entry_point=creator)
    return spec


def describe(spec: EnvSpec | None) -> str:
    """Say what an entry makes, in words that are the same in every process. They are empty for no entry."""
    if spec is None:
        return ""
    parts = [_call(spec.entry_point, spec.kwargs)]
    parts += [f"in {_call(wrapper.entry_point, wrapper.kwargs or {})}" for wrapper in spec.additional_wrappers]
    if spec.max_episode_steps:
        parts.append(f"for {spec.max_episode_steps} steps")
    return " ".join(parts)


def _call(maker: Any, keywords: Mapping[str, Any]) -> str:
    arguments = []
    while isinstance(maker, functools.partial):
        arguments += list(map(_value, maker.args))
        maker, keywords = maker.func, {**maker.keywords, **keywords}
    arguments += [f"{key}={_value(value)}" for key, value in sorted(keywords.items()) if key != "render_mode"]
    return f"{_name(maker)}({', '.join(arguments)})"


def _name(maker: Any) -> str:
    """A user's module is left out, since a script's `__main__` has another name when it is imported."""
    if isinstance(maker, str):
        module, _, name = maker.partition(":")
    else:
        named = maker if hasattr(maker, "__name__") else type(maker)
        module, name = getattr(named, "__module__", None) or "", named.__name__
    return f"gymnasium.{name}" if module.startswith("gymnasium.") else name


def _value(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        text = "{" + ", ".join(sorted(f"{_value(key)}: {_value(inner)}" for key, inner in value.items())) + "}"
    elif isinstance(value, set | frozenset):
        text = "{" + ", ".join(sorted(map(_value, value))) + "}"
    elif isinstance(value, list | tuple):
        text = "[" + ", ".join(map(_value, value)) + "]"
    elif isinstance(value, str) and value.startswith("/"):  # such as a model's file, which moves with its package
        text = repr(value.rpartition("/")[2])
    elif value is None or isinstance(value, str | int | float):
        text = repr(value)
    else:  # its repr may hold its address
        text = _name(value)
    return text if len(text) <= 80 else f"{text[:60]}... (checksum {zlib.crc32(text.encode()):08x})"
