/* Vectors at the instruction set's own width, and the few loops that every kernel is made of. */
#pragma once
#include <math.h>
#include <string.h>

#include "network.h"

#define INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline))  // for a loop that would otherwise run out of registers

#define VEC(pointer) (*(vec *)(pointer))
#define IVEC(pointer) (*(ivec *)(pointer))

INLINE long min(long a, long b) { return a < b ? a : b; }

INLINE long max(long a, long b) { return a > b ? a : b; }

INLINE long round_up(long count, long unit) { return (count + unit - 1) / unit * unit; }

/* Keep the compiler from working an address out again at each use, or with an index. */
INLINE const float *opaque(const float *address) {
    __asm__("" : "+r"(address));
    return address;
}

INLINE vec splat(float x) { return x - (vec){0}; }

/* `mask` is a comparison of vectors. */
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* A whole vector, or if fewer floats are left, those and then zeros. */
INLINE vec load(const float *from, long left) { return left >= WIDTH ? VEC(from) : load_part(from, left); }

INLINE void store(float *to, vec v, long left) {
    if (left >= WIDTH) VEC(to) = v;
    else store_part(to, v, left);
}

INLINE void add_to(float *to, vec v, long left) { store(to, load(to, left) + v, left); }

INLINE void add(float *restrict sum, const float *restrict term, long length) {
    for (long i = 0; i < length; i += WIDTH) add_to(sum + i, load(term + i, length - i), length - i);
}

INLINE void copy(float *restrict to, const float *restrict from, long length) {
    for (long i = 0; i < length; i += WIDTH) store(to + i, load(from + i, length - i), length - i);
}

INLINE void clear(float *to, long length) { memset(to, 0, length * sizeof(float)); }

INLINE void prefetch(const float *row, long length) {
    for (long i = 0; i < length; i += 16) __builtin_prefetch(row + i, 0, 2);
}

INLINE float dot(const float *a, const float *b, long length) {
    vec sums[4] = {{0}};
    long i = 0;
    for (; i + 4 * WIDTH <= length; i += 4 * WIDTH)
        for (int v = 0; v < 4; v++) sums[v] += VEC(a + i + v * WIDTH) * VEC(b + i + v * WIDTH);
    for (; i < length; i += WIDTH) sums[0] += load(a + i, length - i) * load(b + i, length - i);
    return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* A sparse vector times a matrix is a list of these. */
typedef struct {
    const float *row;
    float factor;
} Term;

INLINE void combine_columns(float *out, int adding, const Term *terms, int count, long at, int vectors, long left) {
    vec sums[8] = {{0}};
    for (int i = 0; i < count; i++)
        for (int v = 0; v < vectors; v++) sums[v] += terms[i].factor * load(terms[i].row + at + v * WIDTH, left);
    for (int v = 0; v < vectors; v++) {
        if (adding) add_to(out + at + v * WIDTH, sums[v], left);
        else store(out + at + v * WIDTH, sums[v], left);
    }
}

/* Write the sum of the terms to `out`, or add it. */
static void combine(float *out, int adding, const Term *terms, int count, long length) {
    long at = 0;
    for (; at + 8 * WIDTH <= length; at += 8 * WIDTH) combine_columns(out, adding, terms, count, at, 8, WIDTH);
    for (; at + 4 * WIDTH <= length; at += 4 * WIDTH) combine_columns(out, adding, terms, count, at, 4, WIDTH);
    for (; at + WIDTH <= length; at += WIDTH) combine_columns(out, adding, terms, count, at, 1, WIDTH);
    if (at < length) combine_columns(out, adding, terms, count, at, 1, length - at);
}

/* Load a square of a matrix, of which `rows` and `columns` are left from here on. The rest of it is zeros. */
INLINE void load_square(vec square[WIDTH], const float *from, long pitch, long rows, long columns) {
    if (rows >= WIDTH && columns >= WIDTH) {
#pragma GCC unroll 16
        for (int r = 0; r < WIDTH; r++) square[r] = VEC(from + r * pitch);
    } else {
#pragma GCC unroll 16
        for (int r = 0; r < WIDTH; r++)
            square[r] = r < rows && columns > 0 ? load(from + r * pitch, columns) : (vec){0};
    }
}

/* Each perfect shuffle of the rows moves one bit of an element's row number to its column number. */
INLINE void transpose(vec square[WIDTH]) {
#pragma GCC unroll 4
    for (int bit = 1; bit < WIDTH; bit *= 2) {
        vec zipped[WIDTH];
#pragma GCC unroll 8
        for (int r = 0; r < WIDTH / 2; r++) {
            zipped[2 * r] = zip_low(square[r], square[r + WIDTH / 2]);
            zipped[2 * r + 1] = zip_high(square[r], square[r + WIDTH / 2]);
        }
#pragma GCC unroll 16
        for (int r = 0; r < WIDTH; r++) square[r] = zipped[r];
    }
}
