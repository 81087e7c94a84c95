"""Score fixed weights on whole games."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from a3c.algorithms.masks import masked
from a3c.config import Config
from a3c.engines import Engine, choose_engine, make_engine
from a3c.engines.eager import TorchEngine
from a3c.errors import RunFailed
from a3c.models import Model, Normalisers
from a3c.models.normalisers import without_faults
from a3c.seeds import Stream, stream
from a3c.tasks.making import is_kept, make_lanes
from envs.infos import Means
from envs.lanes import Lanes, Step

BATCH = 32  # games played side by side
HORIZON = 8  # steps that an engine keeps before it starts afresh


class Results(NamedTuple):
    scores: list[float]
    info: dict[str, float]  # the mean of each number that the task reported at the episodes' ends


def play_games(
    config: Config,
    model: Model,
    normalisers: Normalisers,
    *,
    episodes: int,
    seed: int,
    greedy: bool,
    device: str,
    beat: Callable[[], None] = lambda: None,
) -> Generator[None, None, Results]:
    """Play them, yielding often so that the caller can pause or give up.

    Each game has its own random stream, so a seed names the same games whatever their number or the device.
    """
    scores: list[float] = []
    infos = Means()
    batch = 1 if is_kept(config) else BATCH
    for first in range(0, episodes, batch):
        rngs = [stream(seed, Stream.GAME, game) for game in range(first, min(first + batch, episodes))]
        engine = make_player(config, model, len(rngs), device)
        with closing(make_lanes(config, rngs, config.eval_emulator, beat, training=False)) as lanes:
            scores += yield from _play_batch(config, lanes, engine, normalisers, None if greedy else rngs)
            for lane in range(lanes.count):
                infos.add(lanes.ending(lane).info)
    if not math.isfinite(sum(scores)):
        raise RunFailed("an evaluation met a reward that is NaN or infinite")
    return Results(scores, infos.take())


def make_player(config: Config, model: Model, lanes: int, device: str) -> Engine:
    if device == "cpu":
        kind, _ = choose_engine("torch" if config.engine == "torch" else "auto", model)
        return make_engine(kind, model, lanes=lanes, steps=HORIZON)
    return TorchEngine(model, device)


def _play_batch(
    config: Config, lanes: Lanes, engine: Engine, normalisers: Normalisers, rngs: Sequence[np.random.Generator] | None
) -> Generator[None, None, list[float]]:
    """Play one game in each lane. Without random streams, take the best actions."""
    algorithm = config.trainer.make_algorithm(config, lanes.spec)
    normalise = normalisers.observation_map()
    step = Step.zeros(lanes.spec, lanes.count)
    scores = np.array([lanes.reset(lane, step.observations[lane]) for lane in range(lanes.count)])
    state = np.zeros((lanes.count, engine.local.state_size), np.float32)
    actions: np.ndarray = np.zeros((lanes.count, *lanes.spec.action_shape), lanes.spec.action_dtype)
    playing = np.ones(lanes.count, bool)
    for t in range(config.max_frames):  # an Atari game stops itself sooner; this cap is for tasks that never end
        observations, _ = without_faults(step.observations)
        outputs, state = engine.act(normalise(observations), state, t % HORIZON)
        outputs = masked(outputs, lanes.masks)
        for lane in np.flatnonzero(playing).tolist():
            actions[lane] = algorithm.choose(outputs[lane], rngs[lane] if rngs else None)
        lanes.step(actions, step, playing)
        scores[playing] += step.rewards[playing]
        playing &= ~(step.terminated | step.truncated)
        if not playing.any():
            break
        yield
    return scores.tolist()
