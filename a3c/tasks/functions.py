"""A task that a function makes: `env_fn`, or the one that `--env module:function` names."""

import importlib
import inspect
from collections.abc import Callable

from a3c.config import ENV_FN, TaskSettings
from a3c.tasks.registration import registration_of
from a3c.user_code import refuse_hidden


def function_of(config: TaskSettings) -> Callable[..., object] | None:
    """Return it, if there is one. An id of the same name that the module registers comes first."""
    if config.env == ENV_FN:
        return config.code["env_fn"].load()
    module, _, name = config.env.rpartition(":")
    if not module or not name.isidentifier() or "env_spec" in config.code or config.named_game:
        return None
    refuse_hidden(module)
    try:
        function = getattr(importlib.import_module(module), name, None)
    except ImportError:  # which making it as an id reports
        return None
    return function if callable(function) and registration_of(config.env) is None else None


def takes_rows(config: TaskSettings) -> bool:
    """Whether the function has a parameter `num_envs` that the user has not given a value."""
    function = function_of(config)
    if function is None or "num_envs" in config.env_kwargs or "num_envs" in getattr(function, "keywords", ()):
        return False
    try:
        return "num_envs" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # a function in C need not show its signature
        return False
