/* Activations work in place, on the rows that any operation has just written. Each one's slope follows from its output,
 * so its input is not kept. All of them pass a NaN on, which the check on the gradient counts on. */
#pragma once
#include "vector.h"

/* e^x - 1, which unlike e^x keeps its precision near 0. With x = n ln 2 + r, it is 2^n (e^r - 1) + 2^n - 1. */
INLINE vec exp_minus_one(vec x) {
    const float rounder = 0x1.8p23f;  // adding it leaves a whole number in the last bits
    x = choose(x < -80.0f, splat(-80), choose(x > 80.0f, splat(80), x));
    vec shifted = x * 1.44269504f + rounder;
    vec n = shifted - rounder;
    vec r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, of which the first multiplies exactly
    vec series = splat(1.0f / 5040);
    series = series * r + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r * r + r;
    vec power = (vec)((((ivec)shifted + 127) & 0xff) << 23);
    return power * series + (power - 1);
}

INLINE vec activated(Activation activation, float slope, vec x) {
    switch (activation) {
    case RELU: return choose(x < 0, (vec){0}, x);
    case LEAKY_RELU: return choose(x < 0, x * slope, x);
    case ELU: return choose(x < 0, exp_minus_one(x) * slope, x);
    case TANH: return exp_minus_one(2 * x) / (exp_minus_one(2 * x) + 2);
    case SIGMOID: return 1 / (exp_minus_one(-x) + 2);
    default: return x;
    }
}

/* The gradient of an activation's input, from that of its output y. */
INLINE vec passed_back(Activation activation, float slope, vec y, vec grad) {
    switch (activation) {
    case RELU: return choose(y <= 0, (vec){0}, grad);
    case LEAKY_RELU: return choose(y <= 0, grad * slope, grad);
    case ELU: return choose(y <= 0, grad * (y + slope), grad);
    case TANH: return grad * (1 - y * y);
    case SIGMOID: return grad * y * (1 - y);
    default: return grad;
    }
}

INLINE void activate_as(Activation activation, float slope, float *values, long count) {
    for (long i = 0; i < count; i += WIDTH)
        store(values + i, activated(activation, slope, load(values + i, count - i)), count - i);
}

INLINE void pass_back_as(Activation activation, float slope, const float *values, float *grads, long count) {
    for (long i = 0; i < count; i += WIDTH) {
        vec grad = passed_back(activation, slope, load(values + i, count - i), load(grads + i, count - i));
        store(grads + i, grad, count - i);
    }
}

/* The ReLU is so common and so cheap that it gets a loop without the switch. */
static void activate(const Tape *tape, float *values, long count) {
    if (tape->activation == RELU) activate_as(RELU, 0, values, count);
    else activate_as(tape->activation, tape->slope, values, count);
}

static void pass_back(const Tape *tape, const float *values, float *grads, long count) {
    if (tape->activation == RELU) pass_back_as(RELU, 0, values, grads, count);
    else pass_back_as(tape->activation, tape->slope, values, grads, count);
}
