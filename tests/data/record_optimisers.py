"""Record what TensorFlow, Keras and optax do with a few gradients, as optimisers.json beside this file.

Needs `pip install tensorflow-cpu optax`, neither of which the tests need.
"""

import json
from importlib.metadata import version
from pathlib import Path

import jax
import keras
import numpy as np
import optax
import tensorflow as tf

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
START = rng.normal(size=4)
GRADIENTS = rng.normal(size=(8, 4)) * [10, 1, 0.1, 0.001]
RATES = [2.0**-power for power in (3, 3, 4, 4, 5, 5, 6, 6)]  # they change, to show where momentum takes them


def tensorflow(make):
    weights, rate = tf.Variable(START), [0.0]
    optimizer = make(lambda: rate[0])
    for gradient, rate[0] in zip(GRADIENTS, RATES, strict=True):
        if isinstance(optimizer, keras.optimizers.Optimizer):
            optimizer.learning_rate = rate[0]
        optimizer.apply_gradients([(tf.constant(gradient), weights)])
        yield weights.numpy().tolist()


def with_optax(make):
    optimizer, weights = make(lambda step: RATES[step]), START
    state = optimizer.init(weights)
    for gradient in GRADIENTS:
        change, state = optimizer.update(gradient, state)
        weights = optax.apply_updates(weights, change)
        yield np.asarray(weights).tolist()


v1 = tf.compat.v1.train
RUNS = {
    "tf1_rmsprop": tensorflow(lambda lr: v1.RMSPropOptimizer(lr, decay=0.99, epsilon=0.1)),
    "tf1_rmsprop_momentum": tensorflow(lambda lr: v1.RMSPropOptimizer(lr, decay=0.99, epsilon=0.1, momentum=0.9)),
    "tf1_rmsprop_centered": tensorflow(lambda lr: v1.RMSPropOptimizer(lr, decay=0.95, epsilon=0.01, centered=True)),
    "tf1_adam": tensorflow(lambda lr: v1.AdamOptimizer(lr, epsilon=1e-3)),
    "keras_rmsprop": tensorflow(lambda lr: keras.optimizers.RMSprop(rho=0.99, epsilon=0.1)),
    "keras_rmsprop_momentum": tensorflow(lambda lr: keras.optimizers.RMSprop(rho=0.99, epsilon=0.1, momentum=0.9)),
    "keras_adam": tensorflow(lambda lr: keras.optimizers.Adam(epsilon=1e-3)),
    "optax_rmsprop": with_optax(lambda lr: optax.rmsprop(lr, decay=0.99, eps=0.1)),
    "optax_rmsprop_outside": with_optax(lambda lr: optax.rmsprop(lr, decay=0.99, eps=0.1, eps_in_sqrt=False)),
    "optax_rmsprop_centered": with_optax(lambda lr: optax.rmsprop(lr, decay=0.95, eps=0.01, centered=True)),
    "optax_rmsprop_momentum": with_optax(lambda lr: optax.rmsprop(lr, decay=0.99, eps=0.1, momentum=0.9)),
    "optax_adam": with_optax(lambda lr: optax.adam(lr, eps=1e-3)),
}
record = {
    "versions": {name: version(name) for name in ("tensorflow-cpu", "keras", "optax")},
    "start": START.tolist(),
    "gradients": GRADIENTS.tolist(),
    "rates": RATES,
    **{name: list(run) for name, run in RUNS.items()},
}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
Path(__file__).with_name("optimisers.json").write_text(f"{{\n{lines}\n}}\n")
