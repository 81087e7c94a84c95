"""Every setting of a run. One declaration here makes a flag, a TOML key and a keyword of the same name.

groups.py explains a declaration's options. A new setting needs `before=`, which keeps stored runs as they were.
"""

# ruff: noqa: RUF009 (each call returns a dataclass field)

from collections.abc import Mapping
from dataclasses import InitVar, dataclass, fields
from pathlib import Path
from typing import Any

from a3c.config import algorithms, groups, needs, values
from a3c.config.values import choice, count, device, duration, path, real, several, switch, text
from a3c.errors import BadInput

RECIPES = Path(__file__).parent / "recipes"
RECIPE_NAMES = sorted(file.stem for file in RECIPES.glob("*.toml"))
RECIPE_VERSION = 3  # of the files in RECIPES; each earlier version is one file in its folder `released`
MODELS = ("paper", "nature", "impala", "small", "mlp")
ENV_FN, MODEL_FN = "<env_fn>", "<model_fn>"  # what a run saves in place of the user's functions
FOLDER_SETTINGS = ("run_dir", "resume", "resume_if_exists", "ray")  # they say where a run is, so it does not save them


@dataclass(frozen=True, init=False, eq=False, kw_only=True)
class Settings:
    """The fields of `Config`."""

    _request: InitVar[Any] = None  # no setting, and it must come first: see Config.__init__

    # fmt: off
    env: str = groups.TASK.fixed(
        "an Atari game, such as Pong or ALE/Pong-v5, or a Gymnasium id, such as CartPole-v1 or module:Task-v0",
        text, default="Breakout")
    env_kwargs: dict[str, Any] = groups.TASK.fixed(
        "keywords for the environment's constructor, written as g=9.8,name=x or as JSON",
        values.keywords, repeatable=True)
    wrappers: tuple[str, ...] = groups.TASK.fixed(
        "the wrappers to put around the environment, innermost first, as module:Wrapper or module:Wrapper(x=1)",
        values.calls, default=(), repeatable=True)
    train_wrappers: tuple[str, ...] = groups.TASK.fixed(
        "wrappers that only training has, such as for an intrinsic reward; scores stay the task's own",
        values.calls, default=(), before=(), repeatable=True)
    action_mask: str = groups.TASK.fixed(
        "the mask of legal actions to obey: the name of its key, off, or auto for action_mask if the task has one",
        text, default="auto", before="off")
    recipe: str = groups.TASK.fixed(
        f"the set of defaults to start from: {', '.join(RECIPE_NAMES)}; auto picks the one that fits the task",
        choice("auto", *RECIPE_NAMES), default="auto")
    recipe_version: int = groups.TASK.fixed(
        "the version of the recipes and of all other defaults; 1 gives those of release 0.1",
        count(1, RECIPE_VERSION), default=RECIPE_VERSION, before=1)
    seed: int = groups.TASK.fixed(
        "the seed of the first weights, the games and the sampled actions",
        count(0, 2**53), default=0)
    init_from: str | None = groups.TASK.fixed(
        "start from the weights and normalisers of this run, checkpoint or shipped agent, as far as they fit",
        path, default=None, before=None, none="none")

    steps: int = groups.BUDGET.free(
        "the agent steps of the whole run, such as 80M or 8e7; the learning rate anneals over them",
        count(1, 10**15))
    time_limit: float | None = groups.BUDGET.free(
        "stop after this launch has trained for this long, such as 90s, 10m or 1h30m",
        duration(), default=None, none="none")
    time_budget: float | None = groups.BUDGET.free(
        "stop once the run has trained for this long over all of its launches",
        duration(), default=None, before=None, none="none")
    target_score: float | None = groups.BUDGET.free(
        "stop once the last 100 training episodes average this score",
        real("(-inf, inf)"), default=None, none="none")

    run_dir: str | None = groups.FOLDER.free(
        "the folder to write the run to; auto makes a new one under runs/",
        path, default=None, none="auto")
    resume: str | None = groups.FOLDER.free(
        "continue the run in this folder, with the settings that it saved; or go back to this checkpoint in it",
        path, default=None, none="none")
    resume_if_exists: bool = groups.FOLDER.free(
        "continue the run in --run-dir if there is one, and otherwise start it",
        switch, default=False)

    workers: int | None = groups.WORKERS.free(
        "the number of worker processes; auto starts one for each core, and 0 trains in this process",
        count(0, 1024), default=None, none="auto")
    envs_per_worker: int | None = groups.WORKERS.free(
        "the environments (lanes) that each worker plays; auto shares --actor-learners out among the workers",
        count(1, 1024), default=None, none="auto")
    actor_learners: int = groups.WORKERS.fixed(
        "the lanes of all workers together, each of which has its own rollouts",
        count(1, 1024))
    least_lanes: int = groups.WORKERS.fixed(
        "the fewest lanes that a worker gets when --actor-learners are shared out, so that its updates stay cheap",
        count(1, 1024), default=1, before=1)
    pin: bool | None = groups.WORKERS.free(
        "pin each worker to a core of its own; auto does so when the workers fill all the cores",
        switch, default=None, none="auto")
    engine: str = groups.WORKERS.free(
        "what runs the network: native (the C kernels) or torch; auto takes native where it can",
        choice("auto", "native", "torch"), default="auto")

    observation_keys: tuple[str, ...] = groups.INPUTS.fixed(
        "of observations that are a Dict, keep only these keys",
        several(text), default=(), before=(), repeatable=True, needs=[needs.NO_ATARI_PIPELINE])
    frame_skip: int = groups.INPUTS.fixed(
        "hold each action for this many of the task's steps, and sum their rewards",
        count(1, 1000), default=1, before=1, needs=[needs.NO_ATARI_PIPELINE])
    resize: tuple[int, ...] | None = groups.INPUTS.fixed(
        "resize images to this height and width, such as 60x80, or 84 for a square",
        values.size, default=None, before=None, none="none", needs=[needs.NO_ATARI_PIPELINE])
    frame_stack: int = groups.INPUTS.fixed(
        "show the network this many of the last observations together",
        count(1, 64), default=1, before=1, needs=[needs.NO_ATARI_PIPELINE])
    reward_clip: float | None = groups.INPUTS.fixed(
        "in training, clip each reward to plus or minus this value",
        real("(0, inf)"), none="none")
    normalize_rewards: bool = groups.INPUTS.fixed(
        "in training, divide rewards by a running estimate of the size of the discounted return",
        switch)
    reward_memory: int | None = groups.INPUTS.fixed(
        "the steps after which that estimate has mostly forgotten a return; all remembers the whole run",
        count(100, 10**15), default=None, before=None, none="all", needs=[needs.NORMALISED_REWARDS])
    normalize_observations: bool = groups.INPUTS.fixed(
        "standardise observations by their running mean and deviation, unless they are images of bytes",
        switch, needs=[needs.NO_BYTE_IMAGES])
    subtract_background: bool = groups.INPUTS.fixed(
        "subtract from each pixel of an image the median that it has in random play",
        switch, needs=[needs.PREPARED_MODEL, needs.BYTE_IMAGES])
    pixel_scale: float = groups.INPUTS.fixed(
        "the input to the network that a pixel value of 255 becomes",
        real("(0, 255]"), needs=[needs.PREPARED_MODEL, needs.BYTE_IMAGES])

    atari_pipeline: str = groups.ATARI.fixed(
        "whether a wrapped game gets DeepMind's preprocessing: on, off, or auto to find out whether it needs it",
        choice("auto", "on", "off"), default="auto")
    emulator: str = groups.ATARI.free(
        "what the workers play on: builtin (the fast console) or ale (ale-py); auto takes builtin where it can",
        choice("auto", "builtin", "ale"), default="auto", before="auto")
    full_action_space: bool = groups.ATARI.fixed(
        "offer all legal actions, mostly 18, instead of only those that matter in the game",
        switch, default=False, before=False, needs=[needs.NAMED_GAME])
    noop_max: int = groups.ATARI.fixed(
        "start each game with a random number of idle frames, up to this many",
        count(0, 100), needs=[needs.ATARI_GAME])
    max_frames: int = groups.ATARI.fixed(
        "cut a game short after this many frames; it also cuts the evaluation episodes of any other task",
        count(200, 2**31 - 1))
    life_loss_ends_return: bool = groups.ATARI.fixed(
        "in training, end the return when a life is lost, although the game goes on",
        switch, needs=[needs.ATARI_GAME])

    model: str = groups.MODEL.fixed(
        "the network: paper or nature for screens, small for grids, mlp for vectors, or yours as module:factory",
        values.choice_or_code(*MODELS, marker=MODEL_FN))
    hidden: tuple[int, ...] | None = groups.MODEL.fixed(
        "the widths of the dense layers, such as 512,128; auto takes the usual ones of the model",
        values.widths(16_384), default=None, none="auto", needs=[needs.BUILT_IN_MODEL])
    lstm: bool = groups.MODEL.fixed(
        "put an LSTM after the dense layers",
        switch, default=False, needs=[needs.BUILT_IN_MODEL])
    separate_critic: bool = groups.MODEL.fixed(
        "give the value function a network of its own, instead of sharing the policy's",
        switch, default=False, needs=[needs.ITS_ALGORITHM, needs.BUILT_IN_MODEL])
    init: str = groups.MODEL.fixed(
        "how the first weights are drawn: uniform (within plus or minus 1/sqrt(fan_in)) or he",
        choice("uniform", "he"), needs=[needs.BUILT_IN_MODEL])
    freeze_conv_biases: bool = groups.MODEL.fixed(
        "keep the biases of the convolutions at their first values, since stale gradients make them swing",
        switch, default=False, before=False, needs=[needs.PREPARED_MODEL, needs.IMAGES])

    algorithm: str = groups.LEARNING.fixed(
        f"the learning algorithm: {', '.join(algorithms.TRAINERS)}, or your own as module:Trainer",
        algorithms.parse_name, default=algorithms.DEFAULT)
    algorithm_kwargs: dict[str, Any] = groups.LEARNING.fixed(
        "the options that your own trainer declares, written as clip=0.2,epochs=4 or as JSON",
        values.keywords, before={}, repeatable=True, needs=[needs.OWN_TRAINER])
    extra_loss: str | None = groups.LEARNING.fixed(
        "add the named terms that module:function(outputs, rollout) returns to the loss",
        values.code_name, default=None, before=None, none="none")
    t_max: int = groups.LEARNING.fixed(
        "the number of steps in a rollout",
        count(1, 1000))
    gamma: float = groups.LEARNING.fixed(
        "the discount factor for each step",
        real("[0, 1]"))
    batch_size: int = groups.LEARNING.fixed(
        "the size of an update: the steps that are drawn from a replay, or the rollouts that a central learner takes",
        count(1, 4096), needs=[needs.ITS_ALGORITHM])
    update_per: str = groups.LEARNING.fixed(
        "lane makes an update from each lane's rollout, as the paper's threads do; worker sums a worker's lanes",
        choice("lane", "worker"), default="lane", before="lane", needs=[needs.ITS_ALGORITHM])
    max_grad_norm: float | None = groups.LEARNING.fixed(
        "clip the gradient of each update to this norm",
        real("(0, inf)"), none="none")

    gae_lambda: float = groups.ACTOR_CRITIC.fixed(
        "the lambda of generalised advantage estimation; 1 gives plain n-step returns",
        real("[0, 1]"), needs=[needs.ITS_ALGORITHM])
    entropy_weight: float = groups.ACTOR_CRITIC.fixed(
        "the weight of each step's entropy bonus, in a loss that is summed over the rollout",
        real("[0, 1000]"), needs=[needs.ITS_ALGORITHM])
    final_entropy_weight: float | None = groups.ACTOR_CRITIC.fixed(
        "move the entropy bonus's weight linearly to this value; none keeps it constant",
        real("[0, 1000]"), default=None, before=None, none="none", needs=[needs.ITS_ALGORITHM])
    entropy_steps: int | None = groups.ACTOR_CRITIC.fixed(
        "the steps after which the weight reaches its final value, if the run has as many; auto takes --steps",
        count(1, 10**15), default=None, before=None, none="auto", needs=[needs.ITS_ALGORITHM, needs.ENTROPY_SCHEDULE])
    value_weight: float = groups.ACTOR_CRITIC.fixed(
        "the weight of each step's value loss, which is (return - value)^2",
        real("[0, 1000]"), needs=[needs.ITS_ALGORITHM])
    value_bias: float | None = groups.ACTOR_CRITIC.fixed(
        "add this to the first bias of the value; auto takes -3, or 0 if random play is paid at every step",
        real("[-1e6, 1e6]"), default=0.0, before=0.0, none="auto", needs=[needs.ITS_ALGORITHM, needs.BUILT_IN_MODEL])
    min_std: float = groups.ACTOR_CRITIC.fixed(
        "the smallest standard deviation of a continuous action, on a scale where its bounds are -1 and 1",
        real("[1e-6, 10]"), default=0.01, needs=[needs.ITS_ALGORITHM, needs.CONTINUOUS_ACTIONS])
    max_std: float = groups.ACTOR_CRITIC.fixed(
        "the largest standard deviation of a continuous action, on the same scale",
        real("[1e-6, 10]"), default=2.0, needs=[needs.ITS_ALGORITHM, needs.CONTINUOUS_ACTIONS])
    bounds_weight: float = groups.ACTOR_CRITIC.fixed(
        "the weight of each step's squared distance by which a continuous action's mean lies beyond its bounds",
        real("[0, 1000]"), default=0.0, before=0.0, needs=[needs.ITS_ALGORITHM, needs.CONTINUOUS_ACTIONS])

    target_every: int = groups.Q_LEARNING.fixed(
        "refresh the target network each time the whole run has taken this many steps",
        count(1, 10**12), needs=[needs.ITS_ALGORITHM])
    final_epsilon: float | None = groups.Q_LEARNING.fixed(
        "the final exploration rate; paper draws one for each lane from 0.1, 0.01 and 0.5",
        real("[0, 1]"), none="paper", needs=[needs.ITS_ALGORITHM])
    epsilon_steps: int = groups.Q_LEARNING.fixed(
        "the steps, counted for each lane, in which the exploration rate falls from 1 to its final value",
        count(1, 10**12), needs=[needs.ITS_ALGORITHM])
    replay_size: int = groups.Q_LEARNING.free(
        "the steps that the replays of all workers hold together",
        count(100, 10**10), needs=[needs.ITS_ALGORITHM])
    replay_start: int = groups.Q_LEARNING.fixed(
        "the steps that the replays must hold together before a launch starts to learn",
        count(1, 10**10), needs=[needs.ITS_ALGORITHM])

    updates_per_step: float = groups.SOFT.fixed(
        "the updates for each step that is played, whatever the number of workers; it may be a fraction",
        real("(0, 100]"), default=0.25, before=0.25, needs=[needs.ITS_ALGORITHM])
    critic_lr: float | None = groups.SOFT.fixed(
        "the learning rate of the critics; auto takes --lr",
        real("[0, 1]"), default=None, before=None, none="auto", needs=[needs.ITS_ALGORITHM])
    tau: float = groups.SOFT.fixed(
        "the share of the way to its network that a target moves at each update",
        real("(0, 1]"), default=0.005, before=0.005, needs=[needs.ITS_ALGORITHM])
    initial_temperature: float = groups.SOFT.fixed(
        "the weight alpha of the entropy at the start, from where it is tuned",
        real("[1e-30, 1e6]"), default=1.0, before=1.0, needs=[needs.ITS_ALGORITHM])
    target_entropy: float | None = groups.SOFT.fixed(
        "the entropy in nats to which the temperature is tuned; auto takes -1 for each control",
        real("[-1e6, 1e6]"), default=None, before=None, none="auto", needs=[needs.ITS_ALGORITHM])
    alpha3: float = groups.SOFT.fixed(
        "the share of a step's cost by which LAC's Lyapunov function must fall in that step",
        real("[0, 1000]"), default=0.1, before=0.1, needs=[needs.ITS_ALGORITHM])
    lambda_lr: float = groups.SOFT.fixed(
        "the learning rate of the logarithm of LAC's multiplier lambda",
        real("[0, 1]"), default=3e-5, before=3e-5, needs=[needs.ITS_ALGORITHM])

    max_policy_lag: int = groups.CENTRAL_LEARNER.free(
        "drop a rollout whose weights are more than this many updates old",
        count(0, 10**9), default=200, needs=[needs.ITS_ALGORITHM])
    refresh_every: int = groups.CENTRAL_LEARNER.free(
        "the rollouts that an actor plays before it fetches the learner's weights again",
        count(1, 10**6), default=1, needs=[needs.ITS_ALGORITHM])
    learner_device: str = groups.CENTRAL_LEARNER.free(
        "where the learner runs: cpu, cuda or cuda:N; auto takes CUDA if there is a GPU",
        device, default="auto", needs=[needs.ITS_ALGORITHM])
    ray: str | None = groups.CENTRAL_LEARNER.free(
        "run the actors on a Ray cluster: local starts one, auto finds one, and an address names one",
        text, default=None, none="none")

    optimizer: str = groups.OPTIMIZER.fixed(
        "the optimiser whose statistics the workers share: rmsprop or adam",
        choice("rmsprop", "adam"))
    lr: float = groups.OPTIMIZER.fixed(
        "the learning rate at the start of the run",
        real("[0, 1]"))
    anneal_lr: bool = groups.OPTIMIZER.fixed(
        "lower the learning rate linearly, so that it reaches 0 at the last step",
        switch)
    warmup_steps: int = groups.OPTIMIZER.fixed(
        "raise the learning rate linearly from 0 over this many steps, or over a tenth of --steps if that is fewer",
        count(0, 10**15), default=0, before=0)
    rmsprop_alpha: float = groups.OPTIMIZER.fixed(
        "the decay of RMSProp's running average of the squared gradient",
        real("[0, 1)"), needs=[needs.RMSPROP])
    rmsprop_eps: float = groups.OPTIMIZER.fixed(
        "the epsilon that RMSProp adds in its denominator",
        real("[1e-30, 1e6]"), needs=[needs.RMSPROP])
    rmsprop_eps_inside_root: bool = groups.OPTIMIZER.fixed(
        "divide by sqrt(average + eps), as the paper does, instead of by sqrt(average) + eps, as torch does",
        switch, needs=[needs.RMSPROP])
    rmsprop_initial_square_avg: float = groups.OPTIMIZER.fixed(
        "the value at which the average of the squared gradient starts; TensorFlow 1 uses 1",
        real("[0, 1e6]"), needs=[needs.RMSPROP])
    rmsprop_centered: bool = groups.OPTIMIZER.fixed(
        "subtract the square of the gradient's average from the average of the squared gradient",
        switch, needs=[needs.RMSPROP])
    rmsprop_momentum: float = groups.OPTIMIZER.fixed(
        "the decay of RMSProp's momentum buffer; 0 turns momentum off",
        real("[0, 1)"), needs=[needs.RMSPROP])
    rmsprop_lr_in_momentum: bool = groups.OPTIMIZER.fixed(
        "apply the learning rate before a step enters the momentum buffer; torch applies it afterwards",
        switch, default=True, needs=[needs.RMSPROP, needs.MOMENTUM])
    adam_beta1: float = groups.OPTIMIZER.fixed(
        "the decay of Adam's running average of the gradient",
        real("[0, 1)"), default=0.9, needs=[needs.ADAM])
    adam_beta2: float = groups.OPTIMIZER.fixed(
        "the decay of Adam's running average of the squared gradient",
        real("[0, 1)"), default=0.999, needs=[needs.ADAM])
    adam_eps: float = groups.OPTIMIZER.fixed(
        "the epsilon that Adam adds in its denominator",
        real("[1e-30, 1e6]"), default=1e-8, needs=[needs.ADAM])
    adam_eps_before_correction: bool = groups.OPTIMIZER.fixed(
        "add Adam's epsilon before the bias correction, as Keras does, instead of after it, as torch does",
        switch, default=False, needs=[needs.ADAM])

    eval_every: float = groups.EVALUATION.free(
        "the shortest time between two evaluations; 0 turns them off",
        duration(zero=True), default=60.0)
    eval_episodes: int = groups.EVALUATION.free(
        "the number of whole games in an evaluation",
        count(1, 10_000), default=10)
    eval_greedy: bool = groups.EVALUATION.fixed(
        "in evaluation, take the likeliest action instead of sampling one",
        switch, default=False)
    eval_epsilon: float = groups.EVALUATION.fixed(
        "the chance that a Q method takes a random action in evaluation",
        real("[0, 1]"), default=0.001, needs=[needs.ITS_ALGORITHM])
    eval_device: str = groups.EVALUATION.free(
        "where the evaluator runs the network: cpu, cuda or cuda:N; auto takes CUDA if there is a GPU",
        device, default="auto")
    eval_emulator: str = groups.EVALUATION.free(
        "what the evaluator plays an Atari game on: ale, so that each score is ale-py's own, or builtin",
        choice("ale", "builtin"), default="ale", before="ale")
    eval_cpu_share: float = groups.EVALUATION.free(
        "the largest share of the usable cores that an evaluator on the CPU may take",
        real("(0, 1]"), default=0.05)
    final_eval_limit: float = groups.EVALUATION.free(
        "the longest time that the evaluation of the final weights may take; 0 skips it",
        duration(zero=True), default=60.0)

    report_every: float = groups.UPKEEP.free(
        "the time between two rows of progress",
        duration(), default=10.0)
    log_every_episode: int = groups.UPKEEP.free(
        "the fewest episodes whose means make one row of episodes.jsonl; a long run raises it by itself",
        count(1, 10**9), default=1, before=1)
    checkpoint_every: float = groups.UPKEEP.free(
        "the time between two writes of latest.pt",
        duration(), default=60.0)
    keep_every: float | None = groups.UPKEEP.free(
        "the time between two numbered checkpoints, which are kept",
        duration(), default=None, none="none")
    hang_timeout: float = groups.UPKEEP.free(
        "restart a process that has made no progress for this long",
        duration(), default=120.0)
    max_restarts: int = groups.UPKEEP.free(
        "the restarts in a row after which a recurring fault ends the run",
        count(0, 10**6), default=3)
    trace_updates: int = groups.UPKEEP.fixed(
        "write this many of the first updates to trace.npz, for a3c.parity to compare",
        count(0, 10**6), default=0)
    # fmt: on


SETTINGS = {setting.name: setting for setting in fields(Settings)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def canonical(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def parse_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that are valid under their field names, and a message for each of the others."""
    parsed, problems = {}, list[str]()
    for key, value in settings.items():
        name = canonical(key)
        if name not in SETTINGS:
            meant = values.nearest(name[:80], SETTINGS)
            problems.append(f"there is no setting {key[:80]!r}; the nearest is {flag(meant)}")
            continue
        try:
            parsed[name] = values.read(flag(name), value, SETTINGS[name].metadata["parse"])
        except BadInput as error:
            problems += error.problems
    return parsed, problems
