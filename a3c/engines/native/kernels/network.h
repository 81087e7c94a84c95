/* What the kernels work on: a network is a list of operations, and each writes a tape.
 *
 * A tape holds an operation's output for every lane and step of a pass. The output at one position of an image is a
 * row of channels, and a vector is an image of one position. Most of an Atari frame equals the frame before, or the
 * patch beside it, so only the fresh rows are stored, one after another, and `sources` names the row that holds each
 * position's value. Only those rows are computed. The gradients of all their uses add up in them, so they are also the
 * only ones that are multiplied going backward. Lanes share no row, since each may want a gradient of its own.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    MOST_INPUTS = 8,  // of one operation
    SLACK = 132,      // bytes after a tape's lines and its sources, which vectors may read into
};

/* Where a fresh row was first needed. */
typedef struct {
    int32_t step, y, x;
} Origin;

typedef enum { IDENTITY, RELU, LEAKY_RELU, ELU, TANH, SIGMOID, ACTIVATIONS } Activation;

typedef struct {
    int lanes, steps, height, width, channels;
    int32_t *sources;  // [lanes][steps][height][width]
    int32_t *starts;   // [lanes][steps + 1]: each step's first fresh row
    Origin *origins;   // [lanes][rows], where rows is steps * height * width

    float *values;   // [lanes][rows][channels]
    float *grads;    // like values, or null where no gradient is wanted
    int grad_lanes;  // 1 if the lanes take turns with one lane's `grads`, which then stays in the cache

    Activation activation;  // which has been applied to the values
    float slope;            // of a leaky ReLU, or an ELU's alpha

    // An observation of bytes has no values. It is stored by whole lines, and `sources` has one entry for each.
    uint8_t *lines;  // [lanes][steps * height][width][channels]
    float unit;      // what a byte of 1 is worth
} Tape;

/* The patch of its input that a position of an output is computed from. */
typedef struct {
    int height, width, stride_y, stride_x, pad_y, pad_x;
} Window;

typedef struct {
    const float *values;  // null if the operation has no such parameter
    float *grads;         // [lanes][size], or null if it is frozen. The lanes' sum goes in the first row.
    long size;
} Parameter;

/* The backward pass takes these stages in reverse, each in another way. */
typedef enum {
    BY_LANE,  // no dense layer comes before: one lane goes through all of these before the next
    AT_ONCE,  // every lane and step together, so that large weights are read once
    BY_STEP,  // it depends on the recurrent state
    STAGES,
} Stage;

/* The part of a pass that a kernel is to do. */
typedef struct {
    int first_lane, end_lane, first_step, end_step;
    void *scratch;  // all operations share it, so it keeps nothing from one call to the next

    // Going backward:
    int steps;             // of the whole pass
    int together;          // whether the lanes' gradients are summed
    double *square_norms;  // [lanes], or [1] if they are
} Span;

typedef struct Operation Operation;

/* How an operation's rows are found. */
typedef enum {
    LINES,      // see Tape
    ALL_FRESH,  // every position has its own
    AS_INPUT,   // one for each of the first input's
    BY_TWINS,   // its forward kernel calls find_fresh
} Layout;

/* What an operation asks for when it is bound, in bytes. `memory` is its own, and lasts. */
typedef struct {
    int fits;  // whether its inputs, parameters and output have sizes that belong together
    size_t memory, scratch;
} Needs;

/* `forward` writes the output's rows, and the activation is applied after it. `backward` finds their gradients already
 * passed back through the activation, and adds to the gradients of the inputs and of the parameters. */
typedef struct {
    const char *name;
    Layout layout;
    Needs (*needs)(const Operation *);
    void (*forward)(const Operation *, const Span *);
    void (*backward)(const Operation *, const Span *);
    // Then it writes its weight's gradient rather than add to it, or leaves it as outer products, and counts its norm.
    int is_dense;
} Kind;

struct Operation {
    const Kind *kind;
    Stage stage;
    int inputs;
    const Tape *in[MOST_INPUTS];
    Tape out;
    Window window;
    Parameter weight, bias;
    float constants[2];    // each kind says what these and the table mean
    const int32_t *table;  // [table_size]
    long table_size;
    int is_outer;  // a dense layer whose lanes' gradients are left as outer products of its tapes, and never built
    void *memory;
};

typedef struct {
    int count;
    Operation **operations;          // in the order of their stages, and each after its inputs
    const Tape *outputs;             // these three are vectors with a row for each step
    const Tape *state, *next_state;  // null without a memory
    void *scratch;
} Network;

/* Steps of RMSProp or of Adam, one for each lane in turn. */
typedef struct {
    int lanes;
    const float *scales;                         // [lanes]: of the gradient; a lane at 0 is left out
    const float *rates;                          // [lanes]: the learning rate, with Adam's bias corrections folded in
    const float *eps;                            // [lanes]: likewise
    float square_decay, square_gain, mean_gain;  // a gain is one minus a decay
    float tau;                                   // of the target's Polyak average
    float start;  // from 0 to 1: where to begin. Workers that begin far apart seldom fight over a cache line.
} Rule;

/* The arrays that a step changes. Every other worker writes all but `local` too, with no lock. */
typedef struct {
    float *weights, *squares;
    float *means;   // null for RMSProp
    float *target;  // may be null
    float *local;   // receives the new weights
    long size;
} Shared;

/* A fully connected layer on a batch of unrelated rows. */
typedef struct {
    int rows, in, out;
    const float *inputs;   // [rows][in]
    const float *weights;  // [in][out]
} Batch;

/* What each instruction set provides. */
typedef struct {
    const Kind *kinds;  // up to one without a name
    void (*write_pixels)(const Tape *, const Span *, const uint8_t *images, const uint8_t *background);
    void (*forward)(const Network *, const Span *, const float *carried);
    void (*backward)(const Network *, const Span *, const float *carried, const float *output_grads);
    void (*outer_gradient)(const Operation *, const Span *);
    void (*outer_update)(const Operation *, const Span *, const Rule *, const Shared *);
    void (*update)(const Rule *, const Shared *, const float *grads);
    void (*batch_forward)(const Batch *, const float *bias, int relu, float *outputs);
    void (*batch_weight_grads)(const Batch *, const float *output_grads, float *weight_grads, float *bias_grads);
    void (*batch_input_grads)(const Batch *, const float *output_grads, int relu_below, float *input_grads);
} Kernels;

extern const Kernels kernels_portable, kernels_avx2, kernels_avx512;

static inline long positions(const Tape *tape) { return (long)tape->height * tape->width; }

static inline long most_rows(const Tape *tape) { return tape->steps * positions(tape); }
