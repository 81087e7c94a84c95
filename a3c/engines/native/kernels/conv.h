/* Convolution, of the fresh patches only. They are gathered a chunk at a time, as the rows of a matrix product.
 *
 * The weight is [window's height][window's width][input's channels][output's channels].
 */
#pragma once
#include "patches.h"

enum { FORWARD_CHUNK = 8, BACKWARD_CHUNK = 32 };  // patches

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

INLINE Patches patches_of(const Operation *op, const Chunk *chunk, int lane, long first, long count) {
    return (Patches){chunk->patches, chunk->pitch, count, origin_at(&op->out, lane, first), lane};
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
            Patches patches = patches_of(op, &chunk, lane, rows.first, count);
            patches.rows += held * chunk.pitch;
            gather(op, patches);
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

/* Where the input's fresh rows or lines begin at a step. They have long left the cache when the backward pass comes. */
INLINE const char *input_from(const Tape *in, int lane, int step) {
    long first = *start_at(in, lane, step);
    return in->lines ? (const char *)line_at(in, lane, first) : (const char *)value_at(in, lane, first);
}

static void conv_backward(const Operation *op, const Span *span) {
    const Tape *in = op->in[0];
    const Tape *out = &op->out;
    Filters filters = take_filters(&(Arena){(uintptr_t)op->memory}, op);
    Chunk chunk = take_chunk(&(Arena){(uintptr_t)span->scratch}, op);
    if (in->grads && span->first_lane == 0 && span->end_step == span->steps)
        pack_transposed(filters.transposed, op->weight.values, out->channels, out->channels, patch_size(op));
    Transposed product = {.c = chunk.filter_grads, .factors = chunk.sums, .operand = chunk.patches};
    product.c_pitch = product.pitch = chunk.pitch;
    product.count = chunk.outputs;
    product.columns = chunk.size;

    for (int lane = span->first_lane; lane < span->end_lane; lane++) {
        Range rows = fresh_rows(out, lane, span);
        float *bias_grads = op->bias.grads ? grads_of(&op->bias, lane, span) : NULL;
        Upcoming upcoming = {.line = input_from(in, lane, span->first_step + 1)};
        for (long row = rows.first; row < rows.end; row += BACKWARD_CHUNK) {
            long count = min(BACKWARD_CHUNK, rows.end - row);
            take_deltas(op, &chunk, grad_at(out, lane, row), count, bias_grads);
            if (op->weight.grads) {
                gather(op, patches_of(op, &chunk, lane, row, count));
                int step = origin_at(out, lane, row + count - 1)->step;
                upcoming.end_of_row = input_from(in, lane, min(step + 2, span->end_step));
                product.rows = count;
                product.adding = row > rows.first;
                multiply_transposed(product, &upcoming);
            }
            if (in->grads) {
                multiply(chunk.patches, chunk.pitch, chunk.sums, chunk.outputs, filters.transposed, count,
                         chunk.outputs, chunk.size);
                scatter(op, patches_of(op, &chunk, lane, row, count));
            }
        }
        if (op->weight.grads && rows.first < rows.end)
            add_transposed(grads_of(&op->weight, lane, span), chunk.filter_grads, chunk.pitch, patch_size(op),
                           out->channels, unit_of(in));
    }
}
