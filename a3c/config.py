"""Every setting of a run. Each field is a flag, a TOML key and a keyword of the same name."""

import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput
from a3c.user_code import Portable
from a3c.values import (
    Parser,
    choice,
    choice_or_code,
    code_name,
    count,
    device,
    duration,
    keywords,
    nearest,
    optional,
    path,
    real,
    several,
    switch,
    text,
)
from envs import AtariProtocol, TaskError, atari_protocol

RECIPES = Path(__file__).parent / "recipes"
RECIPE_NAMES = sorted(file.stem for file in RECIPES.glob("*.toml"))
ATARI_RECIPE = "fast"
Q_METHODS = ("n-step-q", "one-step-q", "sarsa", "double-dqn")
MODELS = ("paper", "nature", "mlp")
ENV_FN, MODEL_FN = "<env_fn>", "<model_fn>"  # what a run saves in place of the user's functions
_CODE = ("env_fn", "model_fn", "env_spec")  # the last carries an id's registration from the caller of `a3c.run`
_ALGORITHMS_OWN = {
    ("a3c", "impala"): ("gae_lambda", "entropy_weight", "value_weight", "min_std", "max_std", "separate_critic"),
    Q_METHODS: ("target_every", "final_epsilon", "epsilon_steps", "eval_epsilon"),
    ("double-dqn",): ("replay_size", "replay_start"),
    ("double-dqn", "impala"): ("batch_size",),
    ("impala",): ("max_policy_lag", "refresh_every", "learner_device"),
}
_BUILT_IN_ONLY = ("hidden", "lstm", "separate_critic", "init", "subtract_background", "pixel_scale")
FOLDER_SETTINGS = ("run_dir", "resume", "resume_if_exists", "ray")  # they say where a run is, so it does not save them


def fixed(parse: Parser, about: str, default: Any = MISSING, *, none: str = "") -> Any:
    """A setting that a resumed run cannot change. One with no default takes the recipe's. `none` spells None."""
    metadata = {"parse": optional(parse, none) if none else parse, "help": about, "none": none, "fixed": True}
    return field(default=default, metadata=metadata, hash=parse is not keywords)


def free(parse: Parser, about: str, default: Any = MISSING, *, none: str = "") -> Any:
    """A setting that each launch of a run may choose anew."""
    return field(default=default, metadata={**fixed(parse, about, none=none).metadata, "fixed": False})


