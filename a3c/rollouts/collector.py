"""Play rollouts in several lanes at once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

import numpy as np

from a3c.algorithms import Rollout
from a3c.algorithms.algorithm import Algorithm
from a3c.algorithms.masks import masked
from a3c.algorithms.rollout import Experience
from a3c.config import Settings
from a3c.engines.engine import Engine
from a3c.models.normalisers import LIMIT, Moments, Normalisers, without_faults
from a3c.rollouts.rewards import Freaks, RunningReturns, clipped, ends_return, learning_rewards
from envs.lanes import Lanes, Step, WaitingLanes

_Finals = dict[tuple[int, int], np.ndarray]


class Episode(NamedTuple):
    score: float
    length: int
    info: dict[str, float]


@dataclass
class Report:
    """What a collector has seen that the supervisor should know."""

    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    episodes: list[Episode] = field(default_factory=list)  # that have ended
    moments: list[tuple[str, Moments]] = field(default_factory=list)  # for the normalisers, by name


class Decision(NamedTuple):
    """What the networks made of one observation in each lane, or of all those of a rollout."""

    outputs: np.ndarray
    target_outputs: np.ndarray  # the same, where no target network was asked
    actions: np.ndarray


class Collector:
    """Plays `t_max` steps at a time in all of a worker's lanes, with that worker's copy of the weights.

    target: a second network, whose outputs the algorithm's `value` gets. With `target_only_at_cuts` it is asked only
        where a return is cut, unless it has a memory to keep up.
    beat: is called at every step, so that a slow task's rollout is not taken for a hang.
    after_step: is called with each step's rewards, while the lanes still hold its `info`.
    """

    def __init__(
        self,
        config: Settings,
        lanes: Lanes,
        engine: Engine,
        normalisers: Normalisers,
        rng: np.random.Generator,
        *,
        target: Engine | None = None,
        target_only_at_cuts: bool = False,
        beat: Callable[[], None] = lambda: None,
        after_step: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        self._config = config
        self._lanes = lanes
        self._waiting = lanes if isinstance(lanes, WaitingLanes) else None
        self._engine = engine
        self._normalisers = normalisers
        self._rng = rng
        self._target = target
        self._target_follows = not target_only_at_cuts or engine.local.state_size > 0
        self._beat = beat
        self._after_step = after_step

        # Row 0 of these buffers is the step before the rollout, of which only the observation matters.
        rows = config.t_max + 1
        self._played = Step(*(np.stack([array] * rows) for array in Step.zeros(lanes.spec, lanes.count)))
        self._steps = [Step(*(array[row] for array in self._played)) for row in range(rows)]
        self._of_bytes = lanes.spec.dtype == "uint8"  # these can hold no NaN, and are never normalised
        self._inputs = self._played.observations if self._of_bytes else self._played.observations.copy()

        self._masks = None if lanes.masks is None else np.stack([lanes.masks] * rows)

        # The online and the target network's states before the present observations, and after them. Being NumPy,
        # they keep no graph, so a state is carried from rollout to rollout but no gradient is.
        self._states = np.zeros((2, lanes.count, engine.local.state_size), np.float32)
        self._next_states = self._states.copy()

        latest = self._played.observations[-1]
        self._scores = np.array([lanes.reset(lane, latest[lane]) for lane in range(lanes.count)])
        self.acted = np.ones(lanes.count, bool)  # the lanes whose action counted in the last step
        self._step_count = 0
        self._episode_starts = np.zeros(lanes.count, int)  # by that count, less the steps that each lane has sat out
        self._returns = RunningReturns(config.gamma, lanes.count)
        self._freaks = Freaks(config)
        self._faults: dict[int, str] = {}
        self._task_seconds = 0.0
        self._report = Report()

    def collect(self, algorithm: Algorithm) -> Rollout:
        """Play one rollout. The engine is left holding its pass, ready for `backward`."""
        began = perf_counter()
        preprocessed_before = self._lanes.preprocess_seconds
        self._faults = {}
        self._task_seconds = 0.0
        self._normalise = self._normalisers.observation_map()
        rollout = self._play_rollout(algorithm)
        self._count(rollout, perf_counter() - began, self._lanes.preprocess_seconds - preprocessed_before)
        return rollout

    def take_report(self) -> Report:
        """Return what has been seen since the last call."""
        report, self._report = self._report, Report()
        return report

    def _play_rollout(self, algorithm: Algorithm) -> Rollout:
        t_max, played = self._config.t_max, self._played
        played.observations[0] = played.observations[-1]
        first_state = self._states[0].copy()
        bootstraps = np.zeros((t_max, self._lanes.count), np.float32)
        valid = np.ones(bootstraps.shape, bool)
        final_observations, final_masks = {}, {}

        decisions = [self._decide_and_keep(algorithm, 0)]
        for t, step in enumerate(self._steps[1:]):
            self._play(decisions[t].actions, step)
            valid[t] = self.acted
            ended = (step.terminated | step.truncated).nonzero()[0].tolist()
            if ended:
                bootstraps[t] = self._values_where_truncated(algorithm, step, t + 1)
            for lane in ended:
                final_observations[t, lane] = step.observations[lane].copy()
                if self._lanes.masks is not None:
                    final_masks[t, lane] = self._lanes.masks[lane].copy()
                self._restart(lane, step.observations[lane])
            decisions.append(self._decide_and_keep(algorithm, t + 1))

        experience = self._experience(final_observations, final_masks, valid)
        stacked = Decision(*map(np.array, zip(*decisions, strict=True)))
        return self._assemble(algorithm, stacked, experience, bootstraps, first_state)

    def _experience(self, final_observations: _Finals, final_masks: _Finals, valid: np.ndarray) -> Experience:
        played = self._played
        return Experience(
            observations=played.observations,
            rewards=played.rewards[1:],
            terminated=played.terminated[1:],
            truncated=played.truncated[1:],
            life_lost=played.life_lost[1:],
            final_observations=final_observations,
            masks=self._masks,
            final_masks=final_masks,
            valid=None if valid.all() else valid,
        )

    def _assemble(
        self,
        algorithm: Algorithm,
        decisions: Decision,
        experience: Experience,
        bootstraps: np.ndarray,
        first_state: np.ndarray,
    ) -> Rollout:
        config = self._config
        # The last actions serve only as Sarsa's sample of its policy: the next rollout chooses with newer weights.
        outputs, target_outputs, actions = decisions
        values = algorithm.value(outputs=outputs, target_outputs=target_outputs, actions=actions)
        rewards = self._finite_rewards(experience)
        if experience.valid is not None:
            rewards = rewards * experience.valid  # what a step that is still open has earned
        episode_ends = experience.terminated | experience.truncated
        return_ends = episode_ends | ends_return(config, experience.terminated, experience.life_lost)
        if self._normalisers.returns:
            rewards = self._freaks.tamed(rewards, 1 / self._normalisers.reward_scale())
            self._report.counts["reward_outliers"] += self._freaks.count
            is_tamed = np.isfinite(experience.rewards) & (rewards != 0)  # a step that is still open keeps its reward
            np.copyto(experience.rewards, rewards, where=is_tamed)  # for a replay
        self._measure_moments(rewards, episode_ends, experience.valid)
        rewards = learning_rewards(config, rewards, self._normalisers).astype(np.float32) + config.gamma * bootstraps
        if experience.valid is not None:
            rewards = np.where(experience.valid, rewards, values[:-1])
            return_ends, episode_ends = return_ends | ~experience.valid, episode_ends | ~experience.valid
        return Rollout(
            observations=self._inputs[:-1],
            bootstrap_observations=self._inputs[-1],
            state=first_state,
            outputs=outputs[:-1],
            actions=actions[:-1],
            rewards=rewards,
            discounts=~return_ends * np.float32(config.gamma),
            next_values=values[1:],
            carried=(~episode_ends).astype(np.float32),
            masks=None if self._masks is None else self._masks[:-1],
            valid=experience.valid,
            faults=self._faults,
            experience=experience,
        )

    def _decide_and_keep(self, algorithm: Algorithm, row: int) -> Decision:
        if self._masks is not None:
            self._masks[row] = self._lanes.masks
        return self._decide(algorithm, self._played.observations[row], row, at_cut=row == self._config.t_max)

    def _decide(self, algorithm: Algorithm, observations: np.ndarray, row: int, *, at_cut: bool = False) -> Decision:
        """`row` is the step of the engine's pass."""
        inputs = observations
        if not self._of_bytes:
            observations, faulty = without_faults(observations)
            inputs = self._inputs[row]
            inputs[...] = self._normalise(observations)
            for lane in faulty:
                self._faults.setdefault(lane, "observation")
        outputs, self._next_states[0] = self._engine.act(inputs, self._states[0], row)
        masks = self._lanes.masks
        outputs = target_outputs = masked(outputs, masks)
        if self._target and (self._target_follows or at_cut):
            target_step = row if self._target_follows else 0
            target_outputs, self._next_states[1] = self._target.act(inputs, self._states[1], target_step)
            target_outputs = masked(target_outputs, masks)
        return Decision(outputs, target_outputs, algorithm.choose(outputs, self._rng))

    def _play(self, actions: np.ndarray, step: Step) -> None:
        self._beat()
        if self._waiting:
            self.acted[:] = self._waiting.acting
            np.copyto(self._states, self._next_states, where=self.acted[:, None])
            self._episode_starts += ~self.acted
        else:
            self._states[:] = self._next_states
        began = perf_counter()
        self._lanes.step(actions, step)
        self._task_seconds += perf_counter() - began
        if self._after_step:
            self._after_step(step.rewards)
        self._scores += step.rewards
        self._step_count += 1

    def _values_where_truncated(self, algorithm: Algorithm, step: Step, row: int) -> np.ndarray:
        """A time limit is no final state, so value the last observation before a reset replaces it."""
        truncated = step.truncated & ~ends_return(self._config, step.terminated, step.life_lost)
        if not truncated.any():
            return np.zeros(len(truncated))
        decision = self._decide(algorithm, step.observations, row, at_cut=True)
        return np.where(truncated, algorithm.value(**decision._asdict()), 0)

    def _restart(self, lane: int, observation: np.ndarray) -> None:
        info, score, length, counts = self._lanes.ending(lane)
        if counts:
            score = float(self._scores[lane]) if score is None else score
            length = length or self._step_count - int(self._episode_starts[lane])
            self._report.episodes.append(Episode(score, length, info))
        began = perf_counter()
        self._scores[lane] = self._lanes.reset(lane, observation)
        self._task_seconds += perf_counter() - began
        self._episode_starts[lane] = self._step_count
        self._states[:, lane] = 0

    def _finite_rewards(self, experience: Experience) -> np.ndarray:
        """Look for faults before the clip, which would make infinity a plausible 1."""
        rewards, faulty = without_faults(experience.rewards.T)
        for lane in faulty:
            self._faults.setdefault(lane, "reward")
        return clipped(self._config, rewards.T)

    def _measure_moments(self, rewards: np.ndarray, episode_ends: np.ndarray, valid: np.ndarray | None) -> None:
        seen = {}
        if self._normalisers.observations:
            seen["observations"] = self._played.observations[:-1]
            if max(self._inputs.max(), -self._inputs.min()) >= LIMIT:  # else none can be a glitch
                seen["observations"] = self._normalisers.without_glitches(seen["observations"])
        if self._normalisers.returns:
            seen["returns"] = self._returns.follow(rewards, episode_ends, valid)[..., None]
        if not self._faults and (valid is None or valid.any()):
            self._report.moments += [
                (name, Moments.of(values if valid is None else values[valid])) for name, values in seen.items()
            ]

    def _count(self, rollout: Rollout, seconds: float, preprocess_seconds: float) -> None:
        counts = self._report.counts
        assert rollout.experience
        counts["steps"] += rollout.steps
        counts["rewards"] += np.count_nonzero(rollout.experience.rewards)
        counts["forward_seconds"] += seconds - self._task_seconds
        counts["preprocess_seconds"] += preprocess_seconds
        counts["emulator_seconds"] += self._task_seconds - preprocess_seconds
