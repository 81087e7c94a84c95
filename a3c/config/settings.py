"""The settings that every algorithm has. The declared defaults are the paper's, and recipes.py lists the others."""

from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import cloudpickle

from a3c.config import needs
from a3c.config.options import Declared, option
from a3c.config.values import Calls, CodeName, Device, Keywords, PathName, Seconds, SecondsOrZero, Size, Widths
from a3c.user_code import Portable, load_named
from a3c.wording import flag

if TYPE_CHECKING:
    from envs import TaskSpec
    from envs.atari.names import AtariProtocol

BuiltInModel = Literal["paper", "slim", "nature", "impala", "small", "mlp"]
BUILT_IN_MODELS = get_args(BuiltInModel)
Recipe = Literal[
    "auto", "fast", "pixels", "control", "continuous", "batch", "batch-continuous", "self-play", "team", "deepmind"
]
ENV_FN, MODEL_FN = "<env_fn>", "<model_fn>"  # what a run saves in place of the user's functions
TASK_VARIANTS = ("env_kwargs", "reset_options", "wrappers", "noop_max", "max_frames")  # these change what scores mean
FOLDER_SETTINGS = ("run_dir", "resume", "resume_if_exists", "ray")  # they say where a run is, so it does not save them
MACHINE_SETTINGS = ("workers", "envs_per_worker", "pin", "engine", "emulator")  # each launch chooses these anew


# fmt: off
class TaskSettings(Declared, title="the task", hidden=("code", "grids")):
    """What it takes to make the task. This much is known before the task's spaces pick a recipe."""

    code: Mapping[str, Portable] = field(default_factory=dict, compare=False)  # which a run cannot save
    grids: bool = False  # whether the network takes small grids as images

    env: str = option(
        "Breakout", "an Atari game, such as Pong; a Gymnasium id: CartPole-v1, module:Task-v0; or module:function")
    env_kwargs: Keywords = option({}, "keywords for the task's constructor, as g=9.8,name=x or JSON", repeatable=True)
    reset_options: Keywords = option(
        {}, "what each episode's reset gets as its `options`, written likewise", repeatable=True,
        needs=[needs.GYMNASIUM_TASK])
    wrappers: Calls = option((), "wrappers, innermost first, as module:Wrapper or module:Wrapper(x=1)", repeatable=True)
    train_wrappers: Calls = option(
        (), "wrappers that only training has, such as an intrinsic reward; scores stay the task's", repeatable=True)
    action_mask: str = option(
        "auto", "the mask of legal actions to obey: the name of its key, off, or auto for action_mask if there is one")
    seed: int = option(0, "the seed of the first weights, the games and the actions", within="[0, 9007199254740992]")
    observation_keys: tuple[str, ...] = option(
        (), "of observations that are a Dict, keep only these keys", repeatable=True, needs=[needs.NO_PIPELINE])
    frame_skip: int = option(
        1, "hold each action for this many steps, and sum their rewards", within="[1, 1000]", needs=[needs.NO_PIPELINE])
    resize: Size | None = option(None, "resize images, as in 60x80, or 84 for a square", needs=[needs.NO_PIPELINE])
    frame_stack: int = option(
        1, "show the network this many of the last observations together", within="[1, 64]", needs=[needs.NO_PIPELINE])
    inputs_by_name: bool = option(
        True, "sort a Dict's parts by name, and stack frames part by part; runs from before version 0.2 have it off")
    atari_pipeline: Literal["auto", "on", "off"] = option(
        "auto", "whether a wrapped game gets DeepMind's preprocessing: on, off, or auto to find out if it needs it")
    full_action_space: bool = option(
        False, "offer all of Atari's actions, instead of those that matter in the game", needs=[needs.NAMED_GAME])
    noop_max: int = option(
        30, "start each Atari game with up to this many idle frames", within="[0, 100]", needs=[needs.ATARI_GAME])
    max_frames: int = option(
        108_000, "cut an Atari game, or any task's evaluation, after this many frames", within="[200, 2147483647]")

    @property
    def named_game(self) -> "AtariProtocol | None":
        """The Atari game that `env` names, whatever is then done to it."""
        from envs.atari.names import atari_protocol  # late, so that the one-thread guard goes first

        protocol = None if "env_spec" in self.code else atari_protocol(self.env)
        changes = {name: getattr(self, name) for name in ("noop_max", "max_frames", "full_action_space")}
        return replace(protocol, **changes) if protocol else None

    @property
    def plain_game(self) -> "AtariProtocol | None":
        """The protocol of a named game, if that can say all that is done to the game. The console can then play it."""
        from envs.atari.names import skip_on_ale, with_ale_options

        game, options = self.named_game, self.env_kwargs
        observes_ram = options.get("obs_type") == "ram"
        if not game or self.wrappers or self.atari_pipeline == ("on" if observes_ram else "off"):
            return None
        return with_ale_options(game, {"frameskip": skip_on_ale(self.env, game)} | options if observes_ram else options)

    @property
    def protocol(self) -> "AtariProtocol | None":
        """The protocol of a plain game whose frames go straight to the network. Other tasks go through Gymnasium."""
        game = self.plain_game
        has_stages = self.reset_options or self.frame_skip > 1 or self.resize or self.frame_stack > 1
        return game if game and game.obs_type == "frames" and not (self.env_kwargs and has_stages) else None

    def load(self, name: str) -> Any:
        """Return the object that a setting names as `module:attribute`."""
        return load_named(name, self.code)


