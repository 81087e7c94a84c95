/* The TIA and the preprocessing for AVX2. portable.c says what each function does. */
#include <immintrin.h>

#include "video.h"

ALWAYS_INLINE bool any(Mask mask) { return !_mm256_testz_si256((__m256i)mask, (__m256i)mask); }
ALWAYS_INLINE Mask where_set(Mask bits) { return ~(Mask)_mm256_cmpeq_epi8((__m256i)bits, _mm256_setzero_si256()); }

ALWAYS_INLINE Mask select_by_bit(Mask mask, int bit, Mask if_set, Mask otherwise) {
    return (Mask)_mm256_blendv_epi8((__m256i)otherwise, (__m256i)if_set, (__m256i)(mask << (7 - bit)));
}

ALWAYS_INLINE uint32_t differing_bytes(Mask one, Mask other) {
    return ~_mm256_movemask_epi8(_mm256_cmpeq_epi8((__m256i)one, (__m256i)other));
}

ALWAYS_INLINE unsigned equal_writes(const Write *one, const Write *other) {
    __m256i same =
        _mm256_cmpeq_epi32(_mm256_loadu_si256((const __m256i *)one), _mm256_loadu_si256((const __m256i *)other));
    return __builtin_ctz(~_mm256_movemask_ps((__m256)same));
}

/* The greys of 32 pixels. The two screens mostly agree, and then the 128 greys fit in eight shuffles. */
ALWAYS_INLINE __m256i greys_of(const uint8_t *first, const uint8_t *last, const Greys *greys) {
    __m256i colours = _mm256_load_si256((const __m256i *)first);
    __m256i same = _mm256_cmpeq_epi8(colours, _mm256_load_si256((const __m256i *)last));
    __m256i low = _mm256_srli_epi16(colours, 1) & _mm256_set1_epi8(15), found[8];
    for (int i = 0; i < 8; i++)
        found[i] =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)greys->alone + i)), low);
    for (int bit = 5, left = 4; bit < 8; bit++, left /= 2)
        for (int i = 0; i < left; i++)
            found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1], _mm256_slli_epi16(colours, 7 - bit));

    uint32_t differing = ~_mm256_movemask_epi8(same);
    if (!differing) return found[0];
    _Alignas(32) uint8_t mended[32];
    _mm256_store_si256((__m256i *)mended, found[0]);
    for (; differing; differing &= differing - 1) {
        int x = __builtin_ctz(differing);
        mended[x] = greys->of_maximum[first[x] / 2][last[x] / 2];
    }
    return _mm256_load_si256((const __m256i *)mended);
}

/* Here `blended` is signed, and less by 128 * UNIT, which suits the signed products. */
ALWAYS_INLINE void blend_rows(const uint8_t *first, const uint8_t *last, int down, const Greys *greys,
                              uint16_t *blended) {
    __m256i weights = _mm256_set1_epi16(down << 8 | (UNIT - down)), middle = _mm256_set1_epi8(-128);
    for (int x = 0; x < WIDTH; x += 32) {
        __m256i upper = greys_of(first + x, last + x, greys) ^ middle;
        __m256i lower = greys_of(first + WIDTH + x, last + WIDTH + x, greys) ^ middle;
        __m256i even = _mm256_maddubs_epi16(weights, _mm256_unpacklo_epi8(upper, lower));
        __m256i odd = _mm256_maddubs_epi16(weights, _mm256_unpackhi_epi8(upper, lower));
        _mm256_store_si256((__m256i *)(blended + x), _mm256_permute2x128_si256(even, odd, 0x20));
        _mm256_store_si256((__m256i *)(blended + x + 16), _mm256_permute2x128_si256(even, odd, 0x31));
    }
    _mm256_store_si256((__m256i *)(blended + WIDTH), _mm256_setzero_si256());
}

enum { GROUPS = (SIZE + 7) / 8 };  // of eight output pixels; each half of a group reads eight neighbouring inputs
static _Alignas(32) uint16_t PAIRS[GROUPS][16], WEIGHTS[GROUPS][16];

ALWAYS_INLINE void shrink_row(const uint16_t *blended, uint32_t *pixels) {
#pragma GCC unroll 11
    for (int group = 0; group < GROUPS; group++) {
        const __m128i *halves[] = {(const __m128i *)(blended + centre(8 * group, WIDTH) / UNIT),
                                   (const __m128i *)(blended + centre(8 * group + 4, WIDTH) / UNIT)};
        __m256i pairs = _mm256_shuffle_epi8(_mm256_loadu2_m128i(halves[1], halves[0]), *(const __m256i *)PAIRS[group]);
        __m256i sums = _mm256_madd_epi16(pairs, *(const __m256i *)WEIGHTS[group]);
        sums = _mm256_add_epi32(sums, _mm256_set1_epi32(128 * UNIT * UNIT + UNIT * UNIT / 2));
        // The sums are below 2^24, so this division rounds down to exactly the integer quotient.
        __m256 quotients = _mm256_div_ps(_mm256_cvtepi32_ps(sums), _mm256_set1_ps(UNIT * UNIT));
        _mm256_store_si256((__m256i *)(pixels + 8 * group), _mm256_cvttps_epi32(quotients));
    }
}

#include "frames.h"
#include "replay.h"

static void prepare(void) {
    for (int x = 0; x < SIZE; x++) {
        int left = centre(x, WIDTH) / UNIT - centre(x / 4 * 4, WIDTH) / UNIT, across = centre(x, WIDTH) % UNIT;
        for (int side = 0; side < 2; side++) {
            PAIRS[x / 8][2 * (x % 8) + side] = 0x0202 * (left + side) + 0x0100;
            WEIGHTS[x / 8][2 * (x % 8) + side] = side ? across : UNIT - across;
        }
    }
    prepare_masks();
}

const Video avx2_video = {"avx2", prepare, replay, push_frame};
