/* Operations that only move values: `select` does every slice, concatenation and change of order, and `parameter` gives
 * its weight to every lane and step. */
#pragma once
#include "tape.h"

/* The table lists the pieces that the output is made of, end to end. Each lies within one row of one input. */
typedef struct {
    int32_t input, position, channel, length;
} Piece;

INLINE const Piece *end_of_pieces(const Operation *op) { return (const Piece *)op->table + op->table_size / 4; }

static Needs select_needs(const Operation *op) {
    if (!op->table || !takes_floats(op, op->inputs)) return (Needs){0};
    long total = 0;
    for (const Piece *piece = (const Piece *)op->table; piece < end_of_pieces(op); piece++) {
        if ((piece->input | piece->position | piece->channel | piece->length) < 0) return (Needs){0};
        if (piece->input >= op->inputs || piece->position >= positions(op->in[piece->input])) return (Needs){0};
        if ((long)piece->channel + piece->length > op->in[piece->input]->channels) return (Needs){0};
        total += piece->length;
    }
    return (Needs){total == positions(&op->out) * op->out.channels};
}

static void select_forward(const Operation *op, const Span *span) {
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++) {
            float *to = value_at(&op->out, lane, step * positions(&op->out));
            for (const Piece *piece = (const Piece *)op->table; piece < end_of_pieces(op); piece++) {
                const Tape *in = op->in[piece->input];
                const float *from = value_at(in, lane, sources_at(in, lane, step)[piece->position]) + piece->channel;
                if (piece->length == 1) *to = *from;
                else copy(to, from, piece->length);
                to += piece->length;
            }
        }
}

static void select_backward(const Operation *op, const Span *span) {
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++) {
            const float *from = grad_at(&op->out, lane, step * positions(&op->out));
            for (const Piece *piece = (const Piece *)op->table; piece < end_of_pieces(op); piece++) {
                const Tape *in = op->in[piece->input];
                if (in->grads) {
                    float *to = grad_at(in, lane, sources_at(in, lane, step)[piece->position]) + piece->channel;
                    if (piece->length == 1) *to += *from;
                    else add(to, from, piece->length);
                }
                from += piece->length;
            }
        }
}

static Needs parameter_needs(const Operation *op) {
    return (Needs){op->weight.values && positions(&op->out) == 1 && op->weight.size == op->out.channels};
}

static void parameter_forward(const Operation *op, const Span *span) {
    for (int lane = span->first_lane; lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++)
            copy(value_at(&op->out, lane, step), op->weight.values, op->weight.size);
}

static void parameter_backward(const Operation *op, const Span *span) {
    for (int lane = span->first_lane; op->weight.grads && lane < span->end_lane; lane++)
        for (int step = span->first_step; step < span->end_step; step++)
            add(grads_of(&op->weight, lane, span), grad_at(&op->out, lane, step), op->weight.size);
}
