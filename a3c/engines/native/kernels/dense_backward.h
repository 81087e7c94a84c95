/* A fully connected layer's backward kernel, which takes the input one position at a time. */
#pragma once
#include "dense.h"

/* Consecutive steps of a lane in which a position kept its value. They share one product, with their deltas' sum. */
typedef struct {
    const float *value;
    float *grad;  // of the value, or null
    const float *delta;
    int lane, steps;
} Run;

typedef struct {
    Run *runs;
    Term *terms;
    long pitch;                    // of `deltas` and `weight_grads`
    float *deltas;                 // [runs][pitch]
    float *step_deltas;            // [lanes * steps][pitch]: the same, if each step is a run
    float *values;                 // [runs][up to BLOCK], and then their gradients
    float *weight_grads, *packed;  // of one block
    float *images;                 // [steps][inputs]: one lane's, for the norm of an outer product
} Runs;

static Runs take_runs(Arena *arena, const Operation *op) {
    const Tape *in = op->in[0];
    long most = padded((long)in->lanes * in->steps);
    Runs runs = {.pitch = pitch_for(op->out.channels)};
    runs.runs = take(arena, sizeof(Run) * most);
    runs.terms = take(arena, sizeof(Term) * most);
    runs.deltas = take_floats(arena, most * runs.pitch);
    runs.step_deltas = take_floats(arena, most * runs.pitch);
    runs.values = take_floats(arena, most * BLOCK);
    runs.weight_grads = take_floats(arena, BLOCK * runs.pitch);
    runs.packed = take_packed(arena, op->out.channels, BLOCK);
    runs.images = take_floats(arena, op->is_outer ? most_rows(in) * in->channels : 0);
    return runs;
}

static Needs dense_needs(const Operation *op) {
    const Tape *out = &op->out;
    if (!takes_floats(op, 1) || !op->weight.values || positions(out) != 1) return (Needs){0};
    Arena scratch = {0};
    take_runs(&scratch, op);
    long inputs = positions(op->in[0]) * op->in[0]->channels;
    int fits = op->weight.size == inputs * out->channels && absent_or_sized(&op->bias, out->channels);
    return (Needs){fits, sizeof(float) * out->lanes * out->steps * padded(out->channels), scratch.next};
}

/* Return their number. Each one's delta is still that of its first step. With `each_step`, all are one step long. */
static long find_runs(const Operation *op, const Span *span, long position, int each_step, Run *runs) {
    const Tape *in = op->in[0];
    long count = 0;
    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        const int32_t *sources = sources_at(in, lane, 0) + position;
        int32_t last = -1;
        for (int step = span->first_step; step < span->end_step; step++) {
            int32_t source = sources[step * positions(in)];
            if (source != last || each_step) {
                float *grad = in->grads ? grad_at(in, lane, source) : NULL;
                runs[count++] = (Run){value_at(in, lane, source), grad, grad_at(&op->out, lane, step), lane};
            }
            runs[count - 1].steps++;
            last = source;
        }
    }
    return count;
}

INLINE void sum_columns(float *to, const Run *run, long width, long at, int vectors, long left) {
    vec sums[4] = {{0}};
    for (int step = 0; step < run->steps; step++)
        for (int v = 0; v < vectors; v++) sums[v] += load(run->delta + step * width + at + v * WIDTH, left);
    for (int v = 0; v < vectors; v++) VEC(to + at + v * WIDTH) = sums[v];
}

/* Add up each run's deltas: all of them as a product's operand, or else only those that are not one step's. */
INLINE void sum_deltas(const Operation *op, const Runs *runs, long count, int for_product) {
    long width = op->out.channels;
    for (long i = 0; i < count; i++) {
        Run run = runs->runs[i];
        if (!for_product && run.steps == 1) continue;
        float *to = runs->deltas + i * runs->pitch;
        long at = 0;
        for (; at + 4 * WIDTH <= width; at += 4 * WIDTH) sum_columns(to, &run, width, at, 4, WIDTH);
        for (; at < width; at += WIDTH) sum_columns(to, &run, width, at, 1, width - at);
        for (; at < padded(width); at += WIDTH) VEC(to + at) = (vec){0};
        runs->runs[i].delta = to;
    }
}

