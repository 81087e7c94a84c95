/* Find the positions of an output whose patch has a twin: the same patch one step earlier, or one stride to the left.
 *
 * Two patches are equal if their keys are: the bytes of an observation, or else the sources of the input. Keys are
 * compared a whole line of the image at a time, which gives a bit for each word of four bytes that differs.
 */
#pragma once
#include "tape.h"

/* The words of a line that a patch covers. */
typedef struct {
    uint64_t mask;  // from the first on
    int32_t first;
    int16_t too_long;  // for the mask, so that it never counts as equal
    int16_t inside;    // neither it nor the patch to its left reaches into the padding
} Cover;

typedef struct {
    Cover *covers;                  // [output's width]
    const uint8_t **now, **before;  // the lines of keys under one line of the output
    const uint8_t **further;        // those of `now` from one stride on
    uint64_t *since_step, *since_left;
} Twins;

INLINE long key_bytes(const Tape *tape) { return tape->lines ? tape->channels : 4; }

INLINE const uint8_t *keys_at(const Tape *tape, int lane, int step, long y) {
    const int32_t *sources = sources_at(tape, lane, step);
    return tape->lines ? line_at(tape, lane, sources[y]) : (const uint8_t *)(sources + y * tape->width);
}

INLINE long words_in(const Tape *tape, long width) { return (max(width, 0) * key_bytes(tape) + 3) / 4; }

static Twins take_twins(Arena *arena, const Operation *op) {
    size_t lines = sizeof(uint8_t *) * op->inputs * op->window.height;
    size_t bits = sizeof(uint64_t) * (words_in(op->in[0], op->in[0]->width) / 64 + 2);
    Twins twins;
    twins.covers = take(arena, sizeof(Cover) * op->out.width);
    twins.now = take(arena, lines);
    twins.before = take(arena, lines);
    twins.further = take(arena, lines);
    twins.since_step = take(arena, bits);
    twins.since_left = take(arena, bits);
    return twins;
}

/* The part of a window that lies inside its input, as offsets from its corner. */
INLINE Range inside(long corner, long size, long side) { return (Range){max(0, -corner), min(size, side - corner)}; }

static void cover_patches(const Operation *op, Cover *covers) {
    const Tape *in = op->in[0];
    const Window *window = &op->window;
    for (long x = 0; x < op->out.width; x++) {
        long corner = x * window->stride_x - window->pad_x;
        long first = min(max(corner, 0), in->width) * key_bytes(in) / 4;
        long words = max(0, words_in(in, min(corner + window->width, in->width)) - first);
        covers[x].first = first;
        covers[x].mask = words < 64 ? (1ull << words) - 1 : ~0ull;
        covers[x].too_long = words > 64;
        covers[x].inside = x && corner >= window->stride_x && corner + window->width <= in->width;
    }
}

/* Set a bit for each word in which any line of `a` differs from its line of `b`. Return whether there is one. */
NEVER_INLINE int compare_lines(uint64_t *bits, const uint8_t **a, const uint8_t **b, int lines, long words) {
    enum { GROUP = 32 };  // words
    uint64_t any = 0;
    for (long first = 0; first < words; first += GROUP) {
        ivec differs[GROUP / WIDTH] = {{0}};
        for (int i = 0; i < lines; i++)
            for (long v = 0; v < GROUP / WIDTH; v++)
                differs[v] |= IVEC(a[i] + 4 * (first + v * WIDTH)) ^ IVEC(b[i] + 4 * (first + v * WIDTH));
        uint64_t found = 0;
        for (int v = 0; v < GROUP / WIDTH; v++) found |= (uint64_t)nonzero_words(differs[v]) << v * WIDTH;
        found &= (1ull << min(GROUP, words - first)) - 1;
        bits[first / 64] = first % 64 ? bits[first / 64] | found << GROUP : found;
        any |= found;
    }
    return any != 0;
}

