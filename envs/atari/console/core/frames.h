/* DeepMind's preprocessing: the maximum of two screens, grey, bilinear to 84x84, onto a stack of four frames.
 * It redoes only the rows that changed. envs/atari/frames.py has its plain twin.
 *
 * The including file defines `blend_rows` and `shrink_row` for its instruction set.
 */
#pragma once
#include "video.h"

/* A pixel's four frames are one little-endian word, with the newest on top. `copy` gets the new stack too. */
static void push_frame(const uint8_t *first, const uint8_t *last, const uint8_t *changed, const Greys *greys,
                       uint32_t *restrict stack, uint32_t *restrict copy) {
    for (int y = 0; y < SIZE; y++, stack += SIZE, copy += SIZE) {
        int top = centre(y, HEIGHT) / UNIT, down = centre(y, HEIGHT) % UNIT;
        if (changed[top] | changed[top + 1]) {
            _Alignas(32) uint16_t blended[WIDTH + 16];
            _Alignas(32) uint32_t newest[SIZE + 4];
            blend_rows(first + top * WIDTH, last + top * WIDTH, down, greys, blended);
            shrink_row(blended, newest);
            for (int x = 0; x < SIZE; x++) copy[x] = stack[x] = stack[x] >> 8 | newest[x] << 24;
        } else {
            for (int x = 0; x < SIZE; x++) copy[x] = stack[x] = stack[x] >> 8 | (stack[x] & 0xFF000000);
        }
    }
}
