"""The options of how a rollout's gradient becomes updates, for the trainers that learn from each rollout once."""

from typing import Literal

from a3c.config import Need, Settings, option

WHITENING = "shrink each layer's gradient along the few inputs that dominate it"
WHITENED_IMAGES = {
    "layer_norm": True,
    "head_scale": 0.3,
    "init": "uniform",
    "whiten_gradients": True,
    "least_lanes": 2,  # one would spend its time on moving the shared weights, and more make gradients staler
    "max_grad_norm": 120,  # the sum of 8 lanes' gradients is about 3 times as long as one
    "warmup_steps": "50k",  # without this and the next, many workers' stale gradients switch most ReLUs off
    "freeze_conv_biases": True,
}
_SUMMED = Need("--update-per worker", lambda config: config.update_per == "worker")


class UpdateOptions(Settings):
    update_per: Literal["lane", "worker"] = option(
        "lane", "lane makes an update from each lane's rollout, as the paper's threads do; worker sums its lanes"
    )
    whiten_gradients: bool = option(False, WHITENING, needs=[_SUMMED])
