/* The kernels on 512-bit vectors. The build adds this file's flags. */
#include <immintrin.h>
#include <stdint.h>

#define KERNELS kernels_avx512
#define WIDTH 16
typedef float vec __attribute__((vector_size(64), aligned(4), may_alias));

static inline float sum_of(vec v) { return _mm512_reduce_add_ps(v); }

static inline unsigned nonzero_bits(vec v) { return _mm512_cmp_ps_mask(v, (vec){0}, _CMP_NEQ_UQ); }

static inline vec from_bytes(const uint8_t *bytes) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes)));
}

/* rate * d / sqrt(x), from the hardware's estimate and one Newton step. */
static inline vec divide_by_root(float rate, vec d, vec x) {
    vec estimate = _mm512_rsqrt14_ps(x);
    return d * estimate * (x * estimate * estimate * (-0.5f * rate) + 1.5f * rate);
}

#include "all.h"
