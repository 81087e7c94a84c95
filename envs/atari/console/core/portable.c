/* The TIA and the preprocessing for any processor. */
#include "video.h"

#define LOW_BITS 0x0101010101010101ull

ALWAYS_INLINE bool any(Mask mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }

/* 0xFF in each byte that is not 0. A byte has at most one bit set. */
ALWAYS_INLINE Mask where_set(Mask bits) {
    Mask ones = (bits + 0x7F * LOW_BITS) >> 7 & LOW_BITS;
    return (ones << 8) - ones;
}

/* Each byte from `if_set` where that byte of `mask` has this bit, and else from `otherwise`. */
ALWAYS_INLINE Mask select_by_bit(Mask mask, int bit, Mask if_set, Mask otherwise) {
    Mask ones = mask >> bit & LOW_BITS;
    return otherwise ^ ((otherwise ^ if_set) & ((ones << 8) - ones));
}

/* A bit for each byte, from the lowest up. */
ALWAYS_INLINE uint32_t differing_bytes(Mask one, Mask other) {
    Mask bits = one ^ other;
    Mask ones = (bits | ((bits & 0x7F * LOW_BITS) + 0x7F * LOW_BITS)) >> 7 & LOW_BITS;
    uint32_t differing = 0;
    for (int word = 0; word < 4; word++) differing |= ones[word] * 0x0102040810204080 >> 56 << 8 * word;
    return differing;
}

/* How many of the first USUAL_WRITES are equal before one differs. */
ALWAYS_INLINE unsigned equal_writes(const Write *one, const Write *other) {
    unsigned count = 0;
    while (count < USUAL_WRITES && one[count] == other[count]) count++;
    return count;
}

/* The greys of a row and the one below it, weighted by `UNIT - down` and `down`. */
ALWAYS_INLINE void blend_rows(const uint8_t *first, const uint8_t *last, int down, const Greys *greys,
                              uint16_t *blended) {
    for (int x = 0; x < WIDTH; x++)
        blended[x] = (UNIT - down) * greys->of_maximum[first[x] / 2][last[x] / 2] +
                     down * greys->of_maximum[first[x + WIDTH] / 2][last[x + WIDTH] / 2];
}

/* From a blended row to SIZE bytes, each in a word of its own. */
ALWAYS_INLINE void shrink_row(const uint16_t *blended, uint32_t *pixels) {
#pragma GCC unroll 84
    for (int x = 0; x < SIZE; x++) {
        int left = centre(x, WIDTH) / UNIT, across = centre(x, WIDTH) % UNIT;
        pixels[x] = ((UNIT - across) * blended[left] + across * blended[left + 1] + UNIT * UNIT / 2u) / (UNIT * UNIT);
    }
}

#include "frames.h"
#include "replay.h"

const Video portable_video = {"portable", prepare_masks, replay, push_frame};
