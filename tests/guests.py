"""Tasks with the manners of real simulators."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from faulty import Faulty
from gymnasium.envs.classic_control import CartPoleEnv

# It holds a file in /dev/shm, in a session of its own, and ignores a polite request to end.
SIMULATOR = "trap '' TERM; exec 3>/dev/shm/a3c-test-$$; exec sleep 300"


class Rude(CartPoleEnv):
    def __init__(self):
        super().__init__()
        os.chdir(Path("assets").resolve())  # which works only from where the run began
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=time.sleep, args=[300]).start()


class Chatty(CartPoleEnv):
    def reset(self, **options):
        print("a new episode", flush=True)
        print("a new episode", file=sys.stderr)
        return super().reset(**options)


class Simulated(CartPoleEnv):
    """It notes each simulator in the file `started`, and each that `close` has ended in `closed`."""

    def __init__(self, close_seconds=0.0, notes="."):
        super().__init__()
        self.close_seconds = close_seconds
        self.notes = Path(notes)
        self.simulator = subprocess.Popen(["sh", "-c", SIMULATOR], start_new_session=True)
        self.file = Path(f"/dev/shm/a3c-test-{self.simulator.pid}")
        while not self.file.exists():
            time.sleep(0.001)
        self.note("started")

    def close(self):
        time.sleep(self.close_seconds)
        self.simulator.kill()
        self.simulator.wait()
        self.file.unlink()
        self.note("closed")

    def note(self, name):
        with (self.notes / name).open("a") as file:
            print(self.simulator.pid, os.getpid(), file=file)


class Single(CartPoleEnv):
    """Not even `close` makes room for a second."""

    made = False

    def __init__(self):
        if Single.made:
            raise RuntimeError("the engine is running already")
        Single.made = True
        super().__init__()


class Flaky(CartPoleEnv):
    """It fails once in the whole run: in its first `step`, or while its second instance is made."""

    made = 0

    def __init__(self, note, when, how):
        super().__init__()
        self.note, self.when, self.how = Path(note), when, how
        Flaky.made += 1
        self.fail_once(when == "second" and Flaky.made == 2)

    def step(self, action):
        self.fail_once(self.when == "step")
        return super().step(action)

    def fail_once(self, is_due):
        if is_due and not self.note.exists():
            self.note.touch()
            if self.how == "exit":
                os._exit(3)
            raise ConnectionError("the licence server is busy")


class Fragile(CartPoleEnv):
    """It ends its process whenever a second instance is made, or else at any step."""

    made = 0

    def __init__(self, when):
        super().__init__()
        self.when = when
        Fragile.made += 1
        if when == "second" and Fragile.made == 2:
            os._exit(3)

    def step(self, action):
        return os._exit(4) if self.when == "step" else super().step(action)


class Huge(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (2160, 3840, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, **options):
        return np.zeros((2160, 3840, 3), np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


def noted(file):
    """Return the simulators in a file of notes, each with the process that made it."""
    with contextlib.suppress(FileNotFoundError):
        return dict(map(int, line.split()) for line in file.read_text().splitlines())
    return {}


for kind in (Rude, Chatty, Single):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=200)
gymnasium.register("Simulated-v0", lambda **options: Faulty(Simulated(**options)), max_episode_steps=200)
for kind in (Flaky, Fragile):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=200)
