"""8 updates of Double DQN under Keras's Adam. Usage: python dqn_tf.py TRACE"""

import sys

import keras
import numpy as np
import tensorflow as tf
from tf_trace import Trace

keras.utils.set_random_seed(1)
rng = np.random.default_rng(1)


def q_network(name: str) -> keras.Model:
    states = keras.Input((4,))
    hidden = keras.layers.Dense(8, activation="relu", name=f"{name}_hidden")(states)
    return keras.Model(states, keras.layers.Dense(3, name=f"{name}_head")(hidden))


online, target = q_network("online"), q_network("target")
variables = online.trainable_variables
optimizer = keras.optimizers.Adam(1e-3, epsilon=1e-7)

trace = Trace(variables + target.trainable_variables)
for _ in range(8):
    states, next_states = rng.normal(size=(2, 16, 4)).astype(np.float32)
    actions, rewards = rng.integers(3, size=16), rng.normal(size=16).astype(np.float32)
    discounts = np.where(rng.random(16) < 0.2, 0, 0.99).astype(np.float32)
    best = tf.argmax(online(next_states), axis=1)
    targets = rewards + discounts * tf.gather(target(next_states), best, batch_dims=1)
    with tf.GradientTape() as tape:
        q = online(states)
        chosen = tf.gather(q, actions, batch_dims=1)
        loss = tf.reduce_mean((targets - chosen) ** 2)
    grads = tape.gradient(loss, variables)
    optimizer.apply(grads, variables)

    trace.add("input", {"states": states, "actions": actions, "rewards": rewards, "discounts": discounts})
    trace.add("input", {"next_states": next_states})
    trace.add("output", {"q": q, "targets": targets, "chosen": chosen})
    trace.add("loss", {"td": loss})
    trace.add_gradients(grads, variables)
    trace.end_step()
trace.save(sys.argv[1])
