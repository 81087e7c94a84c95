/* The kernels on 256-bit vectors with FMA. The build adds this file's flags. portable.c says what each of these does.
 */
#include <immintrin.h>
#include <stdint.h>

#define KERNELS kernels_avx2
enum { WIDTH = 8, TILE_ROWS = 4 };
typedef float vec __attribute__((vector_size(32), aligned(1), may_alias));
typedef int32_t ivec __attribute__((vector_size(32), aligned(1), may_alias));

static inline float sum_of(vec v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

static inline unsigned nonzero_floats(vec v) { return _mm256_movemask_ps(_mm256_cmp_ps(v, (vec){0}, _CMP_NEQ_UQ)); }

static inline unsigned nonzero_words(ivec v) { return _mm256_movemask_ps((vec)(v == 0)) ^ 0xff; }

static inline __m256i first_lanes(int count) { return (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < count); }

static inline vec load_part(const float *from, int count) { return _mm256_maskload_ps(from, first_lanes(count)); }

static inline void store_part(float *to, vec v, int count) { _mm256_maskstore_ps(to, first_lanes(count), v); }

static inline vec in_register(vec v) {
    __asm__("" : "+v"(v));
    return v;
}

static inline vec repeated(const float *from, int count) {
    return (vec){from[0], from[1], from[2 % count], from[3 % count],
                 from[0], from[1], from[2 % count], from[3 % count]};
}

static inline vec from_bytes(const uint8_t *bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
}

static inline ivec byte_distances(ivec a, ivec b) {
    return (ivec)(_mm256_subs_epu8((__m256i)a, (__m256i)b) | _mm256_subs_epu8((__m256i)b, (__m256i)a));
}

static inline vec zip_low(vec a, vec b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

static inline vec zip_high(vec a, vec b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

static inline vec root_of(vec x) { return _mm256_sqrt_ps(x); }

/* The hardware's estimate, and one Newton step. */
static inline vec divide_by_root(float rate, vec d, vec x) {
    vec estimate = _mm256_rsqrt_ps(x);
    return d * estimate * (x * estimate * estimate * (-0.5f * rate) + 1.5f * rate);
}

#include "all.h"