@dataclass(frozen=True, init=False, kw_only=True)
class Config:
    """The given settings over the recipe's, validated together. Values may be text, as in `steps="80M"`.

    Where the recipe depends on spaces that only the task can tell, it stays "auto" until a run starts.
    """

    # fmt: off
    env: str = fixed(text, "an Atari game (Pong, ALE/Pong-v5) or a Gymnasium id (module:Task-v0)", "Breakout")
    env_kwargs: dict[str, Any] = fixed(keywords, "for the environment's constructor, as g=9.8,name=x or as JSON")
    wrappers: tuple[str, ...] = fixed(several(code_name), "module:Wrapper names to apply, innermost first", ())
    recipe: str = fixed(choice("auto", *RECIPE_NAMES), f"{', '.join(RECIPE_NAMES)}; auto picks one that fits the task")
    seed: int = fixed(count(0, 2**53), "seeds the weights, the games and the actions", 0)

    workers: int | None = free(count(0, 1024), "processes; auto is one per core; 0 starts none", None, none="auto")
    envs_per_worker: int | None = free(count(1, 1024), "lanes; auto shares out the actor-learners", None, none="auto")
    actor_learners: int = fixed(count(1, 1024), "lanes in all, each with its own rollouts and updates")
    pin: bool | None = free(switch, "give each worker a core of its own; auto does if they fill all", None, none="auto")
    engine: str = free(choice("auto", "native", "torch"), "auto, native or torch", "auto")

    steps: int = free(count(1, 10**15), "agent steps in all (80M, 8e7); the learning rate anneals over them")
    time_limit: float | None = free(duration(), "stop after this much training in this launch", None, none="none")
    target_score: float | None = free(real("(-inf, inf)"), "stop once 100 episodes average this", None, none="none")

    atari_pipeline: str = fixed(choice("auto", "on", "off"), "for a wrapped game: on, off, or auto to find out", "auto")
    noop_max: int = fixed(count(0, 100), "Atari: a game starts with up to this many idle frames")
    max_frames: int = fixed(count(200, 2**31 - 1), "frames at which an Atari game, or any evaluation episode, is cut")
    life_loss_ends_return: bool = fixed(switch, "Atari: in training, a lost life ends the return but not the game")
    reward_clip: float | None = fixed(real("(0, inf)"), "in training, clip rewards to plus or minus this", none="none")
    normalize_rewards: bool = fixed(switch, "in training, divide rewards by the running size of the return")
    normalize_observations: bool = fixed(switch, "standardise observations, other than images of bytes, as they come")

    model: str = fixed(choice_or_code(*MODELS, marker=MODEL_FN), "paper or nature for images, mlp, or module:factory")
    hidden: tuple[int, ...] | None = fixed(several(count(1, 16_384), least=1), "the dense widths", None, none="auto")
    lstm: bool = fixed(switch, "put an LSTM after the dense layers", False)
    separate_critic: bool = fixed(switch, "give the value a network of its own", False)
    init: str = fixed(choice("uniform", "he"), "first weights: uniform in +-1/sqrt(fan_in), or he")
    subtract_background: bool = fixed(switch, "images: feed each pixel's distance from its median in random play")
    pixel_scale: float = fixed(real("(0, 255]"), "images: the input that a pixel of 255 becomes")

    algorithm: str = fixed(choice("a3c", *Q_METHODS, "impala"), f"a3c, impala, {', '.join(Q_METHODS)}", "a3c")
    t_max: int = fixed(count(1, 1000), "steps in a rollout")
    gamma: float = fixed(real("[0, 1]"), "the discount per step")
    gae_lambda: float = fixed(real("[0, 1]"), "GAE's lambda; 1 gives n-step returns")
    entropy_weight: float = fixed(real("[0, 1000]"), "the entropy bonus per step; the loss is summed over a rollout")
    value_weight: float = fixed(real("[0, 1000]"), "multiplies (return - value)^2")
    min_std: float = fixed(real("[1e-6, 10]"), "continuous actions: the least deviation, where bounds are +-1", 0.01)
    max_std: float = fixed(real("[1e-6, 10]"), "continuous actions: the most deviation", 2.0)
    max_grad_norm: float | None = fixed(real("(0, inf)"), "clip each rollout's gradient to this norm", none="none")

    target_every: int = fixed(count(1, 10**12), "Q: steps of the whole run between refreshes of the target network")
    final_epsilon: float | None = fixed(real("[0, 1]"), "Q: its last value; paper draws one a lane", none="paper")
    epsilon_steps: int = fixed(count(1, 10**12), "Q: each actor-learner's own steps in which epsilon falls from 1")
    replay_size: int = free(count(100, 10**10), "Double DQN: steps kept, in all workers together")
    replay_start: int = fixed(count(1, 10**10), "Double DQN: steps kept, in all, before a launch starts to learn")
    batch_size: int = fixed(count(1, 4096), "in an update: Double DQN's steps, or IMPALA's rollouts")
    max_policy_lag: int = free(count(0, 10**9), "IMPALA: drop rollouts played more updates ago than this", 200)
    refresh_every: int = free(count(1, 10**6), "IMPALA: rollouts between an actor's fetches of the weights", 1)
    learner_device: str = free(device, "IMPALA: auto (CUDA, else the CPU), cpu, cuda or cuda:N", "auto")

    optimizer: str = fixed(choice("rmsprop", "adam"), "rmsprop or adam")
    lr: float = fixed(real("[0, 1]"), "the learning rate at step 0")
    anneal_lr: bool = fixed(switch, "lower the learning rate linearly, to 0 at the last step")
    rmsprop_alpha: float = fixed(real("[0, 1)"), "the decay of the squared gradient's average")
    rmsprop_eps: float = fixed(real("[1e-30, 1e6]"), "RMSProp's epsilon")
    rmsprop_eps_inside_root: bool = fixed(switch, "divide by sqrt(g + eps), not by sqrt(g) + eps as torch does")
    rmsprop_initial_square_avg: float = fixed(real("[0, 1e6]"), "where the average starts; TensorFlow 1 uses 1")
    rmsprop_centered: bool = fixed(switch, "subtract the squared mean gradient from the average")
    rmsprop_momentum: float = fixed(real("[0, 1)"), "the decay of the momentum buffer")
    rmsprop_lr_in_momentum: bool = fixed(switch, "apply the learning rate before the buffer; torch does after", True)
    adam_beta1: float = fixed(real("[0, 1)"), "the decay of the gradient's average", 0.9)
    adam_beta2: float = fixed(real("[0, 1)"), "the decay of the squared gradient's average", 0.999)
    adam_eps: float = fixed(real("[1e-30, 1e6]"), "Adam's epsilon", 1e-8)
    adam_eps_before_correction: bool = fixed(switch, "add epsilon before the bias correction, as Keras does", False)

    eval_every: float = free(duration(zero=True), "the least time between evaluations; 0 turns them off", 60.0)
    eval_episodes: int = free(count(1, 10_000), "whole games in an evaluation", 10)
    eval_greedy: bool = fixed(switch, "evaluate the likeliest action instead of sampling", False)
    eval_epsilon: float = fixed(real("[0, 1]"), "Q: the chance of a random action in evaluation", 0.001)
    eval_device: str = free(device, "auto (CUDA, else the CPU), cpu, cuda or cuda:N", "auto")
    eval_cpu_share: float = free(real("(0, 1]"), "the most of the usable cores that a CPU evaluator takes", 0.05)
    final_eval_limit: float = free(duration(zero=True), "the most time for the last evaluation; 0 skips it", 60.0)

    report_every: float = free(duration(), "time between progress rows", 10.0)
    checkpoint_every: float = free(duration(), "time between writes of latest.pt", 60.0)
    keep_every: float | None = free(duration(), "time between numbered checkpoints", None, none="none")
    hang_timeout: float = free(duration(), "restart a process that makes no progress for this long", 120.0)
    max_restarts: int = free(count(0, 10**6), "restarts in a row before a recurring fault ends the run", 3)
    trace_updates: int = fixed(count(0, 10**6), "write the first N updates to trace.npz, for a3c.parity", 0)

    run_dir: str | None = free(path, "the run's folder; by default a new one under runs/", None, none="auto")
    resume: str | None = free(path, "continue the run in this folder", None, none="none")
    resume_if_exists: bool = free(switch, "continue the run in --run-dir if there is one, else start it", False)
    ray: str | None = free(text, "IMPALA's actors on Ray: local, auto or an address", None, none="none")
    # fmt: on

    if TYPE_CHECKING:
        code: Mapping[str, Portable]  # `env_fn` and `model_fn`, which are no settings since they cannot be saved

    def __init__(self, **settings: Any) -> None:
        self._take(settings, restored=False)

    @classmethod
    def restored(cls, settings: Mapping[str, Any]) -> "Config":
        """From a checkpoint, whose unused settings may differ from what today's recipe has."""
        config = cls.__new__(cls)
        config._take(dict(settings), restored=True)
        return config

    def _take(self, settings: dict[str, Any], *, restored: bool) -> None:
        code, problems = _take_code(settings)
        given, unparsed = parse_settings(settings)
        problems += unparsed
        vars(self).update(recipe_settings("auto") | given, _given=given, code=code)
        try:
            self._recipe_from_name()
        except TaskError as error:
            raise BadInput(*problems, str(error)) from None

        # A saved config names settings that it does not use, so only a changed one shows a misunderstanding.
        awaits_checkpoint = bool(self.resume) and not restored
        if not (restored or awaits_checkpoint or self.recipe == "auto"):
            problems += filter(None, map(self.why_unused, self.changed))
        if self.ray and not awaits_checkpoint and (self.algorithm != "impala" or self.workers == 0):
            problems.append("--ray needs --algorithm impala, and workers; for many runs at once, see a3c.sweep")
        if self.min_std > self.max_std:
            problems.append("--min-std is above --max-std")
        if self.resume and self.run_dir and Path(self.resume).resolve() != Path(self.run_dir).resolve():
            problems.append("--resume continues a run in its own folder: leave out --run-dir")
        if self.resume_if_exists and not self.run_dir:
            problems.append("--resume-if-exists needs --run-dir, to know where to look")
        if problems:
            raise BadInput(*problems)

    def _recipe_from_name(self) -> None:
        is_plain_game = self.protocol is not None
        recipe = ATARI_RECIPE if self.recipe == "auto" and is_plain_game else self.recipe
        vars(self).update(recipe_settings(recipe, self.algorithm) | vars(self)["_given"], recipe=recipe)

    @property
    def given(self) -> dict[str, Any]:
        """The settings that were named, as opposed to taken from the recipe."""
        return vars(self)["_given"] | self.code

    @property
    def changed(self) -> list[str]:
        """The settings that differ from the recipe's."""
        return [
            name for name, value in recipe_settings(self.recipe, self.algorithm).items() if getattr(self, name) != value
        ]

    @property
    def protocol(self) -> AtariProtocol | None:
        """That of a game which is named and no more. Any other task goes through Gymnasium."""
        protocol = atari_protocol(self.env)
        if not protocol or self.wrappers or self.env_kwargs or self.atari_pipeline == "off":
            return None
        return replace(protocol, noop_max=self.noop_max, max_frames=self.max_frames)

    @property
    def is_q_method(self) -> bool:
        return self.algorithm in Q_METHODS

    @property
    def has_own_model(self) -> bool:
        return self.model not in MODELS

    @property
    def tape_steps(self) -> int:
        """The most observations of one lane that an engine holds at a time."""
        return max(self.t_max + 1, self.batch_size * (self.algorithm == "double-dqn"))

    def code_settings(self) -> dict[str, str]:
        """The settings whose use runs the user's code, each with its value as it is typed."""
        own_env = self.env == ENV_FN or (":" in self.env and not atari_protocol(self.env))
        typed = {
            "env": self.env * own_env,
            "wrappers": ",".join(self.wrappers),
            "model": self.model * self.has_own_model,
        }
        return {name: value for name, value in typed.items() if value}

    def saved(self) -> dict[str, Any]:
        """Every setting that a run stores."""
        return {name: getattr(self, name) for name in SETTINGS if name not in FOLDER_SETTINGS}

    def why_unused(self, name: str) -> str:
        """Say why this run would ignore a setting; empty if it would not."""
        family = name.partition("_")[0]
        if family in ("rmsprop", "adam") and family != self.optimizer:
            need = f"--optimizer {family}"
        elif name == "rmsprop_lr_in_momentum" and not self.rmsprop_momentum:
            need = "--rmsprop-momentum above 0"
        elif users := next(
            (users for users, names in _ALGORITHMS_OWN.items() if name in names and self.algorithm not in users), None
        ):
            need = f"--algorithm {' or '.join(users)}"
        elif name in _BUILT_IN_ONLY and self.has_own_model:
            need = "a built-in model"
        else:
            return ""
        return f"{flag(name)} would be ignored: it needs {need}"


