/* Convolution, of the fresh patches only. They are gathered a chunk at a time, as the rows of a matrix product.
 *
 * The weight is [window's height][window's width][input's channels][output's channels].
 */
#pragma once
#include "packing.h"
#include "twins.h"

enum { FORWARD_CHUNK = 32, BACKWARD_CHUNK = 64 };  // patches

INLINE long patch_size(const Operation *op) { return (long)op->window.height * op->window.width * op->in[0]->channels; }

/* The packed weights. A pass packs them when it begins. */
typedef struct {
    float *plain, *transposed;
} Filters;

static Filters take_filters(Arena *arena, const Operation *op) {
    Filters filters;
    filters.plain = take_packed(arena, patch_size(op), op->out.channels);
    filters.transposed = take_packed(arena, op->out.channels, patch_size(op));
    return filters;
}

typedef struct {
    long size, pitch, outputs;  // of a patch, of `patches`, and of a row of the next two; all padded
    float *patches;             // or their gradients
    float *sums;                // or their gradients, which are called deltas
    float *filter_grads;        // [outputs][pitch]
} Chunk;

static Chunk take_chunk(Arena *arena, const Operation *op) {
    Chunk chunk = {padded(patch_size(op)), pitch_for(patch_size(op)), padded(op->out.channels)};
    chunk.sums = take_floats(arena, BACKWARD_CHUNK * chunk.outputs);
    chunk.patches = take_floats(arena, BACKWARD_CHUNK * chunk.pitch + WIDTH);
    chunk.filter_grads = take_floats(arena, chunk.outputs * chunk.pitch);
    return chunk;
}

static Needs conv_needs(const Operation *op) {
    if (op->inputs != 1 || !op->weight.values) return (Needs){0};
    Arena memory = {0};
    Arena scratch = {0};
    take_filters(&memory, op);
    take_chunk(&scratch, op);
    int fits = op->weight.size == patch_size(op) * op->out.channels && absent_or_sized(&op->bias, op->out.channels);
    return (Needs){fits, memory.next, max(scratch.next, scratch_for_twins(op))};
}

/* A patch's top left corner in the input, and the part of its window that is not padding. */
typedef struct {
    long y, x;
    Range ys, xs;
    int is_cut;
} Patch;

INLINE Patch patch_at(const Operation *op, Origin origin) {
    const Window *window = &op->window;
    Patch patch = {(long)origin.y * window->stride_y - window->pad_y,
                   (long)origin.x * window->stride_x - window->pad_x};
    patch.ys = inside(patch.y, window->height, op->in[0]->height);
    patch.xs = inside(patch.x, window->width, op->in[0]->width);
    patch.is_cut = patch.ys.end - patch.ys.first != window->height || patch.xs.end - patch.xs.first != window->width;
    return patch;
}

/* The gathers write whole vectors from left to right, so the zeros that one spills are overwritten by the next. */
INLINE void gather_bytes(const Operation *op, int lane, const Origin *origins, long count, const Chunk *chunk) {
    const Tape *in = op->in[0];
    const uint8_t *lines = line_at(in, lane, 0);
    long channels = in->channels;
    long bytes = line_bytes(in);
    long line_floats = op->window.width * channels;
    for (long i = 0; i < count; i++) {
        Patch patch = patch_at(op, origins[i]);
        const int32_t *sources = sources_at(in, lane, origins[i].step);
        float *row = chunk->patches + i * chunk->pitch;
        long length = (patch.xs.end - patch.xs.first) * channels;
        if (patch.is_cut) clear(row, chunk->size);
        else clear(row + chunk->size - GRAIN, GRAIN);
        for (long dy = patch.ys.first; dy < patch.ys.end && length > 0; dy++) {
            const uint8_t *from = lines + sources[patch.y + dy] * bytes + (patch.x + patch.xs.first) * channels;
            float *to = row + dy * line_floats + patch.xs.first * channels;
            long c = 0;
            for (; c + WIDTH <= length; c += WIDTH) VEC(to + c) = from_bytes(from + c);
            if (c < length) store_part(to + c, from_bytes(from + c), length - c);
        }
    }
}

