/* Max pooling. As in torch, a NaN wins, and of equal values the first gets the gradient. */
#pragma once
#include "patches.h"

static Needs max_pool_needs(const Operation *op) {
    if (!takes_floats(op, 1) || op->in[0]->channels != op->out.channels) return (Needs){0};
    Arena arena = {0};
    take(&arena, sizeof(int32_t) * op->window.height * op->window.width);
    return (Needs){1, .scratch = max(arena.next, scratch_for_twins(op))};
}

/* List the input's rows under a fresh row's window, and return their number. */
INLINE int rows_under(const Operation *op, int lane, long row, int32_t *rows) {
    const Tape *in = op->in[0];
    Origin origin = *origin_at(&op->out, lane, row);
    Patch patch = patch_at(in, op->window, origin);
    const int32_t *sources = sources_at(in, lane, origin.step);
    int count = 0;
    for (long dy = patch.ys.first; dy < patch.ys.end; dy++)
        for (long dx = patch.xs.first; dx < patch.xs.end; dx++)
            rows[count++] = sources[(patch.y + dy) * in->width + patch.x + dx];
    return count;
}

/* The largest of some rows in a vector of channels, and for each channel which of them it is. */
INLINE vec largest_of(const float *values, long channels, long left, const int32_t *rows, int count, ivec *which) {
    vec largest = splat(-INFINITY);
    *which = (ivec){0};
    for (int i = 0; i < count; i++) {
        vec value = load(values + rows[i] * channels, left);
        ivec wins = (value > largest) | (value != value);
        largest = choose(wins, value, largest);
        *which = (wins & i) | (~wins & *which);
    }
    return largest;
}

static void max_pool_forward(const Operation *op, const Span *span) {
    const Tape *out = &op->out;
    long channels = out->channels;
    int32_t *under = span->scratch;
    find_fresh(op, span);
    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        const float *values = value_at(op->in[0], lane, 0);
        for (Range rows = fresh_rows(out, lane, span); rows.first < rows.end; rows.first++) {
            int count = rows_under(op, lane, rows.first, under);
            float *to = value_at(out, lane, rows.first);
            for (long c = 0; c < channels; c += WIDTH) {
                ivec which;
                store(to + c, largest_of(values + c, channels, channels - c, under, count, &which), channels - c);
            }
        }
    }
}

static void max_pool_backward(const Operation *op, const Span *span) {
    const Tape *out = &op->out;
    long channels = out->channels;
    int32_t *under = span->scratch;
    for (int lane = span->first_lane; op->in[0]->grads && lane < span->end_lane; lane++) {
        const float *values = value_at(op->in[0], lane, 0);
        float *grads = grad_at(op->in[0], lane, 0);
        for (Range rows = fresh_rows(out, lane, span); rows.first < rows.end; rows.first++) {
            int count = rows_under(op, lane, rows.first, under);
            for (long c = 0; c < channels; c += WIDTH) {
                ivec which;
                largest_of(values + c, channels, channels - c, under, count, &which);
                vec delta = load(grad_at(out, lane, rows.first) + c, channels - c);
                for (int i = 0; i < count; i++)
                    add_to(grads + under[i] * channels + c, choose(which == i, delta, (vec){0}), channels - c);
            }
        }
    }
}
