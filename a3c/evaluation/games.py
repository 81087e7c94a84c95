"""Score fixed weights on whole games."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from a3c.algorithms.masks import masked
from a3c.config import Settings
from a3c.engines import Engine, make_engine
from a3c.engines.choice import choose_engine
from a3c.engines.eager import TorchEngine
from a3c.errors import RunFailed
from a3c.evaluation.matches import Contestant, Side, play_matches
from a3c.evaluation.results import Game, Results
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers, without_faults
from a3c.seeds import GlobalStreams, Stream, seed_global_streams, stream
from a3c.tasks.making import is_kept, make_lanes
from envs import TaskError, TaskSpec
from envs.infos import cost_in
from envs.lanes import Lanes, Step
from envs.seat_lanes import SeatLanes

BATCH = 32  # games played side by side
HORIZON = 8  # steps that an engine keeps before it starts afresh
_TURN_SECONDS = 0.005  # of play between two yields


def play_games(
    config: Settings,
    model: Model,
    normalisers: Normalisers,
    *,
    episodes: int,
    seed: int,
    greedy: bool,
    device: str,
    spec: TaskSpec | None = None,
    opponent: Contestant | None = None,
    first: int = 0,
    batch: int = BATCH,
    beat: Callable[[], None] = lambda: None,
    time_is_up: Callable[[], bool] = lambda: False,
) -> Generator[None, None, Results]:
    """Play the games from number `first` on, yielding often so that the caller can pause or give up.

    Each game has its own random streams, so a seed names the same games whatever their number, the device or the
    process. Only the rows of a vector environment that cannot be made with a single one share a stream. The caller's
    global generators are left as they were. `spec` is what the first try found.
    """
    games: list[Game] = []
    batch = 1 if is_kept(config) else spec.rows if spec and spec.rows else batch
    ours = Contestant(config, model, normalisers, greedy)
    while len(games) < episodes:
        numbers = range(first + len(games), first + min(len(games) + batch, episodes))
        rngs = [stream(seed, Stream.GAME, number) for number in numbers]
        if spec and spec.game:
            steps = _play_games_of_seats(
                ours, opponent, spec, seed, numbers, device=device, beat=beat, time_is_up=time_is_up
            )
        else:
            steps = _play_batch(ours, spec, rngs, device=device, beat=beat, time_is_up=time_is_up)
        may_draw = len(rngs) == 1 or bool(spec and spec.rows)
        played = yield from _in_turns(steps, stream(seed, Stream.GLOBAL, numbers[0]), may_draw=may_draw)
        if played is None:  # games side by side would share the global generators, so each needs them to itself
            batch = 1
            continue
        if time_is_up() and not all(game.finished for game in played):
            return Results(games or played, cut_short=True)  # a batch's finished games alone would be its short ones
        games += played
        if time_is_up() and len(games) < episodes:
            return Results(games, cut_short=True)
    return Results(games)


def make_player(config: Settings, model: Model, lanes: int, device: str) -> Engine:
    if device == "cpu":
        kind, _ = choose_engine("torch" if config.engine == "torch" else "auto", model)
        return make_engine(kind, model, lanes=lanes, steps=HORIZON)
    return TorchEngine(model, device)


def _in_turns(
    steps: Generator[None, None, list[Game]], rng: np.random.Generator, *, may_draw: bool
) -> Generator[None, None, list[Game] | None]:
    """Run `steps` with the global generators seeded from `rng`. Return None if it draws from them and may not."""
    with GlobalStreams.capture():
        seed_global_streams(rng)
        streams = seeded = GlobalStreams.capture()
    played = None
    with contextlib.closing(steps):
        while True:
            with GlobalStreams.capture():
                streams.restore()
                end = time.monotonic() + _TURN_SECONDS
                try:
                    next(steps)
                    while time.monotonic() < end:
                        next(steps)
                except StopIteration as finished:
                    played = finished.value
                streams = GlobalStreams.capture()
                if streams != seeded and not may_draw:
                    steps.close()
                    return None
            if played is not None:
                return played
            yield


def _play_games_of_seats(
    ours: Contestant,
    opponent: Contestant | None,
    spec: TaskSpec,
    seed: int,
    numbers: range,
    *,
    device: str,
    beat: Callable[[], None],
    time_is_up: Callable[[], bool],
) -> Generator[None, None, list[Game]]:
    """With an opponent, each game is also played against random play, and that one's results go into its `info`."""

    def against(rival: Contestant | None) -> Generator[None, None, list[Game]]:
        rngs = [stream(seed, Stream.GAME, number) for number in numbers]
        with contextlib.closing(make_lanes(ours.config, rngs, beat=beat, training=False, spec=spec)) as lanes:
            assert isinstance(lanes, SeatLanes)
            us = Side(ours, make_player(ours.config, ours.model, lanes.count, device), lanes)
            them = Side(rival, make_player(rival.config, rival.model, lanes.count, device), lanes) if rival else None
            limits: dict[str, Any] = {"most_steps": ours.config.max_frames, "time_is_up": time_is_up}
            return (yield from play_matches(lanes, us, them, rngs, first=numbers[0], **limits))

    games = yield from against(opponent)
    if opponent:
        for game, other in zip(games, (yield from against(None)), strict=True):
            if other.finished:
                results = {"score": other.score} | {name: other.info[name] for name in ("won", "drawn", "lost")}
                game.info.update({f"against_random/{name}": number for name, number in results.items()})
    return games