class Method(Declared, title="the method"):
    algorithm: str = option("a3c", "the learning algorithm, or your own as module:Trainer")
    recipe: Recipe = option(
        "auto", f"the defaults: {', '.join(get_args(Recipe)[1:])}; auto fits the task")
    init_from: PathName | None = option(None, "start from the weights of this run, checkpoint or shipped agent")
    extra_loss: CodeName | None = option(None, "add the terms that module:function(outputs, rollout) returns")
    t_max: int = option(5, "the number of steps in a rollout", within="[1, 1000]")
    gamma: float = option(0.99, "the discount factor for each step", within="[0, 1]")


class Budget(Declared, title="when to stop"):
    steps: int = option(
        "80M", "the steps of the whole run; the learning rate anneals over them", within="[1, 1e15]", free=True)
    time_limit: Seconds | None = option(None, "stop after this launch has trained for so long, as in 1h30m", free=True)
    time_budget: Seconds | None = option(None, "stop once all launches together have trained for so long", free=True)
    target_score: float | None = option(None, "stop once the last 100 training episodes average this", free=True)
    anneal_over_time: bool | None = option(
        None, "whether schedules end when time is up; auto has them follow --time-budget, and --time-limit unless "
        "--steps or --resume-if-exists says that the run is to go on", none="auto", free=True, needs=[needs.TIMED])


class Folder(Declared, title="the run's folder"):
    run_dir: PathName | None = option(None, "the run's folder; auto makes one under runs/", none="auto", free=True)
    resume: PathName | None = option(None, "continue the run in this folder, or from this checkpoint", free=True)
    resume_if_exists: bool = option(False, "continue the run in --run-dir, or start it if there is none", free=True)


class Workers(Declared, title="workers"):
    workers: int | None = option(
        None, "the worker processes; auto starts one for each core, and 0 trains in this process",
        within="[0, 1024]", none="auto", free=True)
    envs_per_worker: int | None = option(
        None, "the environments (lanes) of each worker; auto shares out --actor-learners",
        within="[1, 1024]", none="auto", free=True)
    actor_learners: int = option(16, "the lanes of all workers together", within="[1, 1024]")
    least_lanes: int = option(
        1, "the fewest lanes that a worker gets when they are shared out, so that its updates stay cheap",
        within="[1, 1024]", yields_to=("actor_learners", 1))
    pin: bool | None = option(None, "pin each worker to a core; auto does so if they fill all", none="auto", free=True)
    engine: Literal["auto", "native", "torch"] = option(
        "auto", "what runs the network: native (the C kernels) or torch; auto takes native where it can", free=True)
    emulator: Literal["auto", "builtin", "ale"] = option(
        "auto", "what workers play Atari on: builtin (the fast console) or ale; auto prefers builtin", free=True)


