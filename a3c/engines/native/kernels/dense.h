/* A fully connected layer's forward kernel. It reads only the weights of inputs that have changed and are not zero.
 *
 * The weight is [inputs][outputs]. An image's values count position by position, or if the first constant is 1, channel
 * by channel, which is how torch flattens it. The operation's memory holds the sums before the activation.
 */
#pragma once
#include "packing.h"

enum { BLOCK = 64 };  // channels that are taken at a time, with a bit for each

/* Where the weights of one value of the input begin. */
INLINE long weights_at(const Operation *op, long position, long channel) {
    const Tape *in = op->in[0];
    long input = op->constants[0] ? channel * positions(in) + position : position * in->channels + channel;
    return input * op->out.channels;
}

INLINE long channel_pitch(const Operation *op) { return weights_at(op, 0, 1); }

INLINE float *sums_at(const Operation *op, int lane, int step) {
    return (float *)op->memory + ((long)lane * op->out.steps + step) * padded(op->out.channels);
}

/* How a block of one position's channels has changed, in up to TILE_ROWS lanes or steps. */
typedef struct {
    float by[TILE_ROWS][BLOCK];
    uint64_t nonzero[TILE_ROWS];
    float *sums[TILE_ROWS];
    const float *weights;
    uint64_t any;
    int count;
} Changes;

/* Some columns of some rows of the changes, times the weights of the channels in `nonzero`. */
INLINE void add_changes(const Changes *changes, int first, int rows, uint64_t nonzero, long column, int vectors,
                        long left, Upcoming *upcoming) {
    vec sums[3 * TILE_ROWS] = {{0}};
    Upcoming ahead = *upcoming;
    for (; nonzero; nonzero &= nonzero - 1) {
        long c = __builtin_ctzll(nonzero);
        const float *weights = changes->weights + c * ahead.pitch + column;
        for (int v = 0; v < vectors; v++) {
            vec weight = load(weights + v * WIDTH, left);
            for (int r = 0; r < rows; r++) sums[r * vectors + v] += changes->by[first + r][c] * weight;
        }
        prefetch_next(&ahead);
    }
    *upcoming = ahead;
#pragma GCC unroll 8
    for (int r = 0; r < rows; r++)
        if (first + r < changes->count)
            for (int v = 0; v < vectors; v++)
                VEC(changes->sums[first + r] + column + v * WIDTH) += sums[r * vectors + v];
}

/* Each weight is loaded once for all rows, whether or not they have a zero there. */
static void add_as_tile(const Changes *changes, Upcoming *upcoming) {
    long width = upcoming->width;
    long at = 0;
    for (; at + 3 * WIDTH <= width && width - at != 4 * WIDTH; at += 3 * WIDTH)
        add_changes(changes, 0, TILE_ROWS, changes->any, at, 3, WIDTH, upcoming);
    for (; at + 2 * WIDTH <= width; at += 2 * WIDTH)
        add_changes(changes, 0, TILE_ROWS, changes->any, at, 2, WIDTH, upcoming);
    for (; at < width; at += WIDTH) add_changes(changes, 0, TILE_ROWS, changes->any, at, 1, width - at, upcoming);
}

static void add_row_by_row(const Changes *changes, Upcoming *upcoming) {
    long width = upcoming->width;
    long at = 0;
    for (; at + 8 * WIDTH <= width; at += 8 * WIDTH)
        for (int r = 0; r < changes->count; r++)
            add_changes(changes, r, 1, changes->nonzero[r], at, 8, WIDTH, upcoming);
    for (; at + 4 * WIDTH <= width; at += 4 * WIDTH)
        for (int r = 0; r < changes->count; r++)
            add_changes(changes, r, 1, changes->nonzero[r], at, 4, WIDTH, upcoming);
    for (; at < width; at += WIDTH)
        for (int r = 0; r < changes->count; r++)
            add_changes(changes, r, 1, changes->nonzero[r], at, 1, width - at, upcoming);
}

