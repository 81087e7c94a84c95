"""Share an evaluation's games out among processes. They are the same games as one process would play."""

import copy
import itertools
import os
import time
from dataclasses import dataclass, replace

from a3c.config import ENV_FN, Settings
from a3c.errors import BadInput, RunFailed
from a3c.evaluation.agent import Agent
from a3c.evaluation.games import BATCH, play_games
from a3c.evaluation.matches import Contestant
from a3c.evaluation.results import Game, Results
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers
from a3c.processes.child import ProcessChild
from a3c.processes.counters import Command, Counters
from a3c.processes.role import Link
from a3c.seeds import Stream, seed_global_streams, stream
from a3c.tasks.making import close_kept_task, keep_task
from a3c.tasks.registration import registration_of
from a3c.user_code import Portable
from envs import TaskError, TaskSpec

_MOST_ON_A_GPU = 4  # each process there has a context of some hundred MiB
_LEAST_BATCH = 4
_CLOSE_SECONDS = 20.0


def play_on_cores(
    agent: Agent, config: Settings, episodes: int, *, seed: int, greedy: bool | None, device: str, cores: int
) -> Results:
    """As `Agent.play_on`, for a process that is ours."""
    count = min(cores, episodes, cores if device == "cpu" else _MOST_ON_A_GPU)
    if count == 1 or agent.spec.rows:
        return agent.play_on(config, episodes, seed=seed, greedy=greedy, device=device)
    if config.env != ENV_FN and ":" not in config.env and (registration := registration_of(config.env)):
        config = replace(config, code={**config.code, "env_spec": Portable("env_spec", registration)})
    whole = _Share(
        config=config,
        model=copy.deepcopy(agent.model).share_memory(),
        normalisers=copy.deepcopy(agent.normalisers).share_memory(),
        spec=agent.spec,
        opponent=agent.opponent,
        alone=agent.sample.alone,
        games=range(episodes),
        seed=seed,
        greedy=config.eval_greedy if greedy is None else greedy,
        device=device,
        batch=max(BATCH // count, _LEAST_BATCH),
    )
    bounds = itertools.pairwise(episodes * part // count for part in range(count + 1))
    counters = Counters(count, [])
    counters.commands[Command.TASK_HAS_PROCESSES] = agent.sample.starts_processes
    children: list[ProcessChild] = []
    patience = 0.0
    try:
        for row, (first, end) in enumerate(bounds):
            children.append(ProcessChild(replace(whole, games=range(first, end)), counters, row, config.hang_timeout))
        results = _gather(children)
        patience = _CLOSE_SECONDS
        return results
    except (OSError, EOFError) as error:
        raise RunFailed(f"cannot start processes here ({error}): check `ulimit -a`, or run on one core") from None
    finally:
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + patience
        for child in children:
            child.finish(deadline)


def _gather(children: list[ProcessChild]) -> Results:
    shares: dict[int, list[Game]] = {}
    while len(shares) < len(children):
        time.sleep(0.005)
        for row, child in enumerate(children):
            fault = child.fault()
            for message in child.poll():
                if message["kind"] != "games":
                    raise (BadInput if message["kind"] == "refusal" else RunFailed)(message["cause"])
                shares[row] = [Game(*game) for game in message["games"]]
            if fault and row not in shares:
                raise RunFailed(f"a process of the evaluation {fault.cause}\n{fault.trace}".strip())
    return Results([game for row in sorted(shares) for game in shares[row]])


@dataclass(frozen=True, kw_only=True)
class _Share:
    config: Settings
    model: Model
    normalisers: Normalisers
    spec: TaskSpec
    opponent: Contestant | None
    alone: bool  # whether the task allows only one instance in a process
    games: range
    seed: int
    greedy: bool
    device: str
    batch: int

    def start(self, link: Link) -> "_Player":
        return _Player(self, link)


class _Player:
    def __init__(self, share: _Share, link: Link) -> None:
        self._link = link
        self._is_done = False
        os.dup2(2, 1)  # what the task prints is no result
        seed_global_streams(stream(share.seed, Stream.GLOBAL))
        if share.alone:
            keep_task(share.config)
        self._games = play_games(
            share.config,
            share.model,
            share.normalisers,
            spec=share.spec,
            opponent=share.opponent,
            first=share.games.start,
            episodes=len(share.games),
            seed=share.seed,
            greedy=share.greedy,
            device=share.device,
            batch=share.batch,
            beat=link.beat,
        )

    def advance(self) -> bool:
        if self._is_done:
            return False
        try:
            next(self._games)
            return True
        except StopIteration as finished:
            self._link.send({"kind": "games", "games": finished.value.games})
        except (BadInput, TaskError) as error:
            self._link.send({"kind": "refusal", "cause": str(error)})
        except RunFailed as error:
            self._link.send({"kind": "failure", "cause": str(error)})
        self._is_done = True
        return False

    def close(self) -> None:
        self._games.close()
        close_kept_task()