class Inputs(Declared, title="observations and rewards"):
    reward_clip: float | None = option(1, "in training, clip each reward to plus or minus this", within="(0, inf)")
    normalize_rewards: bool = option(False, "in training, divide rewards by the running size of the discounted return")
    reward_memory: int | None = option(
        None, "the steps after which that estimate has mostly forgotten a return; all remembers the whole run",
        within="[100, 1e15]", none="all", needs=[needs.NORMALISED_REWARDS])
    cut_rare_rewards: bool = option(
        False, "limit scaled rewards to 10, which can change the best policy; runs from before version 0.2 have it on")
    life_loss_ends_return: bool = option(
        True, "in training, end the return when a life is lost, although the game goes on", needs=[needs.ATARI_GAME])
    normalize_observations: bool = option(
        False, "standardise observations by their running mean and deviation", needs=[needs.NO_BYTE_IMAGES])
    subtract_background: bool = option(
        False, "subtract from each pixel the median that it has in random play", needs=[needs.BYTE_IMAGES])
    pixel_scale: float = option(
        1, "the input to the network that a pixel value of 255 becomes", within="(0, 255]", needs=[needs.BYTE_IMAGES])


class Network(Declared, title="the network"):
    model: BuiltInModel | CodeName = option(
        "paper", "slim, paper, nature or impala for screens, small for grids, mlp for vectors, or module:factory")
    hidden: Widths | None = option(
        None, "the widths of the dense layers, such as 512,128", none="auto", needs=[needs.BUILT_IN_MODEL])
    lstm: bool = option(False, "put an LSTM after the dense layers", needs=[needs.BUILT_IN_MODEL])
    layer_norm: bool = option(False, "put a layer norm before each hidden ReLU", needs=[needs.BUILT_IN_MODEL])
    head_scale: float = option(
        1, "multiply the last layer's outputs by this, so that its steps move them less",
        within="[0.001, 1000]", needs=[needs.BUILT_IN_MODEL])
    init: Literal["uniform", "he"] = option(
        "uniform", "the first weights: uniform (within plus or minus 1/sqrt(fan_in)) or he",
        needs=[needs.BUILT_IN_MODEL])
    freeze_conv_biases: bool = option(
        False, "do not train the convolutions' biases, which stale gradients make swing", needs=[needs.IMAGES])


class Optimiser(Declared, title="the optimiser"):
    optimizer: Literal["rmsprop", "adam"] = option("rmsprop", "the optimiser that the workers share: rmsprop or adam")
    lr: float = option(7e-4, "the learning rate at the start of the run", within="[0, 1]")
    anneal_lr: bool = option(True, "lower the learning rate linearly, so that it reaches 0 at the run's end")
    warmup_steps: int = option(
        0, "raise the learning rate from 0 over so many steps, or a tenth of the run if less", within="[0, 1e15]")
    max_grad_norm: float | None = option(40, "clip the gradient of each update to this norm", within="(0, inf)")
    rmsprop_alpha: float = option(
        0.99, "the decay of RMSProp's average of the squared gradient", within="[0, 1)", needs=[needs.RMSPROP])
    rmsprop_eps: float = option(
        0.1, "the epsilon in RMSProp's denominator", within="[1e-30, 1e6]", needs=[needs.RMSPROP])
    rmsprop_eps_inside_root: bool = option(
        True, "divide by sqrt(average + eps), as the paper does; torch adds eps outside", needs=[needs.RMSPROP])
    rmsprop_initial_square_avg: float = option(
        0, "the value at which that average starts; TensorFlow 1 uses 1", within="[0, 1e6]", needs=[needs.RMSPROP])
    rmsprop_centered: bool = option(
        False, "subtract the square of the gradient's average from that average", needs=[needs.RMSPROP])
    rmsprop_momentum: float = option(
        0, "the decay of RMSProp's momentum; 0 turns it off", within="[0, 1)", needs=[needs.RMSPROP])
    rmsprop_lr_in_momentum: bool = option(
        True, "apply the learning rate before a step enters the momentum; torch applies it afterwards",
        needs=[needs.RMSPROP, needs.MOMENTUM])
    adam_beta1: float = option(0.9, "the decay of Adam's average of the gradient", within="[0, 1)", needs=[needs.ADAM])
    adam_beta2: float = option(0.999, "the decay of its average of the square", within="[0, 1)", needs=[needs.ADAM])
    adam_eps: float = option(1e-8, "the epsilon in Adam's denominator", within="[1e-30, 1e6]", needs=[needs.ADAM])
    adam_eps_before_correction: bool = option(
        False, "add it before the bias correction, as Keras does; torch adds it afterwards", needs=[needs.ADAM])


