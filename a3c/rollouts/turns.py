"""Play rollouts in games whose seats take turns."""

from typing import Any

import numpy as np

from a3c.algorithms.algorithm import Algorithm
from a3c.algorithms.masks import masked
from a3c.algorithms.rollout import Experience, Rollout
from a3c.models.normalisers import without_faults
from a3c.rollouts.collector import Collector, Decision
from envs.lanes import Step


class TurnCollector(Collector):
    """A seat's step runs from its action to its next turn, and earns all that the seat is paid in between.

    Each lane's steps are packed one after another, until some lane has `t_max`, and the rest of the others are not
    `valid`. The network then sees the packed lanes once more, so the rollout is like any other. A step that is still
    open moves to the next rollout, where it is the only one that was chosen before the last update.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        spec, lanes = self._lanes.spec, self._lanes.count
        self._present = Step.zeros(spec, lanes)
        self._present.observations[:] = self._played.observations[-1]
        self._actions: np.ndarray = np.zeros((len(self._steps), lanes, *spec.action_shape), spec.action_dtype)
        self._places = np.zeros(lanes, int)  # of each lane's open or next step, in the buffers
        self._is_open = np.zeros(lanes, bool)
        self._states_before = self._states.copy()  # of each open step

    def _play_rollout(self, algorithm: Algorithm) -> Rollout:
        played, places, is_open, t_max = self._played, self._places, self._is_open, self._config.t_max
        first_states = np.where(is_open[:, None], self._states_before, self._states)
        self._move_open_steps()
        bootstraps = np.zeros((t_max, len(places)), np.float32)
        final_observations, final_masks = {}, {}

        while places.max() < t_max:
            self._take_turns(algorithm)
            step = self._present
            played.rewards[places[is_open] + 1, is_open] += step.rewards[is_open]
            ended = np.flatnonzero(step.terminated | step.truncated)
            if len(ended):
                bootstraps[places[ended], ended] = self._values_where_truncated(algorithm, step, 0)[ended]
                played.terminated[places[ended] + 1, ended] = step.terminated[ended]
                played.truncated[places[ended] + 1, ended] = step.truncated[ended]
            for lane in ended.tolist():
                final_observations[int(places[lane]), lane] = step.observations[lane].copy()
                if self._lanes.masks is not None:
                    final_masks[int(places[lane]), lane] = self._lanes.masks[lane].copy()
                self._restart(lane, step.observations[lane])
            closed = is_open & (self._acting() | step.terminated | step.truncated)
            places += closed
            is_open &= ~closed
        self._keep_observations(np.flatnonzero(self._acting()))

        experience = self._experience(final_observations, final_masks, valid=np.arange(t_max)[:, None] < places)
        decisions = self._seen_again(algorithm, experience, first_states)
        return self._assemble(algorithm, decisions, experience, bootstraps, first_states[0])

    def _acting(self) -> np.ndarray:
        assert self._waiting
        return self._waiting.acting

    def _move_open_steps(self) -> None:
        played, lanes = self._played, np.flatnonzero(self._is_open)
        places = self._places[lanes]
        rewards = played.rewards[places + 1, lanes]
        for buffer in (played.observations, self._actions, self._masks):
            if buffer is not None:
                kept = buffer[places, lanes]
                buffer[:] = buffer.dtype == bool  # so padding shows zeros, and allows every action
                buffer[0, lanes] = kept
        for buffer in (played.rewards, played.terminated, played.truncated):
            buffer[:] = 0
        played.rewards[1, lanes] = rewards
        self._places[:] = 0

    def _take_turns(self, algorithm: Algorithm) -> None:
        """Open a step for each seat whose turn it is, and play it."""
        lanes = np.flatnonzero(self._acting())
        actions = self._decide(algorithm, self._present.observations, 0).actions
        self._keep_observations(lanes)
        self._actions[self._places[lanes], lanes] = actions[lanes]
        self._states_before[:, lanes] = self._states[:, lanes]
        self._is_open[lanes] = True
        self._play(actions, self._present)

    def _keep_observations(self, lanes: np.ndarray) -> None:
        self._played.observations[self._places[lanes], lanes] = self._present.observations[lanes]
        if self._masks is not None and self._lanes.masks is not None:
            self._masks[self._places[lanes], lanes] = self._lanes.masks[lanes]

    def _seen_again(self, algorithm: Algorithm, experience: Experience, states: np.ndarray) -> Decision:
        """Make the pass that the gradient is of."""
        if not self._of_bytes:
            observations, faulty = without_faults(experience.observations.swapaxes(0, 1))
            self._inputs[:] = self._normalise(observations.swapaxes(0, 1))
            self._faults = dict.fromkeys(faulty, "observation") | self._faults
        carried = (~(experience.terminated | experience.truncated)).astype(np.float32)
        outputs = target_outputs = masked(self._engine.unroll(self._inputs, states[0], carried), self._masks)
        if self._target:
            target_outputs = masked(self._target.unroll(self._inputs, states[1], carried), self._masks)
        actions = algorithm.choose(outputs, self._rng)
        was_played = np.arange(len(actions))[:, None] < self._places + self._is_open
        actions[was_played] = self._actions[was_played]
        return Decision(outputs, target_outputs, actions)
