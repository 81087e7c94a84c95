"""The recipes: defaults for each kind of task. Each lists how it differs from the declared ones, which are the paper's.

A trainer adds its own values for each recipe, beside its loop.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envs import TaskSpec

_ANY_SCALE = {"reward_clip": None, "normalize_observations": True, "normalize_rewards": True}
_IMAGES = {"steps": "10M", "init": "he", "t_max": 20, "rmsprop_eps": 1e-3}
# Clipping would damp just the rollouts in which episodes end, and the value would drift upwards.
_VECTORS = _ANY_SCALE | {"model": "mlp", "max_grad_norm": None, "eval_every": 5}
_GAMES = {"steps": "5M", "eval_episodes": 200, "hidden": (128, 128), "init": "he"}

RECIPES: dict[str, dict[str, Any]] = {
    # The quickest way found to a high Atari score on a CPU. Nothing in it is specific to a game.
    "fast": _IMAGES | {"subtract_background": True, "pixel_scale": 4, "lr": 1e-3},
    # Other images, where the background may move and rewards may have any size.
    "pixels": _IMAGES | _ANY_SCALE | {"lr": 4e-4},
    # Vectors and discrete actions. A larger epsilon swamps the gradients of inputs that are rarely on, such as Taxi's.
    "control": _VECTORS | {"steps": "1M", "t_max": 20, "rmsprop_eps": 1e-4},
    # Vectors and continuous actions, such as Pendulum and MuJoCo.
    "continuous": _VECTORS | {"steps": "2M", "t_max": 16, "gamma": 0.98, "lr": 3e-4, "rmsprop_eps": 1e-5},
    # These refine another recipe. A vector environment of many cheap rows, with either kind of actions:
    "batch": {},
    "batch-continuous": {},
    # And games of several agents with vectors and discrete actions, whose scores are noisy: against each other, or not.
    "self-play": _GAMES,
    "team": _GAMES,
    # Mnih et al. 2016 (arXiv 1602.01783), with the details that its successful reproductions settled.
    "deepmind": {},
}
ATARI_RECIPE = "fast"
REFINED = {"batch": "control", "batch-continuous": "continuous", "self-play": "control", "team": "control"}
PICKED_BY_TASKS = ("fast", "pixels", "control", "continuous", *REFINED)


def lineage(recipe: str) -> tuple[str, ...]:
    """Return the recipe that this one refines, if any, and then itself."""
    return (REFINED[recipe], recipe) if recipe in REFINED else (recipe,)


def recipe_for(task: "TaskSpec") -> str:
    """Return the recipe that "auto" stands for."""
    if task.is_image:
        return ATARI_RECIPE if task.atari and task.dtype == "uint8" else "pixels"
    if task.controls:
        return "batch-continuous" if task.is_batch else "continuous"
    if task.game:
        return "self-play" if task.versus else "team"
    return "batch" if task.is_batch else "control"


def defaults_key(recipe: str, algorithm: str) -> str:
    """Stored defaults hold only for the recipe and the algorithm that gave them."""
    return f"{recipe} for {algorithm}"
