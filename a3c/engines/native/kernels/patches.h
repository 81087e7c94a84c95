/* Move the patches under an operation's fresh rows to the rows of a matrix, and their gradients back.
 *
 * A patch is [window's height][window's width][input's channels], padded with zeros.
 */
#pragma once
#include "packing.h"
#include "twins.h"

INLINE long patch_size(const Operation *op) { return (long)op->window.height * op->window.width * op->in[0]->channels; }

/* A patch's top left corner in the input, and the part of its window that is not padding. */
typedef struct {
    long y, x;
    Range ys, xs;
    int is_cut;
} Patch;

INLINE Patch patch_at(const Tape *in, Window window, Origin origin) {
    Patch patch = {(long)origin.y * window.stride_y - window.pad_y, (long)origin.x * window.stride_x - window.pad_x};
    patch.ys = inside(patch.y, window.height, in->height);
    patch.xs = inside(patch.x, window.width, in->width);
    patch.is_cut =
        (patch.y | patch.x | (in->height - window.height - patch.y) | (in->width - window.width - patch.x)) < 0;
    return patch;
}

/* Some fresh rows of one lane, and their rows of the matrix, which has a vector to spare after the last. */
typedef struct {
    float *rows;
    long pitch, count;
    const Origin *origins;
    int lane;
} Patches;

/* The gathers write whole vectors from left to right, so the zeros that one spills are overwritten by the next. */
INLINE void clear_padding(float *row, long size, int is_cut) {
    if (is_cut) clear(row, padded(size));
    else if (size % GRAIN) clear(row + padded(size) - GRAIN, GRAIN);
}

INLINE void convert_line(float *to, const uint8_t *from, long length) {
    long c = 0;
    for (; c + WIDTH <= length; c += WIDTH) VEC(to + c) = from_bytes(from + c);
    if (c < length) store_part(to + c, from_bytes(from + c), length - c);
}

/* The tape and the window are copies, which the compiler knows that no store changes. */
INLINE void gather_bytes(Tape in, Window window, Patches patches) {
    const uint8_t *lines = line_at(&in, patches.lane, 0);
    long line_floats = window.width * in.channels;
    for (long i = 0; i < patches.count; i++) {
        Patch patch = patch_at(&in, window, patches.origins[i]);
        const int32_t *sources = sources_at(&in, patches.lane, patches.origins[i].step);
        float *row = patches.rows + i * patches.pitch;
        clear_padding(row, window.height * line_floats, patch.is_cut);
        if (!patch.is_cut) {
            const uint8_t *column = lines + patch.x * in.channels;
            for (long dy = 0; dy < window.height; dy++)
                convert_line(row + dy * line_floats, column + sources[patch.y + dy] * line_bytes(&in), line_floats);
            continue;
        }
        long length = (patch.xs.end - patch.xs.first) * in.channels;
        for (long dy = patch.ys.first; dy < patch.ys.end && length > 0; dy++) {
            const uint8_t *line = lines + sources[patch.y + dy] * line_bytes(&in);
            float *to = row + dy * line_floats + patch.xs.first * in.channels;
            convert_line(to, line + (patch.x + patch.xs.first) * in.channels, length);
        }
    }
}

typedef enum { GATHER, SCATTER } Direction;

INLINE void move_window(Direction direction, const Tape *in, float *tape, const int32_t *sources, Patch patch,
                        float *row, long width) {
    long channels = in->channels;
    for (long dy = patch.ys.first; dy < patch.ys.end; dy++)
        for (long dx = patch.xs.first; dx < patch.xs.end; dx++) {
            float *stored = tape + sources[(patch.y + dy) * in->width + patch.x + dx] * channels;
            float *part = row + (dy * width + dx) * channels;
            if (direction == SCATTER) add(stored, part, channels);
            else
                for (long c = 0; c < channels; c += WIDTH) VEC(part + c) = load(stored + c, channels - c);
        }
}

INLINE void move_floats(Direction direction, Tape in, Window window, Patches patches) {
    float *tape = direction == GATHER ? value_at(&in, patches.lane, 0) : grad_at(&in, patches.lane, 0);
    for (long i = 0; i < patches.count; i++) {
        Patch patch = patch_at(&in, window, patches.origins[i]);
        Patch whole = {patch.y, patch.x, {0, window.height}, {0, window.width}};
        const int32_t *sources = sources_at(&in, patches.lane, patches.origins[i].step);
        float *row = patches.rows + i * patches.pitch;
        if (direction == GATHER) clear_padding(row, (long)window.height * window.width * in.channels, patch.is_cut);
        if (patch.is_cut) move_window(direction, &in, tape, sources, patch, row, window.width);
        else move_window(direction, &in, tape, sources, whole, row, window.width);
    }
}

/* Do it if the sizes are these, and say so. With the sizes as constants, the loops unroll. */
INLINE int moved_as(Direction direction, const Operation *op, Patches patches, int of_bytes, int side, int channels) {
    Tape in = *op->in[0];
    Window window = op->window;
    if (!in.lines != !of_bytes || window.height != side || window.width != side || in.channels != channels) return 0;
    window.height = window.width = side;
    in.channels = channels;
    if (of_bytes) gather_bytes(in, window, patches);
    else move_floats(direction, in, window, patches);
    return 1;
}

INLINE void move_any_floats(Direction direction, const Operation *op, Patches patches) {
    if (moved_as(direction, op, patches, 0, 4, 16) || moved_as(direction, op, patches, 0, 4, 32)) return;
    if (moved_as(direction, op, patches, 0, 3, 16) || moved_as(direction, op, patches, 0, 3, 32)) return;
    if (!moved_as(direction, op, patches, 0, 3, 64)) move_floats(direction, *op->in[0], op->window, patches);
}

static void gather(const Operation *op, Patches patches) {
    if (!op->in[0]->lines) move_any_floats(GATHER, op, patches);
    else if (!moved_as(GATHER, op, patches, 1, 8, 4)) gather_bytes(*op->in[0], op->window, patches);
}

/* Add the patches' gradients to the input's. */
static void scatter(const Operation *op, Patches patches) { move_any_floats(SCATTER, op, patches); }
