/* The TIA and the preprocessing for ARM's NEON. portable.c says what each function does. */
#include <arm_neon.h>

#include "video.h"

typedef union {
    Mask whole;
    uint8x16_t half[2];
} Halves;

ALWAYS_INLINE uint8x16_t half_of(Mask mask, int half) { return ((Halves){mask}).half[half]; }
ALWAYS_INLINE Mask joined(uint8x16_t low, uint8x16_t high) { return ((Halves){.half = {low, high}}).whole; }

ALWAYS_INLINE bool any(Mask mask) { return vmaxvq_u32(vreinterpretq_u32_u8(half_of(mask, 0) | half_of(mask, 1))); }

ALWAYS_INLINE Mask where_set(Mask bits) {
    return joined(vtstq_u8(half_of(bits, 0), half_of(bits, 0)), vtstq_u8(half_of(bits, 1), half_of(bits, 1)));
}

ALWAYS_INLINE uint8x16_t select_half(Mask mask, int bit, Mask if_set, Mask otherwise, int half) {
    uint8x16_t chosen = vtstq_u8(half_of(mask, half), vdupq_n_u8(1 << bit));
    return vbslq_u8(chosen, half_of(if_set, half), half_of(otherwise, half));
}

ALWAYS_INLINE Mask select_by_bit(Mask mask, int bit, Mask if_set, Mask otherwise) {
    return joined(select_half(mask, bit, if_set, otherwise, 0), select_half(mask, bit, if_set, otherwise, 1));
}

/* Each byte keeps one bit of its own, and three rounds of pairwise sums gather them. */
ALWAYS_INLINE uint32_t differing_bytes(Mask one, Mask other) {
    const uint8x16_t bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    Mask differing = where_set(one ^ other);
    uint8x16_t sums = vpaddq_u8(half_of(differing, 0) & bits, half_of(differing, 1) & bits);
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(sums, sums)), 0);
}

ALWAYS_INLINE unsigned equal_writes(const Write *one, const Write *other) {
    uint16x4_t low = vmovn_u32(vceqq_u32(vld1q_u32(one), vld1q_u32(other)));
    uint16x4_t high = vmovn_u32(vceqq_u32(vld1q_u32(one + 4), vld1q_u32(other + 4)));
    uint64_t differing = ~vget_lane_u64(vreinterpret_u64_u8(vmovn_u16(vcombine_u16(low, high))), 0);  // a byte each
    return differing ? __builtin_ctzll(differing) / 8 : USUAL_WRITES;
}

/* The greys of 16 pixels. The two screens mostly agree, and then the 128 greys fit in two table look-ups. */
ALWAYS_INLINE uint8x16_t greys_of(const uint8_t *first, const uint8_t *last, const Greys *greys) {
    uint8x16_t colours = vld1q_u8(first);
    if (likely(vminvq_u8(vceqq_u8(colours, vld1q_u8(last))))) {
        uint8x16_t indices = vshrq_n_u8(colours, 1);
        uint8x16_t lower = vqtbl4q_u8(vld1q_u8_x4(greys->alone), indices);
        return vqtbx4q_u8(lower, vld1q_u8_x4(greys->alone + 64), vsubq_u8(indices, vdupq_n_u8(64)));
    }
    uint8_t found[16];
    for (int x = 0; x < 16; x++) found[x] = greys->of_maximum[first[x] / 2][last[x] / 2];
    return vld1q_u8(found);
}

ALWAYS_INLINE void blend_rows(const uint8_t *first, const uint8_t *last, int down, const Greys *greys,
                              uint16_t *blended) {
    uint8x16_t upper_weight = vdupq_n_u8(UNIT - down), lower_weight = vdupq_n_u8(down);
    for (int x = 0; x < WIDTH; x += 16) {
        uint8x16_t upper = greys_of(first + x, last + x, greys);
        uint8x16_t lower = greys_of(first + WIDTH + x, last + WIDTH + x, greys);
        uint16x8_t left = vmull_u8(vget_low_u8(upper), vget_low_u8(upper_weight));
        vst1q_u16(blended + x, vmlal_u8(left, vget_low_u8(lower), vget_low_u8(lower_weight)));
        vst1q_u16(blended + x + 8, vmlal_high_u8(vmull_high_u8(upper, upper_weight), lower, lower_weight));
    }
    vst1q_u16(blended + WIDTH, vdupq_n_u16(0));
}

enum { GROUPS = SIZE / 4 };                            // of four output pixels, which read eight neighbouring inputs
static uint16_t PAIRS[GROUPS][8], WEIGHTS[GROUPS][8];  // the four left inputs, and then the four right ones

ALWAYS_INLINE void shrink_row(const uint16_t *blended, uint32_t *pixels) {
#pragma GCC unroll 21
    for (int group = 0; group < GROUPS; group++) {
        uint8x16_t inputs = vreinterpretq_u8_u16(vld1q_u16(blended + centre(4 * group, WIDTH) / UNIT));
        uint16x8_t pairs = vreinterpretq_u16_u8(vqtbl1q_u8(inputs, vreinterpretq_u8_u16(vld1q_u16(PAIRS[group]))));
        uint16x8_t weights = vld1q_u16(WEIGHTS[group]);
        uint32x4_t sums = vmlal_u16(vdupq_n_u32(UNIT * UNIT / 2), vget_low_u16(pairs), vget_low_u16(weights));
        sums = vmlal_high_u16(sums, pairs, weights);
        // The sums are below 2^24, so this division rounds down to exactly the integer quotient.
        vst1q_u32(pixels + 4 * group, vcvtq_u32_f32(vdivq_f32(vcvtq_f32_u32(sums), vdupq_n_f32(UNIT * UNIT))));
    }
}

#include "frames.h"
#include "replay.h"

static void prepare(void) {
    for (int x = 0; x < SIZE; x++) {
        int left = centre(x, WIDTH) / UNIT - centre(x / 4 * 4, WIDTH) / UNIT;
        int across = centre(x, WIDTH) % UNIT;
        for (int side = 0; side < 2; side++) {
            PAIRS[x / 4][4 * side + x % 4] = 0x0202 * (left + side) + 0x0100;
            WEIGHTS[x / 4][4 * side + x % 4] = side ? across : UNIT - across;
        }
    }
    prepare_masks();
}

const Video neon_video = {"neon", prepare, replay, push_frame};
