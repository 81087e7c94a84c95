/* A fully connected layer that reads only the inputs that changed, and never builds its weights' gradient. */
#pragma once
#include "rmsprop.h"

/* Each step's sums are the previous step's plus the rows of the inputs that changed. */
static int dense_forward(const Layer *dense, int step) {
    const Tape *in = &dense->in, *out = &dense->out;
    int width = out->channels;
    long count = positions(in), lane_stride = (long)out->steps * width;
    Term *terms = allocate(sizeof(Term) * in->channels);
    if (!terms) return 0;
    float *sums = dense->sums + step * width;
    // An input that is one vector changes whole, and its differences would only gather rounding errors.
    int from_last_step = step > 0 && count > 1;
    for (int lane = 0; lane < in->lanes; lane++)
        copy(sums + lane * lane_stride, from_last_step ? sums + lane * lane_stride - width : dense->bias, width);

    for (long position = 0; position < count; position++)  // outermost, so that the lanes share its rows in the cache
        for (int lane = 0; lane < in->lanes; lane++) {
            const int32_t *source = sources_at(in, lane, step) + position;
            if (from_last_step && source[0] == source[-count]) continue;
            const float *now = value_at(in, lane, source[0]);
            const float *before = from_last_step ? value_at(in, lane, source[-count]) : NULL;
            int used = 0;
            for (int c = 0; c < in->channels; c++) {
                float change = before ? now[c] - before[c] : now[c];
                terms[used] = (Term){dense->weights + (c * count + position) * width, change};
                used += change != 0;
            }
            combine(sums + lane * lane_stride, sums + lane * lane_stride, terms, used, width);
        }

    for (int lane = 0; lane < in->lanes; lane++, sums += lane_stride) {
        float *value = value_at(out, lane, step), *grad = grad_at(out, lane, step);
        for (int i = 0; i < width; i++) value[i] = dense->relu ? relu(sums[i]) : sums[i], grad[i] = 0;
        *sources_at(out, lane, step) = step;
    }
    free(terms);
    return 1;
}

/* Consecutive steps in which an input position kept its value. They share one product, with their deltas' sum. */
typedef struct {
    const float *value, *delta;
    int32_t slot;
} Run;

/* Split a lane's steps into runs. `spare` has room for `steps` sums. */
INLINE int find_runs(const Tape *in, const Tape *out, int lane, long position, int steps, Run *runs, float *spare) {
    int count = 0, width = out->channels;
    for (int step = 0; step < steps; step++) {
        int32_t slot = sources_at(in, lane, step)[position];
        const float *delta = grad_at(out, lane, step);
        if (count == 0 || runs[count - 1].slot != slot) {
            runs[count++] = (Run){value_at(in, lane, slot), delta, slot};
        } else {
            float *sum = spare + (count - 1) * width;
            combine(sum, runs[count - 1].delta, &(Term){delta, 1}, 1, width);
            runs[count - 1].delta = sum;
        }
    }
    return count;
}

/* The squared norm of the sum of x_t d_t^T is the sum of (x_t . x_u)(d_t . d_u) over all pairs of steps. */
static double square_norm(const Tape *in, const Tape *out, int lane, int steps, float *inputs) {
    long count = positions(in), length = count * in->channels;
    const int32_t *sources = sources_at(in, lane, 0);
    for (long slot = 0; slot < steps * count; slot++)
        copy(inputs + slot * in->channels, value_at(in, lane, sources[slot]), in->channels);
    double total = 0;
    for (int t = 0; t < steps; t++)
        for (int u = 0; u <= t; u++)
            total += (u == t ? 1.0 : 2.0) * dot(inputs + t * length, inputs + u * length, length) *
                     dot(grad_at(out, lane, t), grad_at(out, lane, u), out->channels);
    return total < 0 ? 0 : total;
}

/* Pass the output's gradient through the ReLU in place, write each lane's gradient of the bias and the squared norm
 * of the weights', and add the input's to its tape, except where a ReLU below will discard it. */