/* The gradient of one input's weights is a sum over these terms. Return their number. */
INLINE int terms_of(const Run *runs, long count, long channel, Term *terms) {
    int used = 0;
    for (long i = 0; i < count; i++) {
        terms[used] = (Term){runs[i].delta, runs[i].value[channel]};
        used += runs[i].value[channel] != 0;
    }
    return used;
}

/* For few runs, or values that are mostly zeros. A ReLU below would discard the gradient of its zeros. */
static void backward_by_terms(const Operation *op, const Runs *runs, long count, long position, int of_input,
                              float *weight_grads) {
    long width = op->out.channels;
    int skips_zeros = op->in[0]->activation == RELU;
    sum_deltas(op, runs, count, 0);
    for (long c = 0; c < op->in[0]->channels; c++) {
        long at = weights_at(op, position, c);
        if (weight_grads)
            combine(weight_grads + at, 0, runs->terms, terms_of(runs->runs, count, c, runs->terms), width);
        if (!of_input) continue;
        int32_t *wanted = (int32_t *)runs->values;
        int used = 0;
        for (long i = 0; i < count; i++) {
            wanted[used] = i;
            used += !skips_zeros | (runs->runs[i].value[c] != 0);
        }
        for (int i = 0; i < used; i++) {
            const Run *run = &runs->runs[wanted[i]];
            run->grad[c] += dot(op->weight.values + at, run->delta, width);
        }
    }
}

/* `runs->deltas` holds their sums. */
static void backward_by_products(const Operation *op, const Runs *runs, long count, long position, int of_input,
                                 float *weight_grads) {
    long width = op->out.channels;
    long pitch = channel_pitch(op);
    for (long c = 0; c < op->in[0]->channels; c += BLOCK) {
        long channels = min(BLOCK, op->in[0]->channels - c);
        long block = padded(channels);
        long at = weights_at(op, position, c);
        if (weight_grads) {
            for (long i = 0; i < count; i++) copy_padded(runs->values + i * block, runs->runs[i].value + c, channels);
            int in_place = channels == block && width == padded(width);
            Transposed product = {.factors = runs->values, .operand = runs->deltas, .pitch = runs->pitch};
            product.c = in_place ? weight_grads + at : runs->weight_grads;
            product.c_pitch = in_place ? pitch : runs->pitch;
            product.rows = count;
            product.count = block;
            product.columns = padded(width);
            Upcoming weights = {.matrix = op->weight.values + at, .pitch = pitch, .width = width};
            weights.rows = of_input ? ~0ull >> (BLOCK - channels) : 0;
            multiply_transposed(product, &weights);
            for (long i = 0; !in_place && i < channels; i++)
                copy(weight_grads + at + i * pitch, runs->weight_grads + i * runs->pitch, width);
        }
        if (of_input) {
            pack_transposed(runs->packed, op->weight.values + at, pitch, width, channels);
            for (long row = 0; row < count; row += TILE_ROWS) {
                const Run *first = runs->runs + row;
                long rows = min(TILE_ROWS, count - row);
                for (long i = 0; i < rows; i++) {
                    prefetch(first[i].grad + c, channels);
                    prefetch(first[i].value + op->in[0]->channels + c, channels);  // mostly the next position's
                }
                multiply(runs->values, block, runs->deltas + row * runs->pitch, runs->pitch, runs->packed, rows,
                         padded(width), block);
                for (long i = 0; i < rows; i++) add(first[i].grad + c, runs->values + i * block, channels);
            }
        }
    }
}

/* A product multiplies faster, but the zeros too, and packing a weight costs as much as several runs. */
static int products_pay(const Operation *op, const Run *runs, long count) {
    enum { PACKING_RUNS = 16 };
    long channels = op->in[0]->channels;
    long nonzero = 0;
    for (long i = 0; i < count; i++)
        for (long c = 0; c < channels; c += WIDTH)
            nonzero += __builtin_popcount(nonzero_floats(load(runs[i].value + c, channels - c)));
    return 3 * nonzero > (count + PACKING_RUNS) * channels;
}

