/* DeepMind's RMSProp, written straight to shared memory with no lock. */
#pragma once
#include "vector.h"

/* One lane's step on `length` weights from `at`. `decay` is alpha to the power of the steps that are due. */
INLINE void rmsprop(const Update *update, long at, int length, const float *grad, float scale, float decay) {
    float *weights = update->weights + at, *squares = update->squares + at;
    float gain = (1 - update->alpha) * scale * scale, rate = update->lr * scale, eps = update->eps;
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
static void update(const Update *update, const float *grads, long count) {
    enum { TILE = 256 };
    for (long at = 0; at < count; at += TILE) {
        int length = min(TILE, count - at);
        for (int lane = 0; lane < update->lanes; lane++)
            if (update->scales[lane] != 0)
                rmsprop(update, at, length, grads + lane * count + at, update->scales[lane], update->alpha);
        copy(update->copy + at, update->weights + at, length);
    }
}
