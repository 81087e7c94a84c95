/* The kernels on 128-bit vectors, which the compiler turns into SSE2 or NEON. */
#include <math.h>
#include <stdint.h>

#define KERNELS kernels_portable
enum {
    WIDTH = 4,      // floats in a vector
    TILE_ROWS = 4,  // a product keeps this many rows of three vectors in registers
};
typedef float vec __attribute__((vector_size(16), aligned(1), may_alias));
typedef int32_t ivec __attribute__((vector_size(16), aligned(1), may_alias));

static inline float sum_of(vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }

/* A bit for each element that is not zero. */
static inline unsigned nonzero_words(ivec v) {
    ivec bits = (v != 0) & (ivec){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}

/* A NaN counts as nonzero, so it is never hidden. */
static inline unsigned nonzero_floats(vec v) { return nonzero_words(v != 0); }

/* `count` is at least 1, and less than WIDTH. The other elements are zeros, and their memory is not touched. */
static inline vec load_part(const float *from, int count) {
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

static inline void store_part(float *to, vec v, int count) {
    to[0] = v[0];
    if (count > 1) to[1] = v[1];
    if (count > 2) to[2] = v[2];
}

/* Where products can read memory, this keeps the compiler from loading a vector anew for each. */
static inline vec in_register(vec v) { return v; }

/* 2 or 4 floats, over and over. */
static inline vec repeated(const float *from, int count) {
    return (vec){from[0], from[1], from[2 % count], from[3 % count]};
}

static inline vec from_bytes(const uint8_t *bytes) {
    return __builtin_convertvector((ivec){bytes[0], bytes[1], bytes[2], bytes[3]}, vec);
}

/* |a - b| for each byte. */
static inline ivec byte_distances(ivec a, ivec b) {
    typedef uint8_t bytes __attribute__((vector_size(16)));
    bytes less = (bytes)((bytes)a < (bytes)b);
    return (ivec)((((bytes)a - (bytes)b) ^ less) - less);
}

/* Interleave the first halves of two vectors, or the second. */
static inline vec zip_low(vec a, vec b) { return (vec){a[0], b[0], a[1], b[1]}; }

static inline vec zip_high(vec a, vec b) { return (vec){a[2], b[2], a[3], b[3]}; }

static inline vec root_of(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

static inline vec divide_by_root(float rate, vec d, vec x) { return rate * d / root_of(x); }

#include "all.h"
