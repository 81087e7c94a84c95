/* The kernels on 128-bit vectors, which the compiler turns into SSE2 or NEON. */
#include <math.h>
#include <stdint.h>

#define KERNELS kernels_portable
#define WIDTH 4
typedef float vec __attribute__((vector_size(16), aligned(4), may_alias));

static inline float sum_of(vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }

static inline unsigned nonzero_bits(vec v) { return (v[0] != 0) | (v[1] != 0) << 1 | (v[2] != 0) << 2 | (v[3] != 0) << 3; }

static inline vec from_bytes(const uint8_t *bytes) { return (vec){bytes[0], bytes[1], bytes[2], bytes[3]}; }

static inline vec divide_by_root(float rate, vec d, vec x) {
    return rate * d / (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

#include "all.h"
