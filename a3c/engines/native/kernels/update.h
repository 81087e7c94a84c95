/* DeepMind's RMSProp and Adam, written straight to shared memory with no lock. Every lane steps on a piece of the
 * weights while it is in the cache, so however many lanes there are, shared memory is read and written once. */
#pragma once
#include "dense_backward.h"

/* `decay` is that of the squares over all the steps that are due. */
INLINE void rmsprop(const Rule *rule, const Shared *shared, int lane, long at, long length, const float *grads,
                    float decay) {
    float *weights = shared->weights + at;
    float *squares = shared->squares + at;
    float scale = rule->scales[lane];
    float gain = rule->square_gain * scale * scale;
    float rate = rule->rates[lane] * scale;
    float eps = rule->eps[lane];
    for (long i = 0; i < length; i += WIDTH) {
        vec d = load(grads + i, length - i);
        vec square = decay * load(squares + i, length - i) + gain * d * d;
        store(squares + i, square, length - i);
        add_to(weights + i, -divide_by_root(rate, d, square + eps), length - i);
    }
}

INLINE void adam(const Rule *rule, const Shared *shared, int lane, long at, long length, const float *grads) {
    const Rule constants = *rule;
    float *weights = shared->weights + at;
    float *squares = shared->squares + at;
    float *means = shared->means + at;
    float scale = rule->scales[lane];
    float rate = rule->rates[lane];
    float eps = rule->eps[lane];
    for (long i = 0; i < length; i += WIDTH) {
        vec d = scale * load(grads + i, length - i);
        vec mean = load(means + i, length - i);
        vec square = load(squares + i, length - i);
        mean += constants.mean_gain * (d - mean);
        square += constants.square_gain * (d * d - square);
        store(means + i, mean, length - i);
        store(squares + i, square, length - i);
        add_to(weights + i, -rate * mean / (root_of(square) + eps), length - i);
    }
}

/* After all lanes' steps on a piece, copy it, and move the target. */
INLINE void hand_out(const Rule *rule, const Shared *shared, long at, long length) {
    float *local = shared->local + at;
    copy(local, shared->weights + at, length);
    for (long i = 0; shared->target && i < length; i += WIDTH) {
        float *target = shared->target + at + i;
        add_to(target, rule->tau * (load(local + i, length - i) - load(target, length - i)), length - i);
    }
}

INLINE void prefetch_shared(const Shared *shared, long at, long length) {
    prefetch(shared->weights + at, length);
    prefetch(shared->squares + at, length);
    prefetch(shared->local + at, length);
    if (shared->means) prefetch(shared->means + at, length);
}

INLINE int is_zero(const float *values, long length) {
    ivec any = {0};
    for (long i = 0; i < length; i += WIDTH) any |= (ivec)load(values + i, length - i);
    return !nonzero_words(any);
}

/* RMSProp's step on a gradient of zeros. It writes no weight, so that other cores keep those in their caches. */
INLINE void decay_squares(const Shared *shared, long at, long length, float decay) {
    float *squares = shared->squares + at;
    for (long i = 0; i < length; i += WIDTH) store(squares + i, decay * load(squares + i, length - i), length - i);
}

/* `grads` is [lanes][size]. */
static void update(const Rule *rule, const Shared *shared, const float *grads) {
    enum { PIECE = 256 };
    long pieces = round_up(shared->size, PIECE) / PIECE;
    long first = rule->start * pieces;
    for (long done = 0; done < pieces; done++) {
        long at = (first + done) % pieces * PIECE;
        long length = min(PIECE, shared->size - at);
        for (int lane = 0; lane < rule->lanes; lane++) {
            const float *piece = grads + lane * shared->size + at;
            if (rule->scales[lane] == 0) continue;
            if (shared->means) adam(rule, shared, lane, at, length, piece);
            else if (is_zero(piece, length)) decay_squares(shared, at, length, rule->square_decay);
            else rmsprop(rule, shared, lane, at, length, piece, rule->square_decay);
        }
        hand_out(rule, shared, at, length);
    }
}

/* The weights of one input, whose gradient in each lane is made here from the lane's runs. */
static void update_row(const Rule *rule, const Shared *shared, const Runs *runs, long count, long channel, long at,
                       long width) {
    float *grads = runs->weight_grads;
    float decay = 1;  // a lane whose gradient is zero here only decays RMSProp's squares, which can wait
    const Run *end = runs->runs;
    for (int lane = 0; lane < rule->lanes; lane++) {
        const Run *first = end;
        while (end < runs->runs + count && end->lane == lane) end++;
        if (rule->scales[lane] == 0) continue;
        int used = terms_of(first, end - first, channel, runs->terms);
        if (!shared->means) decay *= rule->square_decay;
        if (!shared->means && !used) continue;
        combine(grads, 0, runs->terms, used, width);
        if (shared->means) adam(rule, shared, lane, at, width, grads);
        else rmsprop(rule, shared, lane, at, width, grads, decay);
        decay = 1;
    }
    if (decay != 1) decay_squares(shared, at, width, decay);
    hand_out(rule, shared, at, width);
}

/* The same for a dense layer whose lanes' gradients exist only as its tapes. */
static void outer_update(const Operation *op, const Span *span, const Rule *rule, const Shared *shared) {
    const Tape *in = op->in[0];
    Runs runs = take_runs(&(Arena){(uintptr_t)span->scratch}, op);
    long first = rule->start * positions(in);
    for (long done = 0; done < positions(in); done++) {
        long position = (first + done) % positions(in);
        long count = find_runs(op, span, position, 0, runs.runs);
        sum_deltas(op, &runs, count, 0);
        for (long c = 0; c < in->channels; c++) {
            if (c + 1 < in->channels) prefetch_shared(shared, weights_at(op, position, c + 1), op->out.channels);
            update_row(rule, shared, &runs, count, c, weights_at(op, position, c), op->out.channels);
        }
    }
}
