"""All that the settings know about particular algorithms. No other module in this room asks which one runs."""

from typing import TYPE_CHECKING

from a3c.config.values import choice

if TYPE_CHECKING:
    from a3c.config.resolved import Config

DEFAULT = "a3c"
Q_METHODS = ("n-step-q", "one-step-q", "sarsa", "double-dqn")
NAMES = (DEFAULT, *Q_METHODS, "impala")
parse_name = choice(*NAMES)

_ACTOR_CRITIC = ("gae_lambda", "entropy_weight", "value_weight", "min_std", "max_std", "separate_critic")
_Q_LEARNING = ("target_every", "final_epsilon", "epsilon_steps", "eval_epsilon")
_OWN_SETTINGS = {
    "a3c": _ACTOR_CRITIC,
    "n-step-q": _Q_LEARNING,
    "one-step-q": _Q_LEARNING,
    "sarsa": _Q_LEARNING,
    "double-dqn": (*_Q_LEARNING, "replay_size", "replay_start", "batch_size"),
    "impala": (*_ACTOR_CRITIC, "batch_size", "max_policy_lag", "refresh_every", "learner_device"),
}


def own_settings(algorithm: str) -> tuple[str, ...]:
    """Return which of the settings that are declared with `needs=[ITS_ALGORITHM]` this algorithm reads."""
    return _OWN_SETTINGS[algorithm]


def why_no_ray(config: "Config") -> str:
    """Say why this run cannot use `--ray`; empty if it can. Only a run that names `--ray` is asked."""
    if config.algorithm == "impala" and config.workers != 0:
        return ""
    return "--ray needs --algorithm impala, and workers; for many runs at once, see a3c.sweep"


def is_q_method(config: "Config") -> bool:
    return config.algorithm in Q_METHODS


def tape_steps(config: "Config") -> int:
    """Return the most observations of one lane that an engine holds at a time."""
    replayed = config.batch_size if config.algorithm == "double-dqn" else 0
    return max(config.t_max + 1, replayed)
