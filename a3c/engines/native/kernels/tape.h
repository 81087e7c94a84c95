/* Find things on a tape, and in scratch memory. */
#pragma once
#include "vector.h"

INLINE int32_t *sources_at(const Tape *tape, int lane, int step) {
    return tape->sources + ((long)lane * tape->steps + step) * (tape->lines ? tape->height : positions(tape));
}

INLINE int32_t *start_at(const Tape *tape, int lane, int step) {
    return tape->starts + (long)lane * (tape->steps + 1) + step;
}

INLINE Origin *origin_at(const Tape *tape, int lane, long row) { return tape->origins + lane * most_rows(tape) + row; }

INLINE float *value_at(const Tape *tape, int lane, long row) {
    return tape->values + (lane * most_rows(tape) + row) * tape->channels;
}

INLINE float *grad_at(const Tape *tape, int lane, long row) {
    return tape->grads + ((tape->grad_lanes > 1 ? lane * most_rows(tape) : 0) + row) * tape->channels;
}

INLINE long line_bytes(const Tape *tape) { return (long)tape->width * tape->channels; }

INLINE uint8_t *line_at(const Tape *tape, int lane, long line) {
    return tape->lines + ((long)lane * tape->steps * tape->height + line) * line_bytes(tape);
}

/* The row that holds the same position of an input as an output's fresh row. */
INLINE int32_t source_of(const Tape *in, int lane, Origin origin) {
    return sources_at(in, lane, origin.step)[(long)origin.y * in->width + origin.x];
}

typedef struct {
    long first, end;
} Range;

INLINE Range fresh_rows(const Tape *tape, int lane, const Span *span) {
    return (Range){*start_at(tape, lane, span->first_step), *start_at(tape, lane, span->end_step)};
}

/* How many floats some rows have. They lie end to end. */
INLINE long floats_in(const Tape *tape, Range rows) { return (rows.end - rows.first) * tape->channels; }

/* Where a lane's gradient of a parameter is added up. */
INLINE float *grads_of(const Parameter *parameter, int lane, const Span *span) {
    return parameter->grads + (span->together ? 0 : lane * parameter->size);
}

INLINE int same_shape(const Tape *a, const Tape *b) {
    return a->height == b->height && a->width == b->width && a->channels == b->channels;
}

/* Whether an operation has this many inputs, all of floats. */
INLINE int takes_floats(const Operation *op, int inputs) {
    for (int i = 0; i < op->inputs; i++)
        if (op->in[i]->lines) return 0;
    return op->inputs == inputs;
}

INLINE int absent_or_sized(const Parameter *parameter, long size) {
    return !parameter->values || parameter->size == size;
}

/* Hands out pieces of a block of memory. One that starts at address 0 measures how large the block must be. */
typedef struct {
    uintptr_t next;
} Arena;

INLINE void *take(Arena *arena, size_t bytes) {
    void *piece = (void *)arena->next;
    arena->next += round_up(bytes, 64);
    return piece;
}

INLINE float *take_floats(Arena *arena, size_t count) { return take(arena, count * sizeof(float)); }