/* Add to the input's gradient, if that is wanted, and write the weight's to `weight_grads`, unless that is null. Return
 * the latter's squared norm. */
static double multiply_runs(const Operation *op, const Span *span, int of_input, float *weight_grads) {
    Runs runs = take_runs(&(Arena){(uintptr_t)span->scratch}, op);
    Runs steps = runs;
    steps.deltas = runs.step_deltas;
    int has_step_deltas = 0;
    long most = (long)(span->end_lane - span->first_lane) * (span->end_step - span->first_step);
    double square_norm = 0;
    for (long position = 0; (of_input || weight_grads) && position < positions(op->in[0]); position++) {
        long count = find_runs(op, span, position, 0, runs.runs);
        if (!products_pay(op, runs.runs, count)) {
            backward_by_terms(op, &runs, count, position, of_input, weight_grads);
        } else if (8 * count < 7 * most) {
            sum_deltas(op, &runs, count, 1);
            backward_by_products(op, &runs, count, position, of_input, weight_grads);
        } else {  // summing the deltas anew would cost more than it saves
            if (count < most) find_runs(op, span, position, 1, steps.runs);
            if (!has_step_deltas) sum_deltas(op, &steps, most, 1);
            has_step_deltas = 1;
            backward_by_products(op, &steps, most, position, of_input, weight_grads);
        }
        for (long c = 0; weight_grads && c < op->in[0]->channels; c++) {
            const float *row = weight_grads + weights_at(op, position, c);
            square_norm += dot(row, row, op->out.channels);
        }
    }
    return square_norm;
}

/* The squared norm of the sum of x_t d_t^T is the sum of (x_t . x_u)(d_t . d_u) over all pairs of steps. */
static double outer_square_norm(const Operation *op, const Span *span, int lane) {
    const Tape *in = op->in[0];
    const Tape *out = &op->out;
    float *images = take_runs(&(Arena){(uintptr_t)span->scratch}, op).images;
    const int32_t *sources = sources_at(in, lane, 0);
    long length = positions(in) * in->channels;
    for (long i = 0; i < span->steps * positions(in); i++)
        copy(images + i * in->channels, value_at(in, lane, sources[i]), in->channels);
    double total = 0;
    for (int t = 0; t < span->steps; t++)
        for (int u = 0; u <= t; u++) {
            double of_inputs = dot(images + t * length, images + u * length, length);
            total += (u == t ? 1 : 2) * of_inputs * dot(grad_at(out, lane, t), grad_at(out, lane, u), out->channels);
        }
    return total < 0 ? 0 : total;
}

/* Write the weight's gradient for some lanes to the first row of its `grads`. */
static void outer_gradient(const Operation *op, const Span *span) { multiply_runs(op, span, 0, op->weight.grads); }

/* A recurrent layer comes here step by step, and its weight's gradient waits for the first step, which is the last. */
static void dense_backward(const Operation *op, const Span *span) {
    for (int lane = span->first_lane; op->bias.grads && lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++)
            add(grads_of(&op->bias, lane, span), grad_at(&op->out, lane, step), op->out.channels);

    int in_one_go = span->together && span->end_step - span->first_step == span->steps;
    span->square_norms[0] += multiply_runs(op, span, op->in[0]->grads != NULL, in_one_go ? op->weight.grads : NULL);
    if (in_one_go || span->first_step > 0 || !op->weight.grads) return;

    Span whole = *span;
    whole.end_step = span->steps;
    if (span->together) span->square_norms[0] += multiply_runs(op, &whole, 0, op->weight.grads);
    for (int lane = span->first_lane; !span->together && lane < span->end_lane; lane++) {
        whole.first_lane = lane;
        whole.end_lane = lane + 1;
        if (op->is_outer) span->square_norms[lane] += outer_square_norm(op, span, lane);
        else span->square_norms[lane] += multiply_runs(op, &whole, 0, grads_of(&op->weight, lane, span));
    }
}
