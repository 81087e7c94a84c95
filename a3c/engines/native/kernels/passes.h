/* Run a network's operations forward and backward.
 *
 * `carried` is [steps][lanes], and 0 where the state that a step returned is replaced by zeros.
 */
#pragma once
#include "activations.h"
#include "tape.h"

static void forward_stage(const Network *network, Stage stage, const Span *span) {
    for (int i = 0; i < network->count; i++) {
        const Operation *op = network->operations[i];
        if (op->stage != stage || !op->kind->forward) continue;
        op->kind->forward(op, span);
        for (int lane = span->first_lane; op->out.activation != IDENTITY && lane < span->end_lane; lane++) {
            Range rows = fresh_rows(&op->out, lane, span);
            activate(&op->out, value_at(&op->out, lane, rows.first), floats_in(&op->out, rows));
        }
    }
}

static void backward_stage(const Network *network, Stage stage, const Span *span) {
    for (int i = network->count - 1; i >= 0; i--) {
        const Operation *op = network->operations[i];
        const Tape *out = &op->out;
        if (op->stage != stage || !op->kind->backward || !out->grads) continue;
        for (int lane = span->first_lane; out->activation != IDENTITY && lane < span->end_lane; lane++) {
            Range rows = fresh_rows(out, lane, span);
            pass_back(out, value_at(out, lane, rows.first), grad_at(out, lane, rows.first), floats_in(out, rows));
        }
        op->kind->backward(op, span);
    }
}

INLINE Span one_step(Span span, int step) {
    span.first_step = step;
    span.end_step = step + 1;
    return span;
}

/* The first step's state is on its tape. Without `carried`, so are the others'. */
static void forward(const Network *network, const Span *span, const float *carried) {
    const Tape *state = network->state;
    const Tape *next = network->next_state;
    forward_stage(network, BY_LANE, span);
    forward_stage(network, AT_ONCE, span);
    for (int step = span->first_step; state && step < span->end_step; step++) {
        for (int lane = 0; carried && step > span->first_step && lane < span->end_lane; lane++) {
            float kept = carried[(step - 1) * span->end_lane + lane];
            Term last = {value_at(next, lane, step - 1), kept};
            combine(value_at(state, lane, step), 0, &last, kept != 0, state->channels);
        }
        Span now = one_step(*span, step);
        forward_stage(network, BY_STEP, &now);
    }
}

/* Clear the gradients of the tapes that keep every lane's, or else of those that keep one lane's. */
static void clear_tapes(const Network *network, const Span *span, int taking_turns) {
    for (int i = 0; i < network->count; i++) {
        const Tape *tape = &network->operations[i]->out;
        if (!tape->grads || (tape->grad_lanes < tape->lanes) != taking_turns) continue;
        for (int lane = span->first_lane; lane < span->end_lane; lane++)
            clear(grad_at(tape, lane, 0), floats_in(tape, fresh_rows(tape, lane, span)));
    }
}

static void clear_parameters(const Network *network, int gradients) {
    for (int i = 0; i < network->count; i++) {
        const Operation *op = network->operations[i];
        if (op->weight.grads && !op->kind->is_dense) clear(op->weight.grads, gradients * op->weight.size);
        if (op->bias.grads) clear(op->bias.grads, gradients * op->bias.size);
    }
}

static void add_square_norms(const Parameter *parameter, int gradients, double *square_norms) {
    enum { PIECE = 4096 };  // a longer sum in float32 would lose its small terms
    for (int i = 0; parameter->grads && i < gradients; i++)
        for (long at = 0; at < parameter->size; at += PIECE) {
            const float *piece = parameter->grads + i * parameter->size + at;
            square_norms[i] += dot(piece, piece, min(PIECE, parameter->size - at));
        }
}

static void backward_through_time(const Network *network, const Span *span, const float *carried) {
    const Tape *state = network->state;
    const Tape *next = network->next_state;
    for (int step = span->steps - 1; step >= 0; step--) {
        Span now = one_step(*span, step);
        backward_stage(network, BY_STEP, &now);
        for (int lane = 0; step > 0 && state->grads && next->grads && lane < span->end_lane; lane++) {
            Term later = {grad_at(state, lane, step), carried[(step - 1) * span->end_lane + lane]};
            combine(grad_at(next, lane, step - 1), 1, &later, later.factor != 0, state->channels);
        }
    }
}

/* `output_grads` is [steps][lanes][outputs]. The span begins at the first lane and the first step. */
static void backward(const Network *network, const Span *span, const float *carried, const float *output_grads) {
    const Tape *outputs = network->outputs;
    int gradients = span->together ? 1 : span->end_lane;
    memset(span->square_norms, 0, gradients * sizeof(double));
    clear_parameters(network, gradients);
    clear_tapes(network, span, 0);
    for (int step = 0; outputs->grads && step < span->steps; step++)
        for (int lane = 0; lane < span->end_lane; lane++) {
            const float *grads = output_grads + ((long)step * span->end_lane + lane) * outputs->channels;
            add(grad_at(outputs, lane, step), grads, outputs->channels);
        }

    if (network->state) backward_through_time(network, span, carried);
    backward_stage(network, AT_ONCE, span);
    for (int lane = 0; lane < span->end_lane; lane++) {
        Span one_lane = *span;
        one_lane.first_lane = lane;
        one_lane.end_lane = lane + 1;
        clear_tapes(network, &one_lane, 1);
        backward_stage(network, BY_LANE, &one_lane);
    }

    for (int i = 0; i < network->count; i++) {
        const Operation *op = network->operations[i];
        if (!op->kind->is_dense) add_square_norms(&op->weight, gradients, span->square_norms);
        add_square_norms(&op->bias, gradients, span->square_norms);
    }
}
