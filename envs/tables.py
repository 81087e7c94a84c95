"""One game, whoever plays it: PettingZoo's turn-based and parallel ones, and a Gymnasium environment's single seat."""

import sys
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.gym_task import naming_old_resets
from envs.task import TaskError

_LEAST_UNNAMED_SEATS = 8
_NEW_INTERFACE = "it must follow the interface of PettingZoo 1.23 or later"


class View(NamedTuple):
    """What a seat sees. `observation` is None for one that has left without a last look."""

    observation: Any
    info: Any
    terminated: bool = False
    truncated: bool = False


def is_game(env: object) -> bool:
    """Whether it is one of PettingZoo's, which can be only if somebody has imported that."""
    pettingzoo = sys.modules.get("pettingzoo")
    return pettingzoo is not None and isinstance(env, pettingzoo.AECEnv | pettingzoo.ParallelEnv)


def table_for(env: Any, keys: Sequence[str] = ()) -> "Table":
    if not is_game(env):
        return SoloTable(env)
    return TurnTable(env, keys) if isinstance(env, sys.modules["pettingzoo"].AECEnv) else ParallelTable(env, keys)


class Table:
    """After `reset` or `step`, and each by seat: `turns` has those who must act, `leavers` those whose episode has
    just ended, and `rewards` what each has earned since it was last told. The game is over when nobody has a turn.

    `names` are the agents in the first seats. A game that does not list its `possible_agents` has spare seats after
    them, for those who join. `keys` are those of a Dict observation to keep, if not all.
    """

    kind = ""

    def __init__(self, env: Any, keys: Sequence[str] = ()) -> None:
        self.env = env
        self.seconds = 0.0  # spent in the game's own calls
        self.turns: dict[int, View] = {}
        self.leavers: dict[int, View] = {}
        self.rewards: dict[int, float] = {}
        self.names = list(getattr(env, "possible_agents", ()))
        self._is_listed = bool(self.names)
        if not self._is_listed:
            self._call("reset", seed=0)
            self.names = list(env.agents)
        if not self.names:
            raise TaskError("the game has no agents")
        self.seats = len(self.names) if self._is_listed else max(2 * len(self.names), _LEAST_UNNAMED_SEATS)
        self._spaces = self._spaces_of(self.names[0])
        space, self.action_space = self._spaces
        self.observation_space = spaces.Dict([(key, space[key]) for key in keys]) if keys else space
        self._agents: dict[int, Any] = {}
        self._seats: dict[Any, int] = {}
        for name in self.names:
            self._check_spaces(name)

    def has_wrapper_attr(self, name: str) -> bool:
        """A game's masks are in its observations or its `info`, and never behind a method."""
        return False

    def reset(self, seed: int | None = None) -> None:
        self._agents = dict(enumerate(self.names))
        self._seats = {name: seat for seat, name in self._agents.items()}
        self.turns, self.leavers, self.rewards = {}, {}, {}
        self._start(self._call("reset", seed=seed))
        if not self.turns:
            raise TaskError("after the game's reset(), no agent has a turn")

    def step(self, actions: Mapping[int, Any]) -> None:
        """Play an action for each seat in `turns`."""
        if not self._is_listed:  # an agent that has left may be followed by any number of others
            for seat in self.leavers:
                del self._seats[self._agents.pop(seat)]
        self.turns, self.leavers, self.rewards = {}, {}, {}
        self._play({self._agents[seat]: action for seat, action in actions.items()})

    def _start(self, started: Any) -> None:
        raise NotImplementedError

    def _play(self, actions: dict[Any, Any]) -> None:
        raise NotImplementedError

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        began = perf_counter()
        if method == "reset":
            with naming_old_resets(_NEW_INTERFACE):
                result = self.env.reset(**keywords)
        else:
            result = getattr(self.env, method)(*arguments)
        self.seconds += perf_counter() - began
        return result

    def _seat_of(self, agent: Any) -> int:
        if agent not in self._seats:
            free = next((seat for seat in range(self.seats) if seat not in self._agents), None)
            if free is None:
                raise TaskError(f"the agent {agent!r} has no seat: list every agent in the game's possible_agents")
            self._check_spaces(agent)
            self._agents[free], self._seats[agent] = agent, free
        return self._seats[agent]

    def _pay(self, agent: Any, reward: Any) -> None:
        try:
            self.rewards[self._seat_of(agent)] = float(
                reward if isinstance(reward, float | int) else np.asarray(reward).item()
            )
        except (TypeError, ValueError) as error:
            if isinstance(error, TaskError):
                raise
            raise TaskError(
                f"the game's step() gave {agent!r} the reward {reward!r:.60}, which is not one number"
            ) from None

    def _spaces_of(self, agent: Any) -> tuple[Any, Any]:
        return self.env.observation_space(agent), self.env.action_space(agent)

    def _check_spaces(self, agent: Any) -> None:
        for kind, first, own in zip(("observation", "action"), self._spaces, self._spaces_of(agent), strict=True):
            if own != first:
                raise TaskError(
                    f"all seats share one policy, but the {kind} space of {agent!r} is {own}, and that of "
                    f"{self.names[0]!r} is {first}: give them the same, as SuperSuit's pad_{kind}s wrappers do"
                )


