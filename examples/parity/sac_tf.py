"""8 updates of a soft actor-critic's actor against a Lyapunov critic. Usage: python sac_tf.py TRACE"""

import math
import sys

import keras
import numpy as np
import tensorflow as tf
from tf_trace import Trace

keras.utils.set_random_seed(2)
rng = np.random.default_rng(2)


def network(name: str, inputs: int, outputs: int) -> keras.Model:
    x = keras.Input((inputs,))
    hidden = keras.layers.Dense(8, activation="relu", name=f"{name}_hidden")(x)
    return keras.Model(x, keras.layers.Dense(outputs, name=f"{name}_head")(hidden))


actor, critic = network("actor", 3, 4), network("critic", 5, 4)
variables = actor.trainable_variables
optimizer = keras.optimizers.Adam(1e-3, epsilon=1e-7)


def act(states: np.ndarray, noise: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
    """A Gaussian squashed by tanh: its actions and their log-probabilities."""
    mean, log_std = tf.split(actor(states), 2, axis=1)
    raw = mean + tf.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - raw - tf.nn.softplus(-2 * raw))
    return tf.tanh(raw), tf.reduce_sum(-0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi) - log_slope, axis=1)


def lyapunov(states: np.ndarray, actions: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(critic(tf.concat([states, actions], axis=1)) ** 2, axis=1)


trace = Trace(variables + critic.trainable_variables)
for _ in range(8):
    states, next_states = rng.normal(size=(2, 16, 3)).astype(np.float32)
    noise, next_noise = rng.normal(size=(2, 16, 2)).astype(np.float32)
    actions, costs = rng.uniform(-1, 1, (16, 2)).astype(np.float32), rng.random(16, np.float32)
    with tf.GradientTape() as tape:
        _, log_probs = act(states, noise)
        next_actions, _ = act(next_states, next_noise)
        rise = lyapunov(next_states, next_actions) - lyapunov(states, actions) + 0.2 * costs
        terms = {"entropy": 0.2 * tf.reduce_mean(log_probs), "lyapunov": tf.reduce_mean(rise)}
        loss = terms["entropy"] + terms["lyapunov"]
    grads = tape.gradient(loss, variables)
    optimizer.apply(grads, variables)

    trace.add("input", {"states": states, "actions": actions, "costs": costs, "next_states": next_states})
    trace.add("input", {"noise": noise, "next_noise": next_noise})
    trace.add("output", {"log_probs": log_probs, "next_actions": next_actions})
    trace.add("loss", terms | {"actor": loss})
    trace.add_gradients(grads, variables)
    trace.end_step()
trace.save(sys.argv[1])