SETTINGS = {setting.name: setting for setting in fields(Config)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def canonical(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _take_code(settings: dict[str, Any]) -> tuple[dict[str, Portable], list[str]]:
    """Take the functions out of `settings`, and leave markers in the settings that they replace."""
    code, problems = {}, []
    for name in _CODE:
        if (value := settings.pop(name, None)) is None:
            continue
        if not isinstance(value, Portable) and name != "env_spec" and not callable(value):
            problems.append(f"{name} must be a function or a class that makes one, not a {type(value).__name__}")
        else:
            code[name] = value if isinstance(value, Portable) else Portable(name, value)
    settings.update({name: mark for name, mark in (("env", ENV_FN), ("model", MODEL_FN)) if f"{name}_fn" in code})
    return code, problems


def parse_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that are valid under their field names, and a message for each of the others."""
    values, problems = {}, []
    for key, value in settings.items():
        name = canonical(key)
        if name not in SETTINGS:
            problems.append(f"there is no setting {key[:80]!r}; the nearest is {flag(nearest(name[:80], SETTINGS))}")
            continue
        try:
            values[name] = SETTINGS[name].metadata["parse"](value)
        except ValueError as expected:
            problems.append(f"{flag(name)} must be {expected}, not {value!r:.80}")
    return values, problems


def recipe_settings(recipe: str, algorithm: str = "a3c") -> dict[str, Any]:
    """Every setting's value under a recipe.

    Its file lists how it differs from `deepmind`, then in tables what all Q methods change, and what each does.
    """
    values = {name: setting.default for name, setting in SETTINGS.items() if setting.default is not MISSING}
    base, own = (_read_recipe(name) for name in ("deepmind", "control" if recipe == "auto" else recipe))
    for table in (base, own, own.get("q", {}) if algorithm in Q_METHODS else {}, own.get(algorithm, {})):
        listed, problems = parse_settings({key: value for key, value in table.items() if not isinstance(value, dict)})
        assert not problems, problems
        values |= listed
    return values | {"recipe": recipe, "algorithm": algorithm, "env_kwargs": {}}


def _read_recipe(name: str) -> dict[str, Any]:
    return tomllib.loads((RECIPES / f"{name}.toml").read_text("utf-8"))
