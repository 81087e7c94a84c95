"""Two stabilisation tasks of Han et al. 2020 (arXiv 2004.14288). Name one as `envs.control:Oscillator-v0`.

The reward is the negated cost, and `info` holds the `cost` and whether the episode has `failed`. A failure ends the
episode and so lowers its total cost: always read the two together. An action outside the bounds is not clipped, so that
a disturbance can be stronger than the controller.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Start = tuple[np.ndarray, dict[str, Any]]
Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]

FAILURE_COST = 100.0
_FAR = 1e30  # a bound that only says that the values are finite


class Oscillator(gymnasium.Env):
    """A ring of three genes, each of whose proteins represses the next gene. The first protein must follow a sine.

    The observation is the three mRNAs, the three proteins, the reference and the error. The actions induce each gene.
    """

    def __init__(
        self,
        transcription: float = 1.6,
        translation: float = 0.16,
        mrna_decay: float = 0.16,
        protein_decay: float = 0.06,
        induction: float = 5.0,
        period: float = 200.0,
    ) -> None:
        self.observation_space = spaces.Box(np.array([0] * 7 + [-15], np.float32), np.float32(_FAR))
        self.action_space = spaces.Box(0, 1, (3,))
        self.transcription = transcription
        self.translation = translation
        self.mrna_decay = mrna_decay
        self.protein_decay = protein_decay
        self.induction = induction
        self.period = period
        self.mrnas = np.zeros(3)
        self.proteins = np.zeros(3)
        self.time = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self.mrnas, self.proteins = self.np_random.uniform(0, 5, (2, 3))
        self.time = 0
        return self._observation(), {}

    def step(self, action: np.ndarray) -> Step:
        repressors = self.proteins[[2, 0, 1]]
        made = self.transcription / (1 + repressors**2) + self.induction * np.asarray(action, np.float64)
        mrnas = self.mrnas + made - self.mrna_decay * self.mrnas
        proteins = self.proteins + self.translation * self.mrnas - self.protein_decay * self.proteins
        self.mrnas, self.proteins = np.maximum(mrnas, 0), np.maximum(proteins, 0)
        self.time += 1
        cost = float(self.proteins[0] - self._reference()) ** 2
        failed = cost > FAILURE_COST
        return self._observation(), -cost, failed, False, {"cost": cost, "failed": failed}

    def _reference(self) -> float:
        return 8 + 7 * math.sin(2 * math.pi * self.time / self.period)

    def _observation(self) -> np.ndarray:
        reference = self._reference()
        return np.array([*self.mrnas, *self.proteins, reference, self.proteins[0] - reference], np.float32)


class CartPoleCost(gymnasium.Env):
    """Keep a pole upright on a cart, and the cart near the middle, with a continuous force.

    The observation is the cart's position and speed, and the pole's angle and angular speed. All units are SI.
    """

    MOST_POSITION = 10.0
    MOST_ANGLE = math.radians(20)
    SECONDS_PER_STEP = 0.02

    def __init__(
        self, length: float = 1.0, cart_mass: float = 1.0, pole_mass: float = 0.1, gravity: float = 9.8
    ) -> None:
        if min(length, cart_mass) <= 0 or pole_mass < 0:
            raise ValueError("length and cart_mass must be above 0, and pole_mass 0 or more")
        self.observation_space = spaces.Box(-_FAR, _FAR, (4,))
        self.action_space = spaces.Box(-20, 20, (1,))
        self.length = length
        self.cart_mass = cart_mass
        self.pole_mass = pole_mass
        self.gravity = gravity
        self.state = np.zeros(4)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 4) * [5, 0.2, 0.2, 0.2]
        return self.state.astype(np.float32), {}

    def step(self, action: np.ndarray) -> Step:
        _, speed, angle, angular_speed = self.state.tolist()
        sine, cosine = math.sin(angle), math.cos(angle)
        mass, arm = self.cart_mass + self.pole_mass, self.length / 2
        # A uniform rod on a cart, without friction (Barto, Sutton and Anderson 1983).
        push = (float(action[0]) + self.pole_mass * arm * angular_speed**2 * sine) / mass
        angular_acceleration = (self.gravity * sine - cosine * push) / (
            arm * (4 / 3 - self.pole_mass * cosine**2 / mass)
        )
        acceleration = push - self.pole_mass * arm * angular_acceleration * cosine / mass
        rates = np.array([speed, acceleration, angular_speed, angular_acceleration])
        self.state = self.state + self.SECONDS_PER_STEP * rates

        position, _, angle, _ = self.state.tolist()
        failed = abs(position) > self.MOST_POSITION or abs(angle) > self.MOST_ANGLE
        cost = FAILURE_COST if failed else (position / self.MOST_POSITION) ** 2 + 20 * (angle / self.MOST_ANGLE) ** 2
        return self.state.astype(np.float32), -cost, failed, False, {"cost": cost, "failed": failed}


gymnasium.register("Oscillator-v0", "envs.control:Oscillator", max_episode_steps=400)
gymnasium.register("CartPoleCost-v0", "envs.control:CartPoleCost", max_episode_steps=250)
