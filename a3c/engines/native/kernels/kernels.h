/* What the kernels work on, and what each instruction set provides.
 *
 * A rollout's activations lie on a tape of slots, one per lane, step and position in the image. Most of an Atari
 * frame equals the frame before, or the patch beside it, so most slots are never filled: `sources` names the slot
 * that holds each one's value. A slot that names itself is fresh. Only fresh slots are computed, and the
 * gradients of all their uses add up in them, so they are also the only ones multiplied going backward.
 */
#pragma once
#include <stdint.h>

typedef struct {
    int lanes, steps, height, width, channels;
    const uint8_t *pixels;  // [lanes][steps][height][width][channels]: an image input has nothing else
    float *values;          // [lanes][steps][height][width][channels]
    int32_t *sources;       // [lanes][steps][height][width]: a slot of the same lane, counted from its first
    float *grads;           // like values, or null where no gradient is wanted
} Tape;

typedef struct {
    int size, stride;      // a square kernel
    float pixel_unit;      // what a pixel of 1 is worth
    const float *weights;  // [size][size][input channels][output channels]
    const float *bias;
} Conv;

typedef struct {
    int relu;
    const float *weights;  // [input channels][height][width][outputs]: rows in torch's flatten order
    const float *bias;
    int relu_below;        // the input comes from a ReLU, which will discard the gradient of its zeros
} Dense;

/* One RMSProp step for each lane in turn: g = alpha g + (1 - alpha) d^2, w -= lr d / sqrt(g + eps). */
typedef struct {
    float lr, alpha, eps;
    int lanes;
    const float *scales;      // [lanes]: d is the lane's gradient times this; a lane at 0 is left out
    float *weights, *squares; // shared with every other worker
    float *copy;              // receives the new weights
} Update;

enum { PANEL = 16 };  // a convolution's patch length and output channels are multiples of this

/* Backward kernels cover the first `steps` steps. Those that return an int return 0 if memory ran out. */
typedef struct {
    int (*conv_forward)(const Conv *, const Tape *in, const Tape *out, int step);
    int (*conv_backward)(const Conv *, const Tape *in, const Tape *out, int steps, float *weight_grads, float *bias_grads);
    int (*dense_forward)(const Dense *, const Tape *in, const Tape *out, float *sums, int step);
    int (*dense_backward)(const Dense *, const Tape *in, const Tape *out, int steps, float *bias_grads, double *square_norms);
    int (*dense_update)(const Update *, const Tape *in, const Tape *out, int steps, int first_position);
    void (*update)(const Update *, const float *grads, long count);
} Kernels;

extern const Kernels kernels_portable, kernels_avx2, kernels_avx512;

static inline long positions(const Tape *tape) { return (long)tape->height * tape->width; }

static inline long lane_start(const Tape *tape, int lane) { return lane * positions(tape) * tape->steps; }

static inline int32_t *sources_at(const Tape *tape, int lane, int step) {
    return tape->sources + lane_start(tape, lane) + step * positions(tape);
}

static inline float *value_at(const Tape *tape, int lane, long slot) {
    return tape->values + (lane_start(tape, lane) + slot) * tape->channels;
}

static inline float *grad_at(const Tape *tape, int lane, long slot) {
    return tape->grads + (lane_start(tape, lane) + slot) * tape->channels;
}
