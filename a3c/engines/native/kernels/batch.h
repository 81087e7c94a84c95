/* A fully connected layer on a batch of unrelated rows, such as a replay's.
 *
 * Most of a trained ReLU's outputs are zero, and so are their gradients. Every product therefore visits only the
 * nonzero elements of its left matrix, and takes the right one in blocks that stay in the first-level cache.
 */
#pragma once
#include "vector.h"

enum { BATCH_ROWS = 256, BATCH_DEPTH = 32, BATCH_VECTORS = 8, BATCH_COLUMNS = BATCH_VECTORS * WIDTH };
typedef uint32_t Bits;  // one for each element of a row in a block

typedef struct {
    const float *at;
    long row, column;  // the strides, of which one is 1
} Matrix;

INLINE Matrix transposed(Matrix m) { return (Matrix){m.at, m.column, m.row}; }

INLINE Matrix from(Matrix m, int row, int column) {
    return (Matrix){m.at + row * m.row + column * m.column, m.row, m.column};
}

/* A NaN counts as nonzero, so it is never hidden. */
static void find_nonzeros(Bits *restrict bits, Matrix a, int rows, int depth) {
    memset(bits, 0, sizeof(Bits) * rows);
    if (a.column == 1) {
        for (int r = 0; r < rows; r++) {
            const float *row = a.at + r * a.row;
            int k = 0;
            for (; k + WIDTH <= depth; k += WIDTH) bits[r] |= (Bits)nonzero_floats(VEC(row + k)) << k;
            for (; k < depth; k++) bits[r] |= (Bits)(row[k] != 0) << k;
        }
    } else {
        for (int k = 0; k < depth; k++)
            for (int r = 0; r < rows; r++) bits[r] |= (Bits)(a.at[k * a.column + r] != 0) << k;
    }
}

/* Copy a block of b to rows of `width`, padded with zeros. */
static void pack_block(float *restrict block, Matrix b, int depth, int columns, int width) {
    if (columns < width) memset(block, 0, sizeof(float) * BATCH_DEPTH * width);
    if (b.column == 1)
        for (int k = 0; k < depth; k++) copy(block + k * width, b.at + k * b.row, columns);
    else
        for (int c = 0; c < columns; c++)
            for (int k = 0; k < depth; k++) block[k * width + c] = b.at[c * b.column + k];
}

INLINE void multiply_block(float *sums, int first, Matrix a, const Bits *bits, const float *block, int rows,
                           int vectors) {
    for (int r = 0; r < rows; r++, sums += vectors * WIDTH) {
        const float *left = a.at + r * a.row;
        vec row[BATCH_VECTORS];
        for (int v = 0; v < vectors; v++) row[v] = first ? (vec){0} : VEC(sums + v * WIDTH);
        for (Bits rest = bits[r]; rest; rest &= rest - 1) {
            long k = __builtin_ctz(rest);
            const float *right = opaque(block + k * vectors * WIDTH);
            float factor = left[k * a.column];
            for (int v = 0; v < vectors; v++) row[v] += factor * VEC(right + v * WIDTH);
        }
        for (int v = 0; v < vectors; v++) VEC(sums + v * WIDTH) = row[v];
    }
}

/* Not fmaxf, which would hide a NaN from the check on the gradient. */
INLINE float relu(float x) { return x < 0 ? 0 : x; }

/* What is done to a product as it is written: add a bias and perhaps apply a ReLU, or pass it back through a ReLU. */
typedef struct {
    const float *bias;
    int relu;
    const float *relu_outputs;
} Finish;

INLINE void write_row(float *restrict out, const float *restrict sums, const Finish *finish, long at, int column,
                      int length) {
    if (finish->relu_outputs)
        for (int i = 0; i < length; i++) {
            float passed = sums[i];
            out[at + i] = finish->relu_outputs[at + i] > 0 ? passed : 0;
        }
    else if (finish->relu)
        for (int i = 0; i < length; i++) out[at + i] = relu(sums[i] + finish->bias[column + i]);
    else if (finish->bias)
        for (int i = 0; i < length; i++) out[at + i] = sums[i] + finish->bias[column + i];
    else copy(out + at, sums, length);
}

/* out[rows][columns] = a[rows][depth] b[depth][columns] */
static void sparse_product(float *out, Matrix a, Matrix b, int rows, int depth, int columns, Finish finish) {
    _Alignas(64) float sums[BATCH_ROWS * BATCH_COLUMNS], block[BATCH_DEPTH * BATCH_COLUMNS];
    Bits bits[BATCH_ROWS];
    for (int row = 0; row < rows; row += BATCH_ROWS)
        for (int column = 0; column < columns; column += BATCH_COLUMNS) {
            int height = min(BATCH_ROWS, rows - row), length = min(BATCH_COLUMNS, columns - column);
            int vectors = 1;
            while (vectors < BATCH_VECTORS && vectors * WIDTH < length) vectors *= 2;
            for (int k = 0; k < depth; k += BATCH_DEPTH) {
                Matrix left = from(a, row, k);
                find_nonzeros(bits, left, height, min(BATCH_DEPTH, depth - k));
                pack_block(block, from(b, k, column), min(BATCH_DEPTH, depth - k), length, vectors * WIDTH);
                switch (vectors) {  // a constant count keeps the row in registers
                case 1: multiply_block(sums, k == 0, left, bits, block, height, 1); break;
                case 2: multiply_block(sums, k == 0, left, bits, block, height, 2); break;
                case 4: multiply_block(sums, k == 0, left, bits, block, height, 4); break;
                default: multiply_block(sums, k == 0, left, bits, block, height, BATCH_VECTORS);
                }
            }
            for (int r = 0; r < height; r++)
                write_row(out, sums + r * vectors * WIDTH, &finish, (long)(row + r) * columns + column, column, length);
        }
}

static void batch_forward(const Batch *layer, const float *bias, int relu, float *outputs) {
    Matrix inputs = {layer->inputs, layer->in, 1}, weights = {layer->weights, layer->out, 1};
    sparse_product(outputs, inputs, weights, layer->rows, layer->in, layer->out, (Finish){.bias = bias, .relu = relu});
}

static void batch_weight_grads(const Batch *layer, const float *output_grads, float *weight_grads, float *bias_grads) {
    Matrix inputs = {layer->inputs, layer->in, 1}, deltas = {output_grads, layer->out, 1};
    sparse_product(weight_grads, transposed(inputs), deltas, layer->in, layer->rows, layer->out, (Finish){0});
    memset(bias_grads, 0, sizeof(float) * layer->out);
    for (long row = 0; row < layer->rows; row++) add(bias_grads, output_grads + row * layer->out, layer->out);
}

static void batch_input_grads(const Batch *layer, const float *output_grads, int relu_below, float *input_grads) {
    Matrix deltas = {output_grads, layer->out, 1}, weights = {layer->weights, layer->out, 1};
    Finish finish = {.relu_outputs = relu_below ? layer->inputs : NULL};
    sparse_product(input_grads, deltas, transposed(weights), layer->rows, layer->out, layer->in, finish);
}
