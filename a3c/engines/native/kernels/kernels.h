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

typedef enum { CONV, DENSE, KINDS } Kind;

typedef struct {
    Kind kind;
    Tape in, out;
    float *weights;     // a convolution's are [size][size][input channels][output channels], and a dense layer's
                        // [input channels][height][width][outputs], which is torch's flatten order
    float *bias;        // [outputs]
    float *bias_grads;  // [lanes][outputs]

    // A convolution, which always has a ReLU:
    int size, stride;     // of its square kernel
    float pixel_unit;     // what a pixel of 1 is worth
    float *weight_grads;  // [lanes], then like the weights

    // A dense layer:
    int relu;
    int relu_below;        // the input comes from a ReLU, which will discard the gradient of its zeros
    int first_position;    // where in the input an update begins
    float *sums;           // [lanes][steps][outputs]: the outputs before the ReLU
    double *square_norms;  // [lanes]: of the weights' gradient
} Layer;

/* One RMSProp step for each lane in turn: g = alpha g + (1 - alpha) d^2, w -= lr d / sqrt(g + eps). */
typedef struct {
    float lr, alpha, eps;
    int lanes;
    const float *scales;  // [lanes]: d is the lane's gradient times this; a lane at 0 is left out
} Rule;

typedef struct {
    float *shared, *squares;  // w and g, which every other worker writes too
    float *local;             // receives the new w
} Parameter;

/* A fully connected layer on a batch of unrelated rows. */
typedef struct {
    int rows, in, out;
    const float *inputs;   // [rows][in]
    const float *weights;  // [in][out]
} Batch;

/* One step of Adam, with the bias corrections folded into `rate` and `eps`; then of a Polyak average, by `tau`. */
typedef struct {
    float scale;                   // of the gradient
    float mean_gain, square_gain;  // one minus each beta
    float rate, eps, tau;
} Adam;

/* Observations of bytes, and their place on a tape of pixels. */
typedef struct {
    const uint8_t *images;      // [count][lanes][bytes]
    const uint8_t *background;  // [bytes], or null
    uint8_t *pixels;            // [lanes][steps][bytes]
    int first, count, lanes, steps;
    long bytes;
} Images;

enum { PANEL = 16 };  // a convolution's output channels are a multiple of this

/* A layer's kernels return 0 if memory ran out. `backward` and `update` cover the first `steps` steps. */
typedef struct {
    int (*forward[KINDS])(const Layer *, int step);
    int (*backward[KINDS])(const Layer *, int steps);
    int (*update[KINDS])(const Layer *, const Rule *, const Parameter *weights, const Parameter *bias, int steps);
    int (*dense_gradient)(const Layer *, int first_lane, int end_lane, int steps, float *grads);
    void (*apply_grads)(const Rule *, const Parameter *, const float *grads, long count);
    void (*batch_forward)(const Batch *, const float *bias, int relu, float *outputs);
    void (*batch_weight_grads)(const Batch *, const float *output_grads, float *weight_grads, float *bias_grads);
    void (*batch_input_grads)(const Batch *, const float *output_grads, int relu_below, float *input_grads);
    void (*adam)(const Adam *, const Parameter *, float *means, float *target, const float *grads, long count);
    int (*write_pixels)(const Images *);
    int (*holds_pixels)(const Images *);
} Kernels;

extern const Kernels kernels_portable, kernels_avx2, kernels_avx512;

static inline long positions(const Tape *tape) { return (long)tape->height * tape->width; }

static inline long weight_count(const Layer *layer) {
    long inputs = layer->kind == CONV ? layer->size * layer->size : positions(&layer->in);
    return inputs * layer->in.channels * layer->out.channels;
}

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