static int dense_backward(const Layer *dense, int steps) {
    const Tape *in = &dense->in, *out = &dense->out;
    int width = out->channels;
    long count = positions(in), longest = count * in->channels > width ? count * in->channels : width;
    float *spare = allocate(sizeof(float) * steps * longest);
    Run *runs = allocate(sizeof(Run) * steps + sizeof(int) * in->channels);
    if (!spare || !runs) return free(spare), free(runs), 0;
    int *active = (int *)(runs + steps);

    memset(dense->bias_grads, 0, sizeof(float) * in->lanes * width);
    for (int lane = 0; lane < in->lanes; lane++) {
        for (int step = 0; step < steps; step++) {
            float *delta = grad_at(out, lane, step), *value = value_at(out, lane, step);
            if (dense->relu)
                for (int i = 0; i < width; i++) {
                    float passed = delta[i];
                    delta[i] = value[i] > 0 ? passed : 0;
                }
            add(dense->bias_grads + lane * width, delta, width);
        }
        dense->square_norms[lane] = square_norm(in, out, lane, steps, spare);
    }

    for (long position = 0; in->grads && position < count; position++)
        for (int lane = 0; lane < in->lanes; lane++)
            for (Run *run = runs, *end = runs + find_runs(in, out, lane, position, steps, runs, spare); run < end; run++) {
                float *grad = grad_at(in, lane, run->slot);
                int used = 0;
                for (int c = 0; c < in->channels; c++) active[used] = c, used += !dense->relu_below | (run->value[c] > 0);
                for (int i = 0; i < used; i++)
                    grad[active[i]] += dot(dense->weights + (active[i] * count + position) * width, run->delta, width);
            }
    free(spare), free(runs);
    return 1;
}

/* Write the weights' gradient, summed over some lanes, for an update of their sum or by another rule than RMSProp. */
static int dense_gradient(const Layer *dense, int first_lane, int end_lane, int steps, float *grads) {
    const Tape *in = &dense->in, *out = &dense->out;
    int width = out->channels;
    long count = positions(in), most_runs = (long)(end_lane - first_lane) * steps;
    float *spare = allocate(sizeof(float) * width * most_runs);
    Run *runs = allocate((sizeof(Run) + sizeof(Term)) * most_runs);
    if (!spare || !runs) return free(spare), free(runs), 0;
    Term *terms = (Term *)(runs + most_runs);

    for (long position = 0; position < count; position++) {
        int found = 0;
        for (int lane = first_lane; lane < end_lane; lane++)
            found += find_runs(in, out, lane, position, steps, runs + found, spare + (long)found * width);
        for (int c = 0; c < in->channels; c++) {
            int used = 0;
            for (const Run *run = runs; run < runs + found; run++)
                terms[used] = (Term){run->delta, run->value[c]}, used += run->value[c] != 0;
            combine(grads + (c * count + position) * width, NULL, terms, used, width);
        }
    }
    free(spare), free(runs);
    return 1;
}

/* One pass over the shared weights does every lane's outer product, clip and RMSProp step, a row at a time.
 * Workers that start at different positions seldom fight over a row. */
static int dense_update(const Layer *dense, const Rule *rule, const Parameter *weights, const Parameter *bias, int steps) {
    const Tape *in = &dense->in, *out = &dense->out;
    int width = out->channels, lanes = in->lanes;
    long count = positions(in);
    float *grad = allocate(sizeof(float) * width * (1 + (long)lanes * steps)), *spare = grad + width;
    Run *runs = allocate(sizeof(Run) * lanes * steps + sizeof(Term) * steps + sizeof(int) * lanes);
    if (!grad || !runs) return free(grad), free(runs), 0;
    Term *terms = (Term *)(runs + lanes * steps);
    int *run_counts = (int *)(terms + steps);

    for (long done = 0; done < count; done++) {
        long position = (dense->first_position + done) % count;
        for (int lane = 0; lane < lanes; lane++)
            run_counts[lane] = find_runs(in, out, lane, position, steps, runs + lane * steps, spare + (long)lane * steps * width);
        for (int c = 0; c < in->channels; c++) {
            long at = (c * count + position) * width;
            if (c + 1 < in->channels) {
                prefetch(weights->shared + at + count * width, width);
                prefetch(weights->squares + at + count * width, width);
                prefetch(weights->local + at + count * width, width);
            }
            float decay = 1;  // a lane whose gradient is zero here still decays the statistics
            for (int lane = 0; lane < lanes; lane++) {
                if (rule->scales[lane] == 0) continue;
                decay *= rule->alpha;
                int used = 0;
                for (const Run *run = runs + lane * steps, *end = run + run_counts[lane]; run < end; run++)
                    terms[used] = (Term){run->delta, run->value[c]}, used += run->value[c] != 0;
                if (!used) continue;
                combine(grad, NULL, terms, used, width);
                rmsprop(rule, weights, at, width, grad, rule->scales[lane], decay);
                decay = 1;
            }
            if (decay != 1) combine(weights->squares + at, NULL, &(Term){weights->squares + at, decay}, 1, width);
            copy(weights->local + at, weights->shared + at, width);
        }
    }
    apply_grads(rule, bias, dense->bias_grads, width);
    free(grad), free(runs);
    return 1;
}
