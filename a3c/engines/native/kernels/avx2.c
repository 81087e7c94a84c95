/* The kernels on 256-bit vectors with FMA. The build adds this file's flags. */
#include <immintrin.h>
#include <stdint.h>

#define KERNELS kernels_avx2
#define WIDTH 8
typedef float vec __attribute__((vector_size(32), aligned(4), may_alias));

static inline float sum_of(vec v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

static inline unsigned nonzero_bits(vec v) { return _mm256_movemask_ps(_mm256_cmp_ps(v, (vec){0}, _CMP_NEQ_UQ)); }

static inline vec from_bytes(const uint8_t *bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
}

/* rate * d / sqrt(x), from the hardware's estimate and one Newton step. */
static inline vec divide_by_root(float rate, vec d, vec x) {
    vec estimate = _mm256_rsqrt_ps(x);
    return d * estimate * (x * estimate * estimate * (-0.5f * rate) + 1.5f * rate);
}

#include "all.h"
