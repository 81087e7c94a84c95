"""What A3C, PPO and n-step Q have in common on images. Each adds its own values beside its loop."""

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
ATARI = WHITENED_IMAGES | {"model": "slim", "gamma": 0.995}
