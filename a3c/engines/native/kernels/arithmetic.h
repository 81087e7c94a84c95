/* Operations on each element by itself. With a and b the two constants, they are
 *     affine: a x + b, which also carries an activation that no other operation can;
 *     sum: a x + b y;
 *     product: x y.
 */
#pragma once
#include "twins.h"

static Needs affine_needs(const Operation *op) {
    return (Needs){takes_floats(op, 1) && same_shape(op->in[0], &op->out)};
}

static void affine_forward(const Operation *op, const Span *span) {
    float scale = op->constants[0];
    float shift = op->constants[1];
    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        Range rows = fresh_rows(&op->out, lane, span);
        const float *from = value_at(op->in[0], lane, rows.first);
        float *to = value_at(&op->out, lane, rows.first);
        for (long i = 0, count = floats_in(&op->out, rows); i < count; i += WIDTH)
            store(to + i, load(from + i, count - i) * scale + shift, count - i);
    }
}

static void affine_backward(const Operation *op, const Span *span) {
    float scale = op->constants[0];
    for (int lane = span->first_lane; op->in[0]->grads && lane < span->end_lane; lane++) {
        Range rows = fresh_rows(&op->out, lane, span);
        const float *from = grad_at(&op->out, lane, rows.first);
        float *to = grad_at(op->in[0], lane, rows.first);
        for (long i = 0, count = floats_in(&op->out, rows); i < count; i += WIDTH)
            add_to(to + i, load(from + i, count - i) * scale, count - i);
    }
}

static Needs pair_needs(const Operation *op) {
    int fits = takes_floats(op, 2) && same_shape(op->in[0], &op->out) && same_shape(op->in[1], &op->out);
    return (Needs){fits && is_pointwise(&op->window), .scratch = fits ? scratch_for_twins(op) : 0};
}

INLINE void pair_forward(const Operation *op, const Span *span, int multiplies) {
    const Tape *out = &op->out;
    long channels = out->channels;
    float a = op->constants[0];
    float b = op->constants[1];
    find_fresh(op, span);
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (Range rows = fresh_rows(out, lane, span); rows.first < rows.end; rows.first++) {
            Origin origin = *origin_at(out, lane, rows.first);
            const float *xs = value_at(op->in[0], lane, source_of(op->in[0], lane, origin));
            const float *ys = value_at(op->in[1], lane, source_of(op->in[1], lane, origin));
            float *to = value_at(out, lane, rows.first);
            for (long c = 0; c < channels; c += WIDTH) {
                vec x = load(xs + c, channels - c);
                vec y = load(ys + c, channels - c);
                store(to + c, multiplies ? x * y : a * x + b * y, channels - c);
            }
        }
}

INLINE void pair_backward(const Operation *op, const Span *span, int multiplies) {
    const Tape *out = &op->out;
    long channels = out->channels;
    for (int side = 0; side < 2; side++) {
        const Tape *in = op->in[side];
        const Tape *other = op->in[!side];
        vec factor = splat(op->constants[side]);
        for (int lane = span->first_lane; in->grads && lane < span->end_lane; lane++)
            for (Range rows = fresh_rows(out, lane, span); rows.first < rows.end; rows.first++) {
                Origin origin = *origin_at(out, lane, rows.first);
                const float *deltas = grad_at(out, lane, rows.first);
                const float *others = multiplies ? value_at(other, lane, source_of(other, lane, origin)) : NULL;
                float *to = grad_at(in, lane, source_of(in, lane, origin));
                for (long c = 0; c < channels; c += WIDTH) {
                    if (multiplies) factor = load(others + c, channels - c);
                    add_to(to + c, load(deltas + c, channels - c) * factor, channels - c);
                }
            }
    }
}

static void sum_forward(const Operation *op, const Span *span) { pair_forward(op, span, 0); }

static void sum_backward(const Operation *op, const Span *span) { pair_backward(op, span, 0); }

static void product_forward(const Operation *op, const Span *span) { pair_forward(op, span, 1); }

static void product_backward(const Operation *op, const Span *span) { pair_backward(op, span, 1); }