def _play_batch(
    ours: Contestant,
    spec: TaskSpec | None,
    rngs: Sequence[np.random.Generator],
    *,
    device: str,
    beat: Callable[[], None],
    time_is_up: Callable[[], bool],
) -> Generator[None, None, list[Game]]:
    """Play one game with each random stream, and yield after each step."""
    config, model, normalisers, greedy = ours
    with contextlib.closing(make_lanes(config, rngs, config.eval_emulator, beat, training=False, spec=spec)) as lanes:
        engine = make_player(config, model, lanes.count, device)
        algorithm = config.trainer.make_algorithm(config, lanes.spec)
        normalise = normalisers.observation_map()
        step = Step.zeros(lanes.spec, lanes.count)
        scores = np.array([lanes.reset(lane, step.observations[lane]) for lane in range(lanes.count)])
        costs: dict[int, float] = {}
        lengths = np.zeros(lanes.count, int)
        state = np.zeros((lanes.count, engine.local.state_size), np.float32)
        actions: np.ndarray = np.zeros((lanes.count, *lanes.spec.action_shape), lanes.spec.action_dtype)
        playing = np.arange(lanes.count) < len(rngs)
        for t in range(config.max_frames):  # an Atari game stops itself sooner; this cap is for tasks that never end
            observations, _ = without_faults(step.observations)
            outputs, state = engine.act(normalise(observations), state, t % HORIZON)
            outputs = masked(outputs, lanes.masks)
            active = np.flatnonzero(playing).tolist()
            for lane in active:
                actions[lane] = algorithm.choose(outputs[lane], None if greedy else rngs[lane])
            lanes.step(actions, step, playing)
            scores[playing] += step.rewards[playing]
            lengths += playing
            for lane in active:
                if (cost := _cost_of(lanes.info(lane))) is not None:
                    costs[lane] = costs.get(lane, 0.0) + cost
            playing &= ~(step.terminated | step.truncated)
            if not playing.any() or time_is_up():
                break
            yield
        return _games(config, lanes, scores=scores, costs=costs, lengths=lengths, playing=playing)[: len(rngs)]


def _cost_of(info: Any) -> float | None:
    try:
        return cost_in(info)
    except TaskError:  # to a task that is not trained on its cost, the key may mean anything
        return None


def _games(
    config: Settings,
    lanes: Lanes,
    *,
    scores: np.ndarray,
    costs: dict[int, float],
    lengths: np.ndarray,
    playing: np.ndarray,
) -> list[Game]:
    if not math.isfinite(scores.sum()):
        raise RunFailed("an evaluation met a reward that is NaN or infinite")
    if config.trainer.minimises_cost and not math.isfinite(sum(costs.values())):
        raise RunFailed("an evaluation met a cost that is NaN or infinite")
    return [
        Game(scores[lane].item(), costs.get(lane), lengths[lane].item(), not playing[lane], lanes.ending(lane).info)
        for lane in range(lanes.count)
    ]
