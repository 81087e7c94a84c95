/* From writes to observations: the parts that are compiled once for each instruction set. */
#pragma once
#include "tia.h"

enum { SIZE = 84, COLOURS = 128, UNIT = 2 * SIZE };  // every bilinear weight is a whole number of 1/UNIT

/* The centre of output pixel `index` on an axis of `length` input pixels, in 1/UNIT of a pixel. */
ALWAYS_INLINE int centre(int index, int length) { return (2 * index + 1) * length - SIZE; }

/* By half the palette index. */
typedef struct {
    uint8_t of_maximum[COLOURS][COLOURS];  // of the channel-wise maximum of two colours
    uint8_t alone[COLOURS];
} Greys;

/* Apply a log of writes, which ends with END_OF_LOG, and draw as far as `clock`. */
typedef void Replay(Tia *tia, Display *display, const Write *log, int clock);

typedef struct {
    const char *name;
    void (*prepare)(void);  // fills its tables
    Replay *replay;
    void (*push_frame)(const uint8_t *first, const uint8_t *last, const uint8_t *changed, const Greys *greys,
                       uint32_t *stack, uint32_t *copy);
} Video;

extern const Video portable_video, avx2_video, neon_video;
Replay replay_plainly;