INLINE void gather_floats(const Operation *op, int lane, const Origin *origins, long count, const Chunk *chunk,
                          long channels) {
    const Tape *in = op->in[0];
    const float *values = value_at(in, lane, 0);
    long width = in->width;
    long line_floats = op->window.width * channels;
    for (long i = 0; i < count; i++) {
        Patch patch = patch_at(op, origins[i]);
        const int32_t *sources = sources_at(in, lane, origins[i].step);
        float *row = chunk->patches + i * chunk->pitch;
        if (patch.is_cut) clear(row, chunk->size);
        else clear(row + chunk->size - GRAIN, GRAIN);
        for (long dy = patch.ys.first; dy < patch.ys.end; dy++)
            for (long dx = patch.xs.first; dx < patch.xs.end; dx++) {
                const float *from = values + sources[(patch.y + dy) * width + patch.x + dx] * channels;
                float *to = row + dy * line_floats + dx * channels;
                for (long c = 0; c < channels; c += WIDTH) VEC(to + c) = load(from + c, channels - c);
            }
    }
}

INLINE void scatter_floats(const Operation *op, int lane, const Origin *origins, long count, const Chunk *chunk,
                           long channels) {
    const Tape *in = op->in[0];
    float *grads = grad_at(in, lane, 0);
    long width = in->width;
    long line_floats = op->window.width * channels;
    for (long i = 0; i < count; i++) {
        Patch patch = patch_at(op, origins[i]);
        const int32_t *sources = sources_at(in, lane, origins[i].step);
        const float *row = chunk->patches + i * chunk->pitch;
        for (long dy = patch.ys.first; dy < patch.ys.end; dy++)
            for (long dx = patch.xs.first; dx < patch.xs.end; dx++) {
                float *to = grads + sources[(patch.y + dy) * width + patch.x + dx] * channels;
                add(to, row + dy * line_floats + dx * channels, channels);
            }
    }
}

/* Write the patches of some fresh rows to a chunk. With the usual numbers of channels as constants, the loops unroll.
 */
static void gather(const Operation *op, int lane, const Origin *origins, long count, Chunk chunk) {
    long channels = op->in[0]->channels;
    if (op->in[0]->lines) gather_bytes(op, lane, origins, count, &chunk);
    else if (channels == 16) gather_floats(op, lane, origins, count, &chunk, 16);
    else if (channels == 32) gather_floats(op, lane, origins, count, &chunk, 32);
    else if (channels == 64) gather_floats(op, lane, origins, count, &chunk, 64);
    else gather_floats(op, lane, origins, count, &chunk, channels);
}

/* Add the gradients of a chunk's patches to the input's. */
static void scatter(const Operation *op, int lane, const Origin *origins, long count, Chunk chunk) {
    long channels = op->in[0]->channels;
    if (channels == 16) scatter_floats(op, lane, origins, count, &chunk, 16);
    else if (channels == 32) scatter_floats(op, lane, origins, count, &chunk, 32);
    else if (channels == 64) scatter_floats(op, lane, origins, count, &chunk, 64);
    else scatter_floats(op, lane, origins, count, &chunk, channels);
}

/* Bytes are gathered as whole numbers, and the weights are scaled in their place. */
INLINE float unit_of(const Tape *in) { return in->lines ? in->unit : 1; }

static void write_outputs(const Operation *op, const Chunk *chunk, const float *filters, float **outputs, long count) {
    const float *bias = op->bias.values;
    long channels = op->out.channels;
    multiply(chunk->sums, chunk->outputs, chunk->patches, chunk->pitch, filters, count, chunk->size, chunk->outputs);
    for (long c = 0; c < channels; c += WIDTH) {
        vec offset = bias ? load(bias + c, channels - c) : (vec){0};
        const float *sums = chunk->sums + c;
        for (long i = 0, pitch = chunk->outputs; i < count; i++)
            store(outputs[i] + c, VEC(sums + i * pitch) + offset, channels - c);
    }
}

