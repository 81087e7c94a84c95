/* Adam and Polyak averaging in one pass over shared memory, with no lock. */
#pragma once
#include "vector.h"

/* The arrays never overlap, which lets the compiler use vectors. */
INLINE void adam_pass(const Adam rule, long count, const float *restrict grads, float *restrict weights,
                      float *restrict means, float *restrict squares, float *restrict local, float *restrict target) {
    for (long i = 0; i < count; i++) {
        float d = rule.scale * grads[i];
        float mean = means[i] + rule.mean_gain * (d - means[i]);
        float square = squares[i] + rule.square_gain * (d * d - squares[i]);
        float weight = weights[i] - rule.rate * mean / (sqrtf(square) + rule.eps);
        means[i] = mean;
        squares[i] = square;
        weights[i] = local[i] = weight;
        if (target) target[i] += rule.tau * (weight - target[i]);
    }
}

static void adam(const Adam *rule, const Parameter *parameter, float *means, float *target, const float *grads, long count) {
    if (target)
        adam_pass(*rule, count, grads, parameter->shared, means, parameter->squares, parameter->local, target);
    else
        adam_pass(*rule, count, grads, parameter->shared, means, parameter->squares, parameter->local, NULL);
}
