"""Random play on a vector environment or at a game of several agents."""

from typing import NamedTuple

import numpy as np

from envs import TaskError
from envs.infos import numbers_with_cost
from envs.lanes import Step
from envs.seat_lanes import SeatLanes
from envs.vector_lanes import VectorLanes

_STEPS = 32
_GAMES, _MOST_GAME_STEPS = 24, 1000
_OPPOSED = 0.5  # the variance of a team's return over the sum of its seats': 0 for zero-sum, 1 for unrelated seats


class Played(NamedTuple):
    """Some observations; and every step's reward, whether it ended an episode, and the numbers in its `info`."""

    observations: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    infos: list[dict[str, float]]


def play_rows(lanes: VectorLanes | SeatLanes, rng: np.random.Generator, most_bytes: int) -> Played:
    """Return what the first row of a vector environment, or all the seats of one game, have met."""
    spec, followed = lanes.spec, range(lanes.spec.seats)
    step = Step.zeros(spec, lanes.count)
    for lane in range(lanes.count):
        lanes.reset(lane, step.observations[lane])
    actions: np.ndarray = np.zeros((lanes.count, *spec.action_shape), spec.action_dtype)
    observations: list[np.ndarray] = []
    steps: list[list[tuple[float, bool, dict[str, float]]]] = [[] for _ in followed]
    for _ in range(_STEPS):
        acting = lanes.acting.copy()
        _draw_actions(lanes, rng, actions)
        observations += [step.observations[lane].copy() for lane in followed if acting[lane]]
        del observations[max(2, most_bytes // step.observations[0].nbytes) :]
        lanes.step(actions, step)
        ended = step.terminated | step.truncated
        for lane in followed:
            if acting[lane] or ended[lane]:
                steps[lane].append((step.rewards[lane], ended[lane], numbers_with_cost(lanes.info(lane))))
        for lane in np.flatnonzero(ended).tolist():
            lanes.reset(lane, step.observations[lane])
    rewards, ends, infos = zip(*(each for lane in steps for each in lane), strict=True)
    return Played(np.stack(observations), np.array(rewards), np.array(ends), list(infos))


def _draw_actions(lanes: VectorLanes | SeatLanes, rng: np.random.Generator, actions: np.ndarray) -> None:
    """Write a random legal action for each lane whose turn it is."""
    for lane in np.flatnonzero(lanes.acting).tolist():
        actions[lane] = lanes.spec.random_action(rng, None if lanes.masks is None else lanes.masks[lane])


def is_versus(lanes: SeatLanes, rng: np.random.Generator) -> bool:
    """Whether one seat's gain is another's loss: as `metadata["cooperative"]` says, or as random play shows."""
    table, spec = lanes.tables[0], lanes.spec
    declared = getattr(table.env, "metadata", {}).get("cooperative")
    if declared is not None:
        if not isinstance(declared, bool):
            raise TaskError(f'the game\'s metadata["cooperative"] must be True or False, not {declared!r}')
        return not declared
    step = Step.zeros(spec, lanes.count)
    actions: np.ndarray = np.zeros((lanes.count, *spec.action_shape), spec.action_dtype)
    returns, earned = [], np.zeros(spec.seats)
    for _ in range(_MOST_GAME_STEPS):
        _draw_actions(lanes, rng, actions)
        lanes.step(actions, step)
        earned += step.rewards
        ended = np.flatnonzero(step.terminated | step.truncated).tolist()
        is_over = any([lanes.ending(lane).counts for lane in ended])  # noqa: C419 (each must be taken)
        for lane in ended:
            lanes.reset(lane, step.observations[lane])
        if is_over:
            returns.append(earned)
            earned = np.zeros(spec.seats)
        if len(returns) == _GAMES:
            break
    scores = np.array(returns if len(returns) > 1 else [*returns, earned, 0 * earned])
    if len(table.names) == 1 or not np.isfinite(scores).all():
        return False
    if not scores.var(axis=0).any():  # every game went alike, so go by its signs, or else by its kind
        return bool(scores.min() < 0 < scores.max()) if scores.any() else spec.game == "turns"
    return bool(scores.sum(axis=1).var() < _OPPOSED * scores.var(axis=0).sum())
