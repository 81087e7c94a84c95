"""The conditions under which the common settings matter."""

from a3c.config.options import Need

BUILT_IN_MODEL = Need("a built-in model", lambda config: not config.has_own_model)
NAMED_GAME = Need("an Atari game that --env names", lambda config: config.named_game)
GYMNASIUM_TASK = Need("a task other than a plain Atari game", lambda config: not config.protocol)
NORMALISED_REWARDS = Need("--normalize-rewards", lambda config: config.normalize_rewards)
TIMED = Need("--time-limit or --time-budget", lambda config: config.time_limit or config.time_budget)
RMSPROP = Need("--optimizer rmsprop", lambda config: config.optimizer == "rmsprop")
MOMENTUM = Need("--rmsprop-momentum above 0", lambda config: config.rmsprop_momentum > 0)
ADAM = Need("--optimizer adam", lambda config: config.optimizer == "adam")

ATARI_GAME = Need("an Atari game", lambda task: task.atari, of_task=True)
NO_PIPELINE = Need("a task without the Atari pipeline, which has its own", lambda task: task.stack == 1, of_task=True)
IMAGES = Need("observations that are images", lambda task: task.is_image, of_task=True)
BYTE_IMAGES = Need("observations that are images of bytes", lambda task: task.dtype == "uint8", of_task=True)
NO_BYTE_IMAGES = Need("observations other than images of bytes", lambda task: task.dtype != "uint8", of_task=True)
DISCRETE_ACTIONS = Need("actions that are all discrete", lambda task: not task.controls, of_task=True)
CONTINUOUS_ACTIONS = Need("continuous actions", lambda task: task.controls, of_task=True)