static void conv_forward(const Operation *op, const Span *span) {
    const Tape *out = &op->out;
    Filters filters = take_filters(&(Arena){(uintptr_t)op->memory}, op);
    Chunk chunk = take_chunk(&(Arena){(uintptr_t)span->scratch}, op);
    if (span->first_step == 0)
        pack(filters.plain, op->weight.values, patch_size(op), out->channels, unit_of(op->in[0]));
    find_fresh(op, span);

    float *outputs[FORWARD_CHUNK];
    long held = 0;  // a chunk is filled from several lanes, each of which may have few fresh patches
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (Range rows = fresh_rows(out, lane, span); rows.first < rows.end;) {
            long count = min(FORWARD_CHUNK - held, rows.end - rows.first);
            Chunk rest = chunk;
            rest.patches += held * chunk.pitch;
            gather(op, lane, origin_at(out, lane, rows.first), count, rest);
            for (long i = 0; i < count; i++) outputs[held++] = value_at(out, lane, rows.first++);
            if (held < FORWARD_CHUNK) continue;
            write_outputs(op, &chunk, filters.plain, outputs, held);
            held = 0;
        }
    if (held) write_outputs(op, &chunk, filters.plain, outputs, held);
}

/* Copy some rows' deltas to the chunk, and add them to the bias's gradient. */
static void take_deltas(const Operation *op, const Chunk *chunk, const float *deltas, long count, float *bias_grads) {
    long channels = op->out.channels;
    long pitch = chunk->outputs;
    for (long c = 0; c < pitch; c += WIDTH) {
        float *plain = chunk->sums + c;
        vec sum = {0};
        for (long i = 0; i < count; i++) {
            vec delta = c < channels ? load(deltas + i * channels + c, channels - c) : (vec){0};
            VEC(plain + i * pitch) = delta;
            sum += delta;
        }
        if (bias_grads && c < channels) add_to(bias_grads + c, sum, channels - c);
    }
}

static void conv_backward(const Operation *op, const Span *span) {
    const Tape *in = op->in[0];
    const Tape *out = &op->out;
    Filters filters = take_filters(&(Arena){(uintptr_t)op->memory}, op);
    Chunk chunk = take_chunk(&(Arena){(uintptr_t)span->scratch}, op);
    if (in->grads && span->first_lane == 0 && span->end_step == span->steps)
        pack_transposed(filters.transposed, op->weight.values, out->channels, out->channels, patch_size(op));

    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        Range rows = fresh_rows(out, lane, span);
        float *bias_grads = op->bias.grads ? grads_of(&op->bias, lane, span) : NULL;
        for (long row = rows.first; row < rows.end; row += BACKWARD_CHUNK) {
            long count = min(BACKWARD_CHUNK, rows.end - row);
            take_deltas(op, &chunk, grad_at(out, lane, row), count, bias_grads);
            if (op->weight.grads) {
                gather(op, lane, origin_at(out, lane, row), count, chunk);
                multiply_transposed(chunk.filter_grads, chunk.pitch, row > rows.first, chunk.sums, chunk.outputs,
                                    chunk.patches, chunk.pitch, count, chunk.size);
            }
            if (in->grads) {
                multiply(chunk.patches, chunk.pitch, chunk.sums, chunk.outputs, filters.transposed, count,
                         chunk.outputs, chunk.size);
                scatter(op, lane, origin_at(out, lane, row), count, chunk);
            }
        }
        if (op->weight.grads && rows.first < rows.end)
            add_transposed(grads_of(&op->weight, lane, span), chunk.filter_grads, chunk.pitch, patch_size(op),
                           out->channels, unit_of(in));
    }
}
