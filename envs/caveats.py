"""Name the wrappers that change what a score means, or whose state would not reach an evaluation."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

_WRAPPER = gymnasium.Wrapper | gymnasium.vector.VectorWrapper
_FALSE_REWARDS = (7.25, -3.5, 0.0, 0.375)


def layers_of(env: Any) -> Iterator[Any]:
    """Yield the wrappers from the outermost in, and then the environment itself."""
    yield env
    while isinstance(env, _WRAPPER):
        env = env.env
        yield env


def changes_rewards(name: str) -> str:
    return f"scores will be sums of the rewards that {name} gives, not the task's own"


def caveats_of(env: Any) -> tuple[str, ...]:
    """Return what the wrappers' classes show."""
    caveats = []
    for wrapper in layers_of(env):
        name = type(wrapper).__name__
        if isinstance(wrapper, gymnasium.RewardWrapper) or (isinstance(wrapper, _WRAPPER) and "Reward" in name):
            caveats.append(changes_rewards(name))
        if name in ("NormalizeObservation", "NormalizeReward"):
            flag = f"--normalize-{name.removeprefix('Normalize').lower()}s"
            caveats.append(f"{name}'s statistics are neither shared nor saved, unlike those of {flag}")
        if "EpisodicLife" in name or vars(wrapper).get("terminal_on_life_loss"):
            caveats.append(f"with {name}, scores will be single lives; without it, a lost life still ends the return")
    return tuple(caveats)


class RewardWatch:
    """Finds the wrappers that change rewards, whatever their class, by comparing what each gets with what it gives."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._layers = list(layers_of(env))
        self._sums = [0.0] * len(self._layers)
        self._false_reward: float | None = None
        self.culprits: dict[str, None] = {}

    def step(self, play: Callable[[], Any], probe: int | None = None) -> Any:
        """Watch one step. In a numbered `probe`, make up the task's reward, since its own may all have been 0."""
        self._false_reward = None if probe is None else _FALSE_REWARDS[probe % len(_FALSE_REWARDS)]
        self._sums = [0.0] * len(self._layers)
        unwatched = [vars(layer).get("step") for layer in self._layers]
        for depth, layer in enumerate(self._layers):
            vars(layer)["step"] = self._watched(layer.step, depth)
        try:
            result = play()
        finally:
            for layer, own in zip(self._layers, unwatched, strict=True):
                del vars(layer)["step"]
                vars(layer).update({"step": own} if own else {})
        for wrapper, given, got in zip(self._layers, self._sums, self._sums[1:], strict=False):
            is_ours = type(wrapper).__module__.startswith(("envs.atari", "a3c."))
            if not is_ours and math.isfinite(got) and not math.isclose(given, got, rel_tol=1e-5, abs_tol=1e-9):
                self.culprits[type(wrapper).__name__] = None
        return result

    def _watched(self, step: Callable[[Any], Any], depth: int) -> Callable[[Any], Any]:
        def watched(action: Any) -> Any:
            stepped = step(action)
            if not isinstance(stepped, tuple | list) or len(stepped) != 5 or stepped[1] is None:
                return stepped
            if depth == len(self._layers) - 1 and self._false_reward is not None:
                stepped = (stepped[0], 0 * stepped[1] + self._false_reward, *stepped[2:])
            self._sums[depth] += float(np.sum(stepped[1]))
            return stepped

        return watched
