"""100 updates of the A3C loss under TensorFlow 1's RMSProp. Usage: python a3c_tf.py TRACE"""

import sys

import keras
import numpy as np
import tensorflow as tf
from tf_trace import Trace

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)

screens = keras.Input((5, 5, 2))
x = keras.layers.Conv2D(3, 3, strides=2, activation="relu", name="conv")(screens)
x = keras.layers.Dense(6, activation="relu", name="hidden")(keras.layers.Flatten()(x))
model = keras.Model(screens, [keras.layers.Dense(3, name="policy")(x), keras.layers.Dense(1, name="value")(x)])
variables = model.trainable_variables
optimizer = tf.compat.v1.train.RMSPropOptimizer(7e-4, decay=0.99, epsilon=0.1)

trace = Trace(variables)
for _ in range(100):
    pixels, actions = rng.integers(256, size=(5, 5, 5, 2), dtype=np.uint8), rng.integers(3, size=5)
    returns = rng.normal(1, 3, size=5).astype(np.float32)
    with tf.GradientTape() as tape:
        logits, values = model(tf.cast(pixels, tf.float32) / 255)
        advantages = returns - values[:, 0]
        log_probs = tf.nn.log_softmax(logits)
        policy_loss = -tf.gather(log_probs, actions, batch_dims=1) * tf.stop_gradient(advantages)
        entropy = -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=1)
        loss = tf.reduce_sum(policy_loss - 0.01 * entropy + 0.25 * advantages**2)
    grads, _ = tf.clip_by_global_norm(tape.gradient(loss, variables), 40)
    optimizer.apply_gradients(zip(grads, [variable.value for variable in variables], strict=True))

    trace.add("input", {"pixels": pixels, "actions": actions, "returns": returns})
    trace.add("output", {"logits": logits, "values": values})
    trace.add("loss", {"total": loss})
    trace.add_gradients(grads, variables)
    trace.end_step()
trace.save(sys.argv[1])
