"""What an id means to the caller of `a3c.run`, whose registry a fresh interpreter does not have."""

import sys
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id

from envs import atari_protocol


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
