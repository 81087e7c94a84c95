/* Layer norm over the channels of each row. The first constant is its epsilon. */
#pragma once
#include "tape.h"

enum { NORM_ROWS = 32 };  // their moments are found together, so that no row waits for its own square root

static Needs layer_norm_needs(const Operation *op) {
    long channels = op->out.channels;
    return (Needs){takes_floats(op, 1) && same_shape(op->in[0], &op->out) && absent_or_sized(&op->weight, channels) &&
                   absent_or_sized(&op->bias, channels)};
}

typedef struct {
    float means[NORM_ROWS], scales[NORM_ROWS];  // a scale is one over the deviation
} Moments;

/* A vector of a row less its mean, with zeros past the row's end. */
INLINE vec centred(const float *from, float mean, long left) {
    if (left >= WIDTH) return VEC(from) - mean;
    float part[WIDTH];
    VEC(part) = load_part(from, left) - mean;
    return load_part(part, left);
}

INLINE void find_moments(Moments *moments, const float *values, long count, long channels, float eps) {
    float share = 1.0f / channels;
    for (long i = 0; i < count; i++) {
        vec sum = {0};
        for (long c = 0; c < channels; c += WIDTH) sum += load(values + i * channels + c, channels - c);
        moments->means[i] = sum_of(sum) * share;
    }
    for (long i = 0; i < count; i++) {
        vec squares = {0};
        for (long c = 0; c < channels; c += WIDTH) {
            vec deviation = centred(values + i * channels + c, moments->means[i], channels - c);
            squares += deviation * deviation;
        }
        moments->scales[i] = sum_of(squares) * share + eps;
    }
    for (long i = 0; i < count; i++) moments->scales[i] = 1 / sqrtf(moments->scales[i]);
}

INLINE vec gain_at(const Operation *op, long c, long left) {
    return op->weight.values ? load(op->weight.values + c, left) : splat(1);
}

static void layer_norm_forward(const Operation *op, const Span *span) {
    long channels = op->out.channels;
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (Range rows = fresh_rows(&op->out, lane, span); rows.first < rows.end; rows.first += NORM_ROWS) {
            long count = min(NORM_ROWS, rows.end - rows.first);
            const float *from = value_at(op->in[0], lane, rows.first);
            float *to = value_at(&op->out, lane, rows.first);
            Moments moments;
            find_moments(&moments, from, count, channels, op->constants[0]);
            for (long c = 0; c < channels; c += WIDTH) {
                long left = channels - c;
                vec gain = gain_at(op, c, left);
                vec bias = op->bias.values ? load(op->bias.values + c, left) : (vec){0};
                for (long i = 0; i < count; i++) {
                    vec normal = (load(from + i * channels + c, left) - moments.means[i]) * moments.scales[i];
                    store(to + i * channels + c, normal * gain + bias, left);
                }
            }
        }
}

/* With n the normalised row and g its gradient, the input's is scale * (g - mean(g) - n * mean(g n)). */
static void layer_norm_backward(const Operation *op, const Span *span) {
    const Tape *in = op->in[0];
    long channels = op->out.channels;
    float share = 1.0f / channels;
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (Range rows = fresh_rows(&op->out, lane, span); rows.first < rows.end; rows.first += NORM_ROWS) {
            long count = min(NORM_ROWS, rows.end - rows.first);
            const float *values = value_at(in, lane, rows.first);
            const float *deltas = grad_at(&op->out, lane, rows.first);
            Moments moments;
            find_moments(&moments, values, count, channels, op->constants[0]);

            float mean_grads[NORM_ROWS], mean_products[NORM_ROWS];
            for (long i = 0; i < count; i++) {
                vec grads = {0};
                vec products = {0};
                for (long c = 0; c < channels; c += WIDTH) {
                    vec grad = load(deltas + i * channels + c, channels - c) * gain_at(op, c, channels - c);
                    grads += grad;
                    products += grad * (load(values + i * channels + c, channels - c) - moments.means[i]);
                }
                mean_grads[i] = sum_of(grads) * share;
                mean_products[i] = sum_of(products) * share * moments.scales[i];
            }

            float *input_grads = in->grads ? grad_at(in, lane, rows.first) : NULL;
            for (long c = 0; c < channels; c += WIDTH) {
                long left = channels - c;
                vec gain = gain_at(op, c, left);
                vec gain_grad = {0};
                vec bias_grad = {0};
                for (long i = 0; i < count; i++) {
                    vec delta = load(deltas + i * channels + c, left);
                    vec normal = (load(values + i * channels + c, left) - moments.means[i]) * moments.scales[i];
                    vec grad = (delta * gain - mean_grads[i] - normal * mean_products[i]) * moments.scales[i];
                    gain_grad += delta * normal;
                    bias_grad += delta;
                    if (input_grads) add_to(input_grads + i * channels + c, grad, left);
                }
                if (op->weight.grads) add_to(grads_of(&op->weight, lane, span) + c, gain_grad, left);
                if (op->bias.grads) add_to(grads_of(&op->bias, lane, span) + c, bias_grad, left);
            }
        }
}