INLINE int differs_under(const uint64_t *bits, const Cover *cover) {
    const uint64_t *at = bits + (uint32_t)cover->first / 64;
    int shift = cover->first & 63;
    return (((at[0] >> shift | at[1] << 1 << (63 - shift)) & cover->mask) | cover->too_long) != 0;
}

/* Give a line's positions their sources, and return the next free row. It has no branch that depends on the image. */
NEVER_INLINE int32_t link_line(const Operation *op, const Twins *twins, int lane, Origin origin, int32_t next) {
    const Tape *out = &op->out;
    int32_t *sources = sources_at(out, lane, origin.step) + (long)origin.y * out->width;
    const int32_t *earlier = origin.step ? sources - positions(out) : sources;
    Origin *origins = origin_at(out, lane, 0);
    const Cover *covers = twins->covers;
    const uint64_t *since_step = twins->since_step;
    const uint64_t *since_left = twins->since_left;
    int32_t has_before = -(origin.step != 0);
    int32_t source = 0;
    int as_next = 0;  // whether the patch to the left equals the one after it
    for (int x = 0, width = out->width; x < width; x++) {
        Cover cover = covers[x];
        int32_t as_before = has_before & -!differs_under(since_step, &cover);
        int32_t as_left = -(cover.inside & as_next);
        as_next = !differs_under(since_left, &cover);
        source = (as_left & source) | (~as_left & next);
        source = (as_before & earlier[x]) | (~as_before & source);
        sources[x] = source;
        origins[next] = (Origin){origin.step, origin.y, x};
        next += 1 + (as_before | as_left);
    }
    return next;
}

static void link_step(const Operation *op, Twins twins, int lane, int step) {
    const Tape *in = op->in[0];
    const Tape *out = &op->out;
    const Window *window = &op->window;
    long stride_bytes = min(window->stride_x, in->width) * key_bytes(in);
    int32_t next = *start_at(out, lane, step);
    for (int y = 0; y < out->height; y++) {
        long corner = (long)y * window->stride_y - window->pad_y;
        Range covered = inside(corner, window->height, in->height);
        int lines = 0;
        int moved = !step;
        for (int i = 0; i < op->inputs; i++) {
            Tape keyed = *op->in[i];
            for (long dy = covered.first; dy < covered.end; dy++) {
                const uint8_t *now = keys_at(&keyed, lane, step, corner + dy);
                const uint8_t *before = keys_at(&keyed, lane, step - (step != 0), corner + dy);
                twins.now[lines] = now;
                twins.before[lines] = before;
                twins.further[lines] = now + stride_bytes;
                moved |= now != before;  // lines of bytes that are equal are stored once
                lines++;
            }
        }
        if (moved && step)
            moved = compare_lines(twins.since_step, twins.now, twins.before, lines, words_in(in, in->width));
        if (moved) {
            long words = words_in(in, in->width - window->stride_x);
            compare_lines(twins.since_left, twins.now, twins.further, lines, words);
            next = link_line(op, &twins, lane, (Origin){.step = step, .y = y}, next);
        } else {
            int32_t *sources = sources_at(out, lane, step) + (long)y * out->width;
            memcpy(sources, sources - positions(out), out->width * sizeof *sources);
        }
    }
    *start_at(out, lane, step + 1) = next;
}

/* Write the output's sources, starts and origins. All inputs have the same sides. It uses up the scratch memory. */
static void find_fresh(const Operation *op, const Span *span) {
    Twins twins = take_twins(&(Arena){(uintptr_t)span->scratch}, op);
    cover_patches(op, twins.covers);
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++) link_step(op, twins, lane, step);
}

static size_t scratch_for_twins(const Operation *op) {
    Arena arena = {0};
    take_twins(&arena, op);
    return arena.next;
}

INLINE int is_pointwise(const Window *window) {
    return window->height * window->width * window->stride_y * window->stride_x == 1 && !window->pad_y &&
           !window->pad_x;
}
