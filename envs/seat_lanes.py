"""The seats of several games as `Lanes`: those of the first game, then those of the second, and so on."""

from collections.abc import Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import numpy as np

from envs.actions import Actions
from envs.gathering import Gatherer
from envs.gym_task import spec_of
from envs.infos import numbers_in
from envs.lanes import Ending, Step, WaitingLanes
from envs.masks import MaskReader
from envs.observations import Observations
from envs.tables import Table, View
from envs.task import TaskError


class SeatLanes(WaitingLanes):
    """A seat's episode runs from its first turn until it leaves, and it is paid in whichever step the game tells it.

    `returns` [games, seats] and `lengths` [games] are of the games so far. A game that is over starts again, unless
    the caller names the lanes that are `playing`. A whole game's score is its team's return, or with `versus` the first
    seat's. `options` are those of `Observations`.
    """

    def __init__(
        self, tables: Sequence[Table], rngs: Sequence[np.random.Generator], action_mask: str, **options: Any
    ) -> None:
        first = tables[0]
        self.tables = tables
        self.versus = False
        self.actions = Actions(first.action_space)
        self._reader = MaskReader(first, action_mask, self.actions)
        self.encoding = Observations(first.observation_space, mask_key=self._reader.key, **options)
        for table, rng in zip(tables, rngs, strict=True):
            table.reset(int(rng.integers(2**31)))
        self._reader.find(next(iter(first.turns.values())).info)
        agents = f"{len(first.names)} agents {'in turns' if first.kind == 'turns' else 'in parallel'}"
        stages = [f"{name_of_game(first.env)}, {agents}"]
        spec = spec_of(self.encoding, self.actions, self._reader, stages, seats=first.seats, game=first.kind)
        super().__init__(spec, len(tables) * first.seats)

        self.returns = np.zeros((len(tables), first.seats))
        self.lengths = [0] * len(tables)
        self._present = Gatherer(self.encoding, self._reader, spec, self.count)
        self._firsts = Gatherer(self.encoding, self._reader, spec, self.count)
        self._playing: list[set[int]] = [set() for _ in tables]  # the seats that are in an episode
        self._infos: list[Any] = [{}] * self.count
        self._endings: dict[int, Ending] = {}
        for game in range(len(tables)):
            self._begin(game)
        self._encode_firsts()

    def step(self, actions: np.ndarray, out: Step, playing: np.ndarray | None = None) -> None:
        began, theirs_before = perf_counter(), self._their_seconds()
        seats, chosen = self.spec.seats, actions.tolist()
        for array in (out.rewards, out.terminated, out.truncated, self.acting, self._next_acting):
            array[:] = 0
        begun = False
        for game, table in enumerate(self.tables):
            first = game * seats
            if not table.turns or (playing is not None and not playing[first]):
                continue
            self._playing[game] |= table.turns.keys()
            table.step({seat: self.actions.decode(chosen[first + seat]) for seat in table.turns})
            self.lengths[game] += 1
            self._take(game, out)
            if not table.turns and playing is None:
                table.reset()
                self._begin(game)
                begun = True

        self._present.encode(out.observations)
        if self.masks is not None:
            self.masks[:] = self._present.masks(self.acting)
        ended = out.terminated | out.truncated
        out.observations[~(self.acting | ended)] = 0
        if begun:
            self._encode_firsts()
            for lane in np.flatnonzero(self._next_acting & ~ended).tolist():  # the caller resets the others
                self.reset(lane, out.observations[lane])
        self.preprocess_seconds += perf_counter() - began - (self._their_seconds() - theirs_before)

    def info(self, lane: int) -> Any:
        return self._infos[lane]

    def ending(self, lane: int) -> Ending:
        return self._endings.pop(lane, None) or Ending({}, counts=False)

    def close(self) -> None:
        with ExitStack() as closing:
            for table in self.tables:
                closing.callback(table.env.close)

    def _take(self, game: int, out: Step) -> None:
        """Write what one game's step has brought."""
        table, playing, first = self.tables[game], self._playing[game], game * self.spec.seats
        for seat, reward in table.rewards.items():
            self.returns[game, seat] += reward
            if seat in playing:  # what comes before a seat's first action belongs to none
                out.rewards[first + seat] = reward
        for seat, view in table.turns.items():
            self._put(self._present, first + seat, view)
            self.acting[first + seat] = True

        leavers = {seat: view for seat, view in table.leavers.items() if seat in playing}
        if not table.turns:
            leavers = dict.fromkeys(playing, View(None, {}, terminated=True)) | leavers
        for seat, view in leavers.items():
            self._put(self._present, first + seat, view)
            out.terminated[first + seat], out.truncated[first + seat] = view.terminated, view.truncated
            playing.remove(seat)
        if not table.turns:
            seat, returns = min(leavers), self.returns[game]
            score = float(returns[0] if self.versus else returns.sum())
            self._endings[first + seat] = Ending(numbers_in(leavers[seat].info), score, self.lengths[game])

    def _begin(self, game: int) -> None:
        table, first = self.tables[game], game * self.spec.seats
        self.returns[game], self.lengths[game] = 0, 0
        for seat, reward in table.rewards.items():
            self.returns[game, seat] = reward
        for seat, view in table.turns.items():
            self._put(self._firsts, first + seat, view)
            self._next_acting[first + seat] = True

    def _encode_firsts(self) -> None:
        self._firsts.encode(self._next_observations)
        if self.masks is not None:
            self._next_masks[:] = self._firsts.masks(self._next_acting)

    def _put(self, gatherer: Gatherer, lane: int, view: View) -> None:
        observation, info, terminated, truncated = view
        if gatherer is self._present:
            self._infos[lane] = info
        if observation is None and (terminated or truncated):
            return
        try:
            gatherer.put(lane, observation)
            if gatherer.takes_masks:
                gatherer.put_mask(lane, self._reader.value(observation, info), terminated or truncated)
            elif info and self.masks is None:
                self._reader.refuse_late_mask(info)
        except TaskError as error:
            call = "step" if gatherer is self._present else "reset"
            raise TaskError(f"for seat {lane % self.spec.seats} after the game's {call}(), {error}") from None

    def _their_seconds(self) -> float:
        return sum(table.seconds for table in self.tables)


def name_of_game(env: Any) -> str:
    return getattr(env, "metadata", {}).get("name") or type(env.unwrapped).__name__
