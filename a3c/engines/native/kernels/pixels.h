/* Observations of bytes go on their tape as each pixel's distance from the background, where there is one. */
#pragma once
#include "twins.h"

INLINE uint8_t distance(uint8_t a, uint8_t b) { return a > b ? a - b : b - a; }

INLINE void prefetch_bytes(const uint8_t *from, long bytes) {
    for (long i = 0; i < bytes; i += 64) __builtin_prefetch(from + i);
}

/* Return whether the line differs from `before`. */
INLINE int write_line(uint8_t *line, const uint8_t *image, const uint8_t *background, const uint8_t *before,
                      long bytes) {
    ivec differs = {0};
    if (bytes < (long)sizeof(ivec)) {
        for (long i = 0; i < bytes; i++) line[i] = distance(image[i], background ? background[i] : 0);
        return memcmp(line, before, bytes) != 0;
    }
    for (long i = 0; i < bytes; i += sizeof(ivec)) {
        long at = min(i, bytes - sizeof(ivec));  // the last vector overlaps the one before
        ivec distances = background ? byte_distances(IVEC(image + at), IVEC(background + at)) : IVEC(image + at);
        differs |= distances ^ IVEC(before + at);
        IVEC(line + at) = distances;
    }
    return nonzero_words(differs) != 0;
}

/* `images` is [steps][lanes][height][width][channels]. A line that has not changed takes no room. */
static void write_pixels(const Tape *tape, const Span *span, const uint8_t *images, const uint8_t *background) {
    enum { AHEAD = 6 };  // lines
    long bytes = line_bytes(tape);
    for (int step = span->first_step; step < span->end_step; step++)
        for (int lane = span->first_lane; lane < span->end_lane; lane++) {
            int32_t *sources = sources_at(tape, lane, step);
            uint8_t *lines = line_at(tape, lane, 0);
            int32_t next = *start_at(tape, lane, step);
            for (int y = 0, height = tape->height; y < height; y++) {
                int32_t before = step ? sources[y - height] : next;
                const uint8_t *behind = background ? background + y * bytes : NULL;
                prefetch_bytes(images + AHEAD * bytes, bytes);
                if (step) prefetch_bytes(lines + sources[min(y + AHEAD, height - 1) - height] * bytes, bytes);
                prefetch_bytes(lines + (next + AHEAD) * bytes, bytes);
                int fresh = write_line(lines + next * bytes, images, behind, lines + before * bytes, bytes) || !step;
                sources[y] = fresh ? next : before;
                next += fresh;
                images += bytes;
            }
            *start_at(tape, lane, step + 1) = next;
        }
}

/* Only a convolution reads bytes. This operation turns them into floats for the others. */
static Needs floats_needs(const Operation *op) {
    int fits = op->inputs == 1 && op->in[0]->lines && same_shape(op->in[0], &op->out) && is_pointwise(&op->window);
    return (Needs){fits, .scratch = fits ? scratch_for_twins(op) : 0};
}

static void floats_forward(const Operation *op, const Span *span) {
    const Tape *in = op->in[0];
    const Tape *out = &op->out;
    find_fresh(op, span);
    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        Range rows = fresh_rows(out, lane, span);
        for (long row = rows.first; row < rows.end; row++) {
            Origin origin = *origin_at(out, lane, row);
            const uint8_t *bytes = keys_at(in, lane, origin.step, origin.y) + (long)origin.x * in->channels;
            for (int c = 0; c < in->channels; c += WIDTH)
                store(value_at(out, lane, row) + c, from_bytes(bytes + c) * in->unit, in->channels - c);
        }
    }
}
