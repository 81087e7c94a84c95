/* Vectors at the instruction set's own width, and the few loops that every layer is made of. */
#pragma once
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))

#define VEC(pointer) (*(vec *)(pointer))

INLINE long min(long a, long b) { return a < b ? a : b; }

/* Not fmaxf, which would hide a NaN from the check on the gradient. */
INLINE float relu(float x) { return x < 0 ? 0 : x; }

INLINE void *allocate(size_t bytes) { return aligned_alloc(64, (bytes / 64 + 1) * 64); }

INLINE void prefetch(const float *row, int length) {
    for (int i = 0; i < length; i += 16) __builtin_prefetch(row + i);
}

INLINE void add(float *restrict sum, const float *restrict term, int length) {
    int i = 0;
    for (; i + WIDTH <= length; i += WIDTH) VEC(sum + i) += VEC(term + i);
    for (; i < length; i++) sum[i] += term[i];
}

INLINE void copy(float *restrict to, const float *restrict from, int length) {
    int i = 0;
    for (; i + WIDTH <= length; i += WIDTH) {
        VEC(to + i) = VEC(from + i);
        __asm__("");  // or the compiler calls memcpy, which costs more than these few vectors
    }
    for (; i < length; i++) to[i] = from[i];
}

INLINE float dot(const float *a, const float *b, long length) {
    vec sums[4] = {{0}};
    long i = 0;
    for (; i + 4 * WIDTH <= length; i += 4 * WIDTH)
        for (int v = 0; v < 4; v++) sums[v] += VEC(a + i + v * WIDTH) * VEC(b + i + v * WIDTH);
    for (; i + WIDTH <= length; i += WIDTH) sums[0] += VEC(a + i) * VEC(b + i);
    float total = sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < length; i++) total += a[i] * b[i];
    return total;
}

/* A sparse vector times a matrix is a list of these. */
typedef struct {
    const float *row;
    float factor;
} Term;

INLINE void combine_columns(float *out, const float *start, const Term *terms, int count, int at, int vectors) {
    vec sums[8];
    for (int v = 0; v < vectors; v++) sums[v] = start ? VEC(start + at + v * WIDTH) : (vec){0};
    for (int i = 0; i < count; i++)
        for (int v = 0; v < vectors; v++) sums[v] += terms[i].factor * VEC(terms[i].row + at + v * WIDTH);
    for (int v = 0; v < vectors; v++) VEC(out + at + v * WIDTH) = sums[v];
}

INLINE void combine_from(float *out, const float *start, const Term *terms, int count, int at, int length) {
    for (; at + 8 * WIDTH <= length; at += 8 * WIDTH) combine_columns(out, start, terms, count, at, 8);
    for (; at + WIDTH <= length; at += WIDTH) combine_columns(out, start, terms, count, at, 1);
    for (; at < length; at++) {
        float sum = start ? start[at] : 0;
        for (int i = 0; i < count; i++) sum += terms[i].factor * terms[i].row[at];
        out[at] = sum;
    }
}

/* out = start + the sum of the terms. `start` may be `out`, or null for zeros. */
INLINE void combine(float *out, const float *start, const Term *terms, int count, int length) {
    combine_from(out, start, terms, count, 0, length);
}

/* out += the sum of the terms, which is added up by itself first. */
INLINE void accumulate(float *out, const Term *terms, int count, int length) {
    int at = 0;
    for (; at + 8 * WIDTH <= length; at += 8 * WIDTH) {
        vec sums[8] = {{0}};
        for (int i = 0; i < count; i++)
            for (int v = 0; v < 8; v++) sums[v] += terms[i].factor * VEC(terms[i].row + at + v * WIDTH);
        for (int v = 0; v < 8; v++) VEC(out + at + v * WIDTH) += sums[v];
    }
    if (at < length) combine_from(out, out, terms, count, at, length);
}

enum { PANEL_VECTORS = PANEL / WIDTH, TILE_ROWS = 8 / PANEL_VECTORS };  // eight sums keep the FMA units busy

INLINE void matmul_rows(float *c, const float *a, long a_row, long a_depth, const float *b, int rows, int depth, int columns) {
    for (int column = 0; column < columns; column += PANEL) {
        vec sums[TILE_ROWS][PANEL_VECTORS] = {{{0}}};
        const float *left = a, *right = b + column;
        for (int k = 0; k < depth; k++, left += a_depth, right += columns)
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < PANEL_VECTORS; v++) sums[r][v] += left[r * a_row] * VEC(right + v * WIDTH);
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < PANEL_VECTORS; v++) VEC(c + r * columns + column + v * WIDTH) += sums[r][v];
    }
}

/* c[rows][columns] += a[rows][depth] b[depth][columns], where a has any strides and columns is a multiple of PANEL. */
INLINE void matmul(float *c, const float *a, long a_row, long a_depth, const float *b, int rows, int depth, int columns) {
    int row = 0;
    for (; row + TILE_ROWS <= rows; row += TILE_ROWS)
        matmul_rows(c + row * columns, a + row * a_row, a_row, a_depth, b, TILE_ROWS, depth, columns);
    for (; row + 2 <= rows; row += 2) matmul_rows(c + row * columns, a + row * a_row, a_row, a_depth, b, 2, depth, columns);
    if (row < rows) matmul_rows(c + row * columns, a + row * a_row, a_row, a_depth, b, 1, depth, columns);
}
