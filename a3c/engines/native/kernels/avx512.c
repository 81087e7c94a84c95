/* The kernels on 512-bit vectors. The build adds this file's flags. portable.c says what each of these does. */
#include <immintrin.h>
#include <stdint.h>

#define KERNELS kernels_avx512
enum { WIDTH = 16, TILE_ROWS = 8 };
typedef float vec __attribute__((vector_size(64), aligned(1), may_alias));
typedef int32_t ivec __attribute__((vector_size(64), aligned(1), may_alias));

static inline float sum_of(vec v) { return _mm512_reduce_add_ps(v); }

static inline unsigned nonzero_floats(vec v) { return _mm512_cmp_ps_mask(v, (vec){0}, _CMP_NEQ_UQ); }

static inline unsigned nonzero_words(ivec v) { return _mm512_test_epi32_mask((__m512i)v, (__m512i)v); }

static inline vec load_part(const float *from, int count) { return _mm512_maskz_loadu_ps((1u << count) - 1, from); }

static inline void store_part(float *to, vec v, int count) { _mm512_mask_storeu_ps(to, (1u << count) - 1, v); }

static inline vec in_register(vec v) {
    __asm__("" : "+v"(v));
    return v;
}

static inline vec repeated(const float *from, int count) {
    if (count == 4) return _mm512_broadcast_f32x4(_mm_loadu_ps(from));
    return (vec)_mm512_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)from));
}

static inline vec from_bytes(const uint8_t *bytes) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes)));
}

static inline ivec byte_distances(ivec a, ivec b) {
    return (ivec)(_mm512_subs_epu8((__m512i)a, (__m512i)b) | _mm512_subs_epu8((__m512i)b, (__m512i)a));
}

static inline vec zip_low(vec a, vec b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ivec){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, b);
}

static inline vec zip_high(vec a, vec b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ivec){8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31}, b);
}

static inline vec root_of(vec x) { return _mm512_sqrt_ps(x); }

/* The hardware's estimate, and one Newton step. */
static inline vec divide_by_root(float rate, vec d, vec x) {
    vec estimate = _mm512_rsqrt14_ps(x);
    return d * estimate * (x * estimate * estimate * (-0.5f * rate) + 1.5f * rate);
}

#include "all.h"
