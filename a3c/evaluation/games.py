"""Score fixed weights on whole games."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from a3c.config import Config
from a3c.engines import Engine, choose_engine, make_engine
from a3c.engines.eager import TorchEngine
from a3c.errors import RunFailed
from a3c.models import Model, Normalisers
from a3c.rollouts.collector import without_faults
from a3c.seeds import Stream, stream
from a3c.tasks.making import make_task
from a3c.trainers.parts import make_algorithm

BATCH = 32  # games played side by side
HORIZON = 8  # steps that an engine keeps before it starts afresh


def play_games(
    config: Config, model: Model, normalisers: Normalisers, *, episodes: int, seed: int, greedy: bool, device: str
) -> Generator[None, None, list[float]]:
    """Return each game's score, yielding often so that the caller can pause or give up.

    Each game has its own random stream, so a seed names the same games whatever their number or the device.
    """
    scores: list[float] = []
    for first in range(0, episodes, BATCH):
        rngs = [stream(seed, Stream.GAME, game) for game in range(first, min(first + BATCH, episodes))]
        engine = make_player(config, model, len(rngs), device)
        scores += yield from _play_batch(config, engine, normalisers, rngs, greedy)
    if not math.isfinite(sum(scores)):
        raise RunFailed("an evaluation met a reward that is NaN or infinite")
    return scores


def make_player(config: Config, model: Model, lanes: int, device: str) -> Engine:
    if device == "cpu":
        kind, _ = choose_engine("torch" if config.engine == "torch" else "auto", model)
        return make_engine(kind, model, lanes=lanes, steps=HORIZON)
    return TorchEngine(model, device)


def _play_batch(
    config: Config, engine: Engine, normalisers: Normalisers, rngs: Sequence[np.random.Generator], greedy: bool
) -> Generator[None, None, list[float]]:
    tasks = []
    try:
        for rng in rngs:
            tasks.append(make_task(config, rng))
            yield
        scores = [task.reset() for task in tasks]
        observations = np.stack([task.observation for task in tasks])
        state = np.zeros((len(tasks), engine.local.state_size), np.float32)
        algorithm, normalise = make_algorithm(config, tasks[0].spec), normalisers.observation_map()
        playing = list(range(len(tasks)))
        # An Atari game stops itself sooner. This cap is for tasks that never end.
        for step in range(config.max_frames):
            outputs, state = engine.act(normalise(without_faults(observations)[0]), state, step % HORIZON)
            for game in playing.copy():
                outcome = tasks[game].step(algorithm.choose(outputs[game], None if greedy else rngs[game]).tolist())
                observations[game] = tasks[game].observation
                scores[game] += outcome.reward
                if outcome.terminated or outcome.truncated:
                    playing.remove(game)
            if not playing:
                break
            yield
        return scores
    finally:
        for task in tasks:
            task.close()
