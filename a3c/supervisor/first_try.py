"""Try the task before a run depends on it. It may do anything to its process, so it gets one of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from a3c.config import Settings, TaskSettings
from a3c.process_setup import go_home
from a3c.processes.isolated import ChildFailed, call_isolated
from a3c.tasks.making import close_kept_task
from a3c.tasks.sample import Sample, seeded_sample, try_second_instance
from envs import TaskSpec


def try_task(config: Settings, check_size: Callable[[TaskSpec], None] | None) -> Sample:
    """Only a task that twice brings its process down while a second instance is made counts as allowing just one."""
    sample = partial(seeded_sample, config, check_size=check_size, rows=config.envs_per_worker)
    if config.workers == 0 or (config.protocol and not config.train_wrappers):
        tried = sample()
        go_home()
        return tried

    def in_a_child(try_second: Callable[[TaskSettings], str]) -> Sample:
        call = partial(sample, try_second=try_second)
        return call_isolated(f"the first try of {config.env}", call, close_kept_task, config.hang_timeout)

    is_making_second = torch.zeros((), dtype=torch.bool).share_memory_()  # it outlasts any way in which a child dies
    watched = partial(_watched, is_making_second)
    try:
        return in_a_child(watched)
    except ChildFailed as failure:
        first_failure = f"{failure}\nA second try went well, but a worker may meet the same fault."
    is_making_second.fill_(False)
    try:
        tried = in_a_child(watched)
    except ChildFailed as failure:
        if not is_making_second:
            raise
        return in_a_child(partial(_known, str(failure).splitlines()[0]))
    return replace(tried, spec=replace(tried.spec, caveats=(*tried.spec.caveats, first_failure)))


def _watched(is_making_second: torch.Tensor, config: TaskSettings) -> str:
    is_making_second.fill_(True)
    why_alone = try_second_instance(config)
    is_making_second.fill_(False)
    return why_alone


def _known(why_alone: str, config: TaskSettings) -> str:
    return why_alone
