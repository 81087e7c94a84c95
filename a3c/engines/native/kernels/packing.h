/* Move matrices between a parameter's layout and a product's. */
#pragma once
#include "products.h"
#include "tape.h"

INLINE long padded(long side) { return round_up(side, GRAIN); }

INLINE float *take_packed(Arena *arena, long depth, long columns) {
    return take_floats(arena, padded(depth) * packed_pitch(padded(columns)));
}

/* The rows that are zipped into one are four vectors in all, and each perfect shuffle doubles how many are. */
static void zip_if_narrow(float *packed, long depth, long columns) {
    for (int zipped = zipped_rows(padded(columns)); zipped > 1; zipped /= 2)
        for (float *at = packed; at < packed + padded(depth) * padded(columns); at += 4 * WIDTH) {
            vec v[4] = {VEC(at), VEC(at + WIDTH), VEC(at + 2 * WIDTH), VEC(at + 3 * WIDTH)};
            for (int i = 0; i < 2; i++) {
                VEC(at + 2 * i * WIDTH) = zip_low(v[i], v[i + 2]);
                VEC(at + (2 * i + 1) * WIDTH) = zip_high(v[i], v[i + 2]);
            }
        }
}

/* Pack `scale` times weights[depth][columns]. */
static void pack(float *packed, const float *weights, long depth, long columns, float scale) {
    for (long k = 0; k < padded(depth); k++)
        for (long column = 0; column < padded(columns); column += WIDTH) {
            vec v = k < depth && column < columns ? load(weights + k * columns + column, columns - column) : (vec){0};
            VEC(packed + k * packed_pitch(padded(columns)) + column) = v * scale;
        }
    zip_if_narrow(packed, depth, columns);
}

/* Pack the transpose of weights[columns][depth], whose rows are `pitch` apart. */
static void pack_transposed(float *packed, const float *weights, long pitch, long depth, long columns) {
    long to_pitch = packed_pitch(padded(columns));
    for (long column = 0; column < padded(columns); column += WIDTH)
        for (long k = 0; k < padded(depth); k += WIDTH) {
            vec square[WIDTH];
            load_square(square, weights + min(column, columns - 1) * pitch + k, pitch, columns - column, depth - k);
            transpose(square);
#pragma GCC unroll 16
            for (int r = 0; r < WIDTH; r++) VEC(packed + (k + r) * to_pitch + column) = square[r];
        }
    zip_if_narrow(packed, depth, columns);
}

/* to[rows][columns] += `scale` times the transpose of a product's result, whose rows are `pitch` apart. */
static void add_transposed(float *to, const float *result, long pitch, long rows, long columns, float scale) {
    for (long row = 0; row < rows; row += WIDTH)
        for (long column = 0; column < columns; column += WIDTH) {
            vec square[WIDTH];
            load_square(square, result + column * pitch + row, pitch, WIDTH, WIDTH);
            transpose(square);
#pragma GCC unroll 16
            for (int r = 0; r < WIDTH; r++)
                if (row + r < rows) add_to(to + (row + r) * columns + column, square[r] * scale, columns - column);
        }
}

/* Copy floats to a row that is padded with zeros. */
INLINE void copy_padded(float *restrict to, const float *restrict from, long length) {
    for (long i = 0; i < padded(length); i += WIDTH) VEC(to + i) = i < length ? load(from + i, length - i) : (vec){0};
}
