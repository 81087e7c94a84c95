"""A worker's own memory of what its lanes have played."""

import math
from typing import NamedTuple

import numpy as np

from a3c.algorithms import Rollout
from envs import TaskSpec

_BOOKKEEPING_BYTES = 7  # a reward and three flags


def bytes_per_step(spec: TaskSpec) -> int:
    frame = math.prod(spec.frame_shape) * np.dtype(spec.dtype).itemsize
    return frame + 4 * math.prod(spec.action_shape) + _mask_size(spec) + _BOOKKEEPING_BYTES


def _mask_size(spec: TaskSpec) -> int:
    return sum(spec.choices) if spec.masked else 0


class Transitions(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # the task's own
    goes_on: np.ndarray  # false where the return ended; after a truncation it goes on, to the last observation
    next_observations: np.ndarray
    masks: np.ndarray | None
    next_masks: np.ndarray | None


class _Seen(NamedTuple):
    observation: np.ndarray
    mask: np.ndarray  # empty if the task has none


class Replay:
    """A ring of slots for each lane. A slot holds an observation and the step from it to the next slot.

    Of a stack of frames only the newest is kept, since the slots before it hold the others. `steps` counts the usable
    steps that were stored, including those since overwritten.
    """

    def __init__(self, spec: TaskSpec, lanes: int, slots: int, life_loss_ends_return: bool) -> None:
        self._spec = spec
        self._life_loss_ends_return = life_loss_ends_return
        self._slots = max(slots, 4 * spec.stack)
        shape = (lanes, self._slots)
        self._frames = np.zeros((*shape, *spec.frame_shape), spec.dtype)
        self._actions = np.zeros((*shape, *spec.action_shape), np.float32 if spec.controls else np.int32)
        self._masks = np.zeros((*shape, _mask_size(spec)), bool)
        self._rewards = np.zeros(shape, np.float32)
        self._goes_on = np.zeros(shape, bool)
        self._usable = np.zeros(shape, bool)
        self._depth = np.zeros(shape, np.uint8)  # how many earlier slots belong to this one's stack
        self._written = [0] * lanes
        self._finite = [False] * lanes  # whether each lane's newest observation is
        self._in_episode = [False] * lanes  # whether each lane's next step starts from its newest observation
        self._arrays = {
            name: getattr(self, f"_{name}")
            for name in ("frames", "actions", "masks", "rewards", "goes_on", "usable", "depth")
        }
        self.slot_type = np.dtype([(name, array.dtype, array.shape[2:]) for name, array in self._arrays.items()])
        self.lanes = lanes
        self.steps = 0

    def store(self, rollout: Rollout) -> None:
        """Add a rollout that has just been played. It must follow the last one."""
        played = rollout.experience
        assert played is not None
        ends = played.terminated | played.life_lost if self._life_loss_ends_return else played.terminated
        masks = np.empty((len(ends) + 1, len(self._written), 0), bool) if played.masks is None else played.masks
        valid = np.ones((len(ends) + 1, self.lanes), bool)
        if played.valid is not None:
            valid[:-1] = played.valid
        valid[-1] = not self._spec.vector and not self._spec.game  # lanes that may wait show it only in their next step
        for (t, lane), reward in np.ndenumerate(played.rewards):
            if not valid[t, lane]:
                continue
            if not self._in_episode[lane]:
                self._put(lane, _Seen(played.observations[t, lane], masks[t, lane]), depth=0)
            following = last = _Seen(played.observations[t + 1, lane], masks[t + 1, lane])
            if (t, lane) in played.final_observations:
                last = _Seen(played.final_observations[t, lane], played.final_masks.get((t, lane), following.mask))
            self._add(lane, rollout.actions[t, lane], reward, bool(ends[t, lane]), last)
            self._in_episode[lane] = last is following or valid[t + 1, lane]
            if last is not following and valid[t + 1, lane]:
                self._put(lane, following, depth=0)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Transitions | None:
        """Draw uniformly from all lanes. Return None if there is next to nothing to draw."""
        count = math.prod(shape)
        filled = min(max(self._written), self._slots)
        for surplus in (2, 4, 64):  # some slots are unusable, so draw more than are needed
            lanes, slots = np.divmod(rng.integers(len(self._written) * filled, size=surplus * count), filled)
            usable = np.flatnonzero(self._usable[lanes, slots])[:count]
            if len(usable) == count:
                return self._transitions(lanes[usable].reshape(shape), slots[usable].reshape(shape))
        return None

    def filled(self, lane: int) -> int:
        return min(self._written[lane], self._slots)

    def slots_of(self, lane: int) -> np.ndarray:
        """Return a copy of a lane's slots, oldest first, as records of `slot_type`."""
        order = np.arange(self._written[lane] - self.filled(lane), self._written[lane]) % self._slots
        slots = np.empty(len(order), self.slot_type)
        for name, array in self._arrays.items():
            slots[name] = array[lane, order]
        return slots

    def fill(self, lane: int, slots: np.ndarray) -> None:
        """Start an empty lane with the newest of these slots, which may be any stretch of several lanes' in a row."""
        slots = slots[-self._slots :]
        count = self._written[lane] = len(slots)
        for name, array in self._arrays.items():
            array[lane, :count] = slots[name]
        # The stretch may have cut off the frames of its first stacks, and the observation after its last step.
        places = np.arange(count)
        self._usable[lane, :count] &= (slots["depth"] <= places) & (places < count - 1)
        self.steps += int(self._usable[lane].sum())

    def _add(self, lane: int, action: np.ndarray, reward: float, ends_return: bool, seen: _Seen) -> None:
        at = lane, (self._written[lane] - 1) % self._slots
        began_finite = self._finite[lane]
        self._put(lane, seen, depth=min(self._depth[at] + 1, self._spec.stack - 1))
        if began_finite and self._finite[lane] and math.isfinite(reward):
            self._actions[at] = action
            self._rewards[at] = reward
            self._goes_on[at] = not ends_return
            self._usable[at] = True
            self.steps += 1

    def _put(self, lane: int, seen: _Seen, depth: int) -> None:
        slot = self._written[lane] % self._slots
        self._frames[lane, slot] = self._spec.newest_frame(seen.observation)
        self._masks[lane, slot] = seen.mask
        self._depth[lane, slot] = depth
        for lost in range(slot, slot + self._spec.stack):  # the oldest stacks lose a frame with this
            self._usable[lane, lost % self._slots] = False
        self._finite[lane] = self._spec.dtype == "uint8" or math.isfinite(seen.observation.sum())
        self._written[lane] += 1

    def _transitions(self, lanes: np.ndarray, slots: np.ndarray) -> Transitions:
        following = (slots + 1) % self._slots
        return Transitions(
            observations=self._observations(lanes, slots),
            actions=self._actions[lanes, slots].astype(self._spec.action_dtype, copy=False),
            rewards=self._rewards[lanes, slots],
            goes_on=self._goes_on[lanes, slots],
            next_observations=self._observations(lanes, following),
            masks=self._masks[lanes, slots] if self._spec.masked else None,
            next_masks=self._masks[lanes, following] if self._spec.masked else None,
        )

    def _observations(self, lanes: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self._spec.stack == 1:
            return self._frames[lanes, slots]
        depth = self._depth[lanes, slots]  # an episode's first frame fills its whole stack
        ages = reversed(range(self._spec.stack))
        return np.stack([self._frames[lanes, slots - np.minimum(age, depth)] for age in ages], axis=-1)