/* Add changes to their sums, and empty them. `next` are those that will follow. */
static void flush_changes(const Operation *op, Changes *changes, const Changes *next) {
    long width = op->out.channels;
    Upcoming upcoming = {.matrix = next->weights, .pitch = channel_pitch(op), .width = width};
    upcoming.rows = next->weights == changes->weights ? next->any & ~changes->any : next->any;
    long terms = 0;
    for (int r = 0; r < changes->count; r++) terms += __builtin_popcountll(changes->nonzero[r]);
    // A tile multiplies twice as fast, and a narrow row by itself waits for each sum before the next.
    long advantage = width < 4 * WIDTH ? 8 : 2;
    if (advantage * terms > TILE_ROWS * __builtin_popcountll(changes->any)) add_as_tile(changes, &upcoming);
    else add_row_by_row(changes, &upcoming);
    changes->count = 0;
    changes->any = 0;
}

/* `before` is null for zeros. */
INLINE void note_change(Changes *changes, const float *now, const float *before, long channels, float *sums) {
    uint64_t nonzero = 0;
    for (long c = 0; c < channels; c += WIDTH) {
        vec change = load(now + c, channels - c) - (before ? load(before + c, channels - c) : (vec){0});
        VEC(changes->by[changes->count] + c) = change;
        nonzero |= (uint64_t)nonzero_floats(change) << c;
    }
    changes->nonzero[changes->count] = nonzero;
    changes->sums[changes->count] = sums;
    changes->any |= nonzero;
    changes->count += nonzero != 0;
}

/* Each step's sums are the last step's plus the changes. A vector changes whole, and its differences would only gather
 * rounding errors. */
INLINE int builds_on_last_step(const Operation *op, int step) { return step > 0 && positions(op->in[0]) > 1; }

/* Leave in each step's sums only what it adds. */
static void sum_changes(const Operation *op, const Span *span) {
    const Tape *in = op->in[0];
    long count = positions(in);
    _Alignas(64) Changes both[2] = {0};
    int filling = 0;  // the other waits, until it is known which weights come after its own
    for (long done = 0; done < count; done++) {
        // Odd steps go back the way that even ones came, and so begin with the weights that are still in the cache.
        long position = span->first_step % 2 ? count - 1 - done : done;
        for (long c = 0; c < in->channels; c += BLOCK) {
            const float *weights = op->weight.values + weights_at(op, position, c);
            for (int lane = span->first_lane; lane < span->end_lane; lane++)
                for (int step = span->first_step; step < span->end_step; step++) {
                    const int32_t *source = sources_at(in, lane, step) + position;
                    int builds = builds_on_last_step(op, step);
                    if (builds && source[0] == source[-count]) continue;
                    if (both[filling].count == TILE_ROWS || (both[filling].count && both[filling].weights != weights)) {
                        flush_changes(op, &both[!filling], &both[filling]);
                        filling = !filling;
                    }
                    both[filling].weights = weights;
                    const float *before = builds ? value_at(in, lane, source[-count]) + c : NULL;
                    note_change(&both[filling], value_at(in, lane, source[0]) + c, before, min(BLOCK, in->channels - c),
                                sums_at(op, lane, step));
                }
        }
    }
    flush_changes(op, &both[!filling], &both[filling]);
    flush_changes(op, &both[filling], &both[!filling]);
}

static void dense_forward(const Operation *op, const Span *span) {
    long width = op->out.channels;
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        clear(sums_at(op, lane, span->first_step), (span->end_step - span->first_step) * padded(width));
    sum_changes(op, span);
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++) {
            const float *base = builds_on_last_step(op, step) ? sums_at(op, lane, step - 1) : op->bias.values;
            if (base) add(sums_at(op, lane, step), base, width);
            copy(value_at(&op->out, lane, step), sums_at(op, lane, step), width);
        }
}
