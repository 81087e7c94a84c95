/* Matrix products. Their sides are padded to a multiple of GRAIN. The padding of a row must be zeros, while spare rows
 * may be anything. */
#pragma once
#include "vector.h"

enum { GRAIN = 16 };

typedef struct {
    float *c;
    const float *a, *b;
    long c_pitch, a_row, a_depth, b_pitch, depth;
    int adding;
} Product;

INLINE void multiply_tile(const Product *p, long row, long column, int vectors) {
    vec sums[TILE_ROWS][3] = {{{0}}};
    const float *a = p->a + row * p->a_row;
    const float *b = p->b + column;
    for (long k = 0; k < p->depth; k++) {
        for (int r = 0; r < TILE_ROWS; r++)
            for (int v = 0; v < vectors; v++) sums[r][v] += a[r * p->a_row] * VEC(b + v * WIDTH);
        a += p->a_depth;
        b += p->b_pitch;
    }
    float *c = p->c + row * p->c_pitch + column;
#pragma GCC unroll 8
    for (int r = 0; r < TILE_ROWS; r++)
        for (int v = 0; v < vectors; v++) {
            float *to = c + r * p->c_pitch + v * WIDTH;
            if (p->adding) VEC(to) += sums[r][v];
            else VEC(to) = sums[r][v];
        }
}

INLINE void multiply_tiles(const Product *p, long rows, long columns) {
    for (long column = 0; column < columns;) {
        long left = (columns - column) / WIDTH;
        int vectors = left == 4 ? 2 : min(left, 3);  // a tile of one vector would wait for its loads
        for (long row = 0; row < rows; row += TILE_ROWS) {
            if (vectors == 3) multiply_tile(p, row, column, 3);
            else if (vectors == 2) multiply_tile(p, row, column, 2);
            else multiply_tile(p, row, column, 1);
        }
        column += vectors * WIDTH;
    }
}

/* c[rows][columns] = operand[rows][depth] packed[depth][columns] */
static void multiply(float *c, long c_pitch, const float *operand, long pitch, const float *packed, long rows,
                     long depth, long columns) {
    Product p = {.c = c, .c_pitch = c_pitch, .a = operand, .a_row = pitch, .a_depth = 1, .depth = depth};
    p.b = packed;
    p.b_pitch = columns;
    multiply_tiles(&p, rows, columns);
}

/* c[count][columns] = the transpose of factors[rows][count] times operand[rows][columns], or add that to c. */
static void multiply_transposed(float *c, long c_pitch, int adding, const float *factors, long count,
                                const float *operand, long pitch, long rows, long columns) {
    Product p = {.c = c, .c_pitch = c_pitch, .a = factors, .a_row = 1, .a_depth = count, .depth = rows};
    p.b = operand;
    p.b_pitch = pitch;
    p.adding = adding;
    multiply_tiles(&p, count, columns);
}
