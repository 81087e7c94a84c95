"""Score fixed weights at a game of several agents.

Against each other, the weights take one seat in each game, and the seats go round. In a team they take every seat.
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from a3c.algorithms.masks import masked
from a3c.config import Settings
from a3c.engines import Engine
from a3c.errors import RunFailed
from a3c.evaluation.results import Game
from a3c.models.model import Model
from a3c.models.normalisers import Normalisers, without_faults
from envs.lanes import Step
from envs.seat_lanes import SeatLanes


class Contestant(NamedTuple):
    config: Settings
    model: Model
    normalisers: Normalisers
    greedy: bool


class Side:
    """A contestant in the given lanes. Its memory moves only at their turns."""

    def __init__(self, contestant: Contestant, engine: Engine, lanes: SeatLanes) -> None:
        config, _, normalisers, self._greedy = contestant
        self._algorithm = config.trainer.make_algorithm(config, lanes.spec)
        self._normalise = normalisers.observation_map()
        self._engine = engine
        self._lanes = lanes
        self._state = np.zeros((lanes.count, engine.local.state_size), np.float32)

    def look(self, step: Step) -> None:
        self._state[step.terminated | step.truncated] = 0
        outputs, state = self._engine.act(self._normalise(without_faults(step.observations)[0]), self._state, 0)
        np.copyto(self._state, state, where=self._lanes.acting[:, None])
        self._outputs = masked(outputs, self._lanes.masks)

    def choose(self, lane: int, rng: np.random.Generator) -> np.ndarray:
        return self._algorithm.choose(self._outputs[lane], None if self._greedy else rng)


def play_matches(
    lanes: SeatLanes,
    ours: Side,
    theirs: Side | None,
    rngs: Sequence[np.random.Generator],
    *,
    first: int,
    most_steps: int,
    time_is_up: Callable[[], bool],
) -> Generator[None, None, list[Game]]:
    """Play one game at each table, numbered from `first`. Without `theirs`, the other seats play at random."""
    spec, seats = lanes.spec, lanes.spec.seats
    own_seats = (first + np.arange(len(rngs))) % len(lanes.tables[0].names)
    step = Step.zeros(spec, lanes.count)
    for lane in range(lanes.count):
        lanes.reset(lane, step.observations[lane])
    actions: np.ndarray = np.zeros((lanes.count, *spec.action_shape), spec.action_dtype)
    everyone = np.ones(lanes.count, bool)
    infos: list[dict[str, float]] = [{} for _ in rngs]
    for _ in range(most_steps):
        for side in filter(None, (ours, theirs)):
            side.look(step)
        for lane in np.flatnonzero(lanes.acting).tolist():
            game, seat = divmod(lane, seats)
            if player := theirs if lanes.versus and seat != own_seats[game] else ours:
                actions[lane] = player.choose(lane, rngs[game])
            else:
                actions[lane] = spec.random_action(rngs[game], None if lanes.masks is None else lanes.masks[lane])
        lanes.step(actions, step, everyone)
        for lane in np.flatnonzero(step.terminated | step.truncated).tolist():
            infos[lane // seats] |= lanes.ending(lane).info
        if not lanes.acting.any() or time_is_up():
            break
        yield
    if not np.isfinite(lanes.returns).all():
        raise RunFailed("an evaluation met a reward that is NaN or infinite")
    return [_game(lanes, game, int(seat), infos[game]) for game, seat in enumerate(own_seats)]


def _game(lanes: SeatLanes, game: int, seat: int, info: dict[str, float]) -> Game:
    table, returns = lanes.tables[game], lanes.returns[game]
    score = float(returns[seat] if lanes.versus else returns.sum())
    if lanes.versus:
        best_other = np.delete(returns[: len(table.names)], seat).max(initial=-np.inf)
        outcomes = {"won": score > best_other, "drawn": score == best_other, "lost": score < best_other}
        info = info | {name: float(is_so) for name, is_so in outcomes.items()} | {f"as/{table.names[seat]}": score}
    return Game(score, None, lanes.lengths[game], not table.turns, info)
