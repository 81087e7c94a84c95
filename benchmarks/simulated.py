"""A task for the soak test: CartPole whose physics run in a process of its own, which holds a file in /dev/shm."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

MARK = "a3c-soak-simulator"
# It outlives a closed pipe and ignores SIGTERM, as a stuck simulator would.
_SERVER = f"""
import json, math, os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
held = open(f"/dev/shm/{MARK}-{{os.getpid()}}", "w")
try:
    for line in sys.stdin:
        (x, speed, angle, spin), force = json.loads(line)
        push = (force + 0.05 * spin**2 * math.sin(angle)) / 1.1
        turn = (9.8 * math.sin(angle) - math.cos(angle) * push) / (0.5 * (4 / 3 - math.cos(angle) ** 2 / 11))
        speeding = push - 0.05 * turn * math.cos(angle) / 1.1
        print([x + speed / 50, speed + speeding / 50, angle + spin / 50, spin + turn / 50], flush=True)
finally:
    time.sleep(3600)
"""


class Simulated(gymnasium.Env):
    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gymnasium.spaces.Discrete(2)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._server = subprocess.Popen([sys.executable, "-S", "-c", _SERVER], start_new_session=True, **pipes)
        self._state = [0.0] * 4
        self.step(0)  # which waits until it has started

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.np_random.uniform(-0.05, 0.05, 4).tolist()
        return np.float32(self._state), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        print(json.dumps([self._state, 10 if action else -10]), file=self._server.stdin, flush=True)
        self._state = json.loads(self._server.stdout.readline())
        return np.float32(self._state), 1.0, abs(self._state[0]) > 2.4 or abs(self._state[2]) > 0.21, False, {}

    def close(self) -> None:
        self._server.kill()
        self._server.wait()
        Path(f"/dev/shm/{MARK}-{self._server.pid}").unlink(missing_ok=True)


gymnasium.register("Simulated-v0", Simulated, max_episode_steps=500)
