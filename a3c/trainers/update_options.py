"""The options of how a rollout's gradient becomes updates, for the trainers that learn from each rollout once."""

from typing import Literal

from a3c.config import Need, Settings, option

WHITENING = "shrink each layer's gradient along the few inputs that dominate it"
_SUMMED = Need("--update-per worker", lambda config: config.update_per == "worker")


class UpdateOptions(Settings):
    update_per: Literal["lane", "worker"] = option(
        "lane", "lane makes an update from each lane's rollout, as the paper's threads do; worker sums its lanes"
    )
    whiten_gradients: bool = option(False, WHITENING, needs=[_SUMMED])