class TurnTable(Table):
    kind = "turns"

    def _start(self, started: Any) -> None:
        self._find_turn()

    def _play(self, actions: dict[Any, Any]) -> None:
        (action,) = actions.values()
        self._call("step", action)
        self._find_turn()

    def _find_turn(self) -> None:
        """An agent that has finished gets one more turn, which brings its last reward, and in which it must pass."""
        while self.env.agents:
            agent = self.env.agent_selection
            last = self._call("last")
            if len(last) != 5:
                raise TaskError(f"the game's last() must return five things; {_NEW_INTERFACE}")
            observation, reward, terminated, truncated, info = last
            seat = self._seat_of(agent)
            if seat in self.leavers:
                raise TaskError(f"{agent!r} has finished, but the game's step(None) did not remove it from `agents`")
            self._pay(agent, reward)
            if not terminated and not truncated:
                self.turns[seat] = View(observation, info)
                return
            # A copy, since the next agent's observation may go into the same array.
            self.leavers[seat] = View(_copied(observation), info, bool(terminated), not terminated)
            self._call("step", None)


class ParallelTable(Table):
    kind = "parallel"

    def _start(self, started: Any) -> None:
        if not isinstance(started, tuple) or len(started) != 2:
            raise TaskError(f"the game's reset() must return (observations, infos); {_NEW_INTERFACE}")
        self._finished: set[Any] = set()
        self._give_turns(*started, call="reset")

    def _play(self, actions: dict[Any, Any]) -> None:
        stepped = self._call("step", actions)
        if (
            not isinstance(stepped, tuple | list)
            or len(stepped) != 5
            or not all(isinstance(d, Mapping) for d in stepped)
        ):
            raise TaskError(f"the game's step() must return five dicts; {_NEW_INTERFACE}")
        observations, rewards, terminated, truncated, infos = stepped
        present = set(self.env.agents)
        for agent, reward in rewards.items():
            if agent in self._seats or agent in present:
                self._pay(agent, reward)
        self._finished &= present  # one that has gone may join again
        for agent in actions:
            if terminated.get(agent) or truncated.get(agent) or agent not in present:
                is_cut = bool(truncated.get(agent) and not terminated.get(agent))
                self.leavers[self._seats[agent]] = View(
                    observations.get(agent), infos.get(agent, {}), not is_cut, is_cut
                )
                self._finished.add(agent)
        self._finished = {
            agent for agent in self._finished if terminated.get(agent, True) or truncated.get(agent, True)
        }
        self._give_turns(observations, infos, call="step")

    def _give_turns(self, observations: Any, infos: Any, *, call: str) -> None:
        for agent in self.env.agents:
            if agent not in self._finished:
                if agent not in observations:
                    raise TaskError(f"the game's {call}() gave no observation for {agent!r}, who is among its agents")
                self.turns[self._seat_of(agent)] = View(observations[agent], infos.get(agent, {}))


class SoloTable(Table):
    """A Gymnasium environment, for a caller that plays either kind."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.names, self.seats, self.turns = ["agent"], 1, {}
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def has_wrapper_attr(self, name: str) -> bool:
        return self.env.has_wrapper_attr(name)

    def get_wrapper_attr(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def reset(self, seed: int | None = None) -> None:
        self.turns, self.leavers, self.rewards = {0: View(*self.env.reset(seed=seed))}, {}, {}

    def step(self, actions: Mapping[int, Any]) -> None:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        views = {0: View(observation, info, bool(terminated), bool(truncated and not terminated))}
        self.turns, self.leavers = ({}, views) if terminated or truncated else (views, {})
        self.rewards = {0: np.asarray(reward).item()}


def _copied(observation: Any) -> Any:
    if isinstance(observation, Mapping):
        return {key: _copied(value) for key, value in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_copied, observation))
    return observation.copy() if isinstance(observation, np.ndarray) else observation