class Evaluation(Declared, title="evaluation"):
    eval_every: SecondsOrZero = option(60, "the shortest time between two evaluations; 0 turns them off", free=True)
    eval_episodes: int = option(10, "the number of whole games in an evaluation", within="[1, 10000]", free=True)
    eval_greedy: bool = option(False, "in evaluation, take the likeliest action instead of sampling one")
    opponent: PathName | None = option(
        None, "in a game of several agents, score against this run or checkpoint as well as against random play")
    eval_device: Device = option("auto", "where the evaluator runs: cpu, cuda or cuda:N; auto prefers CUDA", free=True)
    eval_emulator: Literal["ale", "builtin"] = option(
        "ale", "what the evaluator plays Atari on: ale, so that each score is ale-py's, or builtin", free=True)
    eval_cpu_share: float = option(
        0.05, "the largest share of the cores that an evaluator on the CPU may take", within="(0, 1]", free=True)
    final_eval_limit: SecondsOrZero = option(60, "the most time for scoring the final weights; 0 skips it", free=True)


class Upkeep(Declared, title="reports, checkpoints and restarts"):
    report_every: Seconds = option(10, "the time between two rows of progress", free=True)
    log_every_episode: int = option(
        1, "the fewest episodes in a row of episodes.jsonl; a long run raises it", within="[1, 1e9]", free=True)
    checkpoint_every: Seconds = option(60, "the time between two writes of latest.pt", free=True)
    keep_every: Seconds | None = option(None, "the time between two numbered checkpoints, which are kept", free=True)
    hang_timeout: Seconds = option(120, "restart a process that has made no progress for so long", free=True)
    max_restarts: int = option(3, "the restarts in a row after which a fault ends a run", within="[0, 1e6]", free=True)
    trace_updates: int = option(0, "write so many first updates to trace.npz, for a3c.parity", within="[0, 1e6]")
# fmt: on


class Settings(
    Upkeep, Evaluation, Optimiser, Network, Inputs, Workers, Folder, Budget, Method, TaskSettings,
    hidden=("trainer", "named"),
):  # fmt: skip
    """All that a run goes by, resolved. A trainer's `Options` is a subclass, which adds the algorithm's own."""

    trainer: Any = field(default=None, compare=False)  # its class
    named: frozenset[str] = frozenset()  # the settings that the user gave, as opposed to the defaults

    @property
    def has_own_model(self) -> bool:
        return self.model not in BUILT_IN_MODELS

    def stored(self) -> dict[str, Any]:
        """Return the settings that a run saves."""
        return {name: value for name, value in self.values().items() if name not in FOLDER_SETTINGS}

    def conflicts(self) -> list[str]:
        """Return a message for each combination of values that cannot work. A subclass may add its own."""
        problems = []
        if self.resume and self.run_dir:
            resumed = Path(self.resume).resolve()
            if Path(self.run_dir).resolve() != (resumed.parent if resumed.is_file() else resumed):
                problems.append("--resume continues a run in its own folder: leave out --run-dir")
        if self.resume_if_exists and not self.run_dir:
            problems.append("--resume-if-exists needs --run-dir, to know where to look")
        return problems

    def unused(self, task: "TaskSpec | None" = None) -> dict[str, str]:
        """Say why each named setting would be ignored, if it would. Turning a thing off never is."""
        return {
            name: f"{flag(name)} would be ignored: it needs {need.what}"
            for name in sorted(self.named & self.declared.keys())
            for need in self.declared[name].needs[::-1]
            if getattr(self, name) is not False and getattr(self, name) not in (None, (), {})
            if (task and not need.is_met(task) if need.of_task else not need.is_met(self))
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """The class may be one that only its caller's `__main__` has."""
        return _unpickled, (cloudpickle.dumps((type(self), vars(self))),)


def _unpickled(pickled: bytes) -> Settings:
    kind, fields = cloudpickle.loads(pickled)
    return kind(**fields)
