/* DeepMind's RMSProp, written straight to shared memory with no lock. */
#pragma once
#include "vector.h"

/* One lane's step on `length` weights from `at`. `decay` is alpha to the power of the steps that are due. */
INLINE void rmsprop(const Rule *rule, const Parameter *parameter, long at, int length, const float *grad, float scale,
                    float decay) {
    float *weights = parameter->shared + at, *squares = parameter->squares + at;
    float gain = (1 - rule->alpha) * scale * scale, rate = rule->lr * scale, eps = rule->eps;
    int i = 0;
    for (; i + WIDTH <= length; i += WIDTH) {
        vec d = VEC(grad + i), square = decay * VEC(squares + i) + gain * d * d;
        VEC(squares + i) = square;
        VEC(weights + i) -= divide_by_root(rate, d, square + eps);
    }
    for (; i < length; i++) {
        float square = squares[i] = decay * squares[i] + gain * grad[i] * grad[i];
        weights[i] -= rate * grad[i] / sqrtf(square + eps);
    }
}

/* Apply grads[lanes][count]. All lanes pass over a tile while it is in the cache. */
static void apply_grads(const Rule *rule, const Parameter *parameter, const float *grads, long count) {
    enum { TILE = 256 };
    for (long at = 0; at < count; at += TILE) {
        int length = min(TILE, count - at);
        for (int lane = 0; lane < rule->lanes; lane++)
            if (rule->scales[lane] != 0)
                rmsprop(rule, parameter, at, length, grads + lane * count + at, rule->scales[lane], rule->alpha);
        copy(parameter->local + at, parameter->shared + at, length);
    }
}
