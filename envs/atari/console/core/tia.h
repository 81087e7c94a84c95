/* The TIA (Television Interface Adaptor), which draws the picture.
 *
 * It has no memory for a picture, only registers for one line: a background, a playfield of 20 dots that the right half
 * repeats or reflects, and five movable objects (two players, two missiles and a ball). A line takes 228 colour clocks,
 * three to a processor cycle: 68 of horizontal blank, and then one for each of 160 pixels. A game draws by rewriting
 * the registers while the beam moves. Wherever two objects meet, the TIA latches a collision, which the game can read.
 *
 * The processor only logs its writes. A `Video` replays the log when a collision is read or the frame ends:
 * tia_plain.c pixel by pixel, and replay.h with vectors.
 */
#pragma once
#include "compiler.h"

enum {
    WIDTH = 160,
    HEIGHT = 210,
    CYCLES_PER_LINE = 76,
    CLOCKS_PER_CYCLE = 3,
    CLOCKS_PER_LINE = 228,
    HBLANK_CLOCKS = 68,
    HMOVE_BLANK_PIXELS = 8,
};

// clang-format off
/* The registers for writing, in the order of their addresses. */
enum {
    VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1, COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2,
    RESP0, RESP1, RESM0, RESM1, RESBL, AUDC0, AUDC1, AUDF0, AUDF1, AUDV0, AUDV1, GRP0, GRP1, ENAM0, ENAM1, ENABL,
    HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL, RESMP0, RESMP1, HMOVE, HMCLR, CXCLR, TIA_ADDRESSES = 64
};
/* The registers for reading. Each of the first eight holds two collisions. */
enum { CXM0P, CXM1P, CXP0FB, CXP1FB, CXM0FB, CXM1FB, CXBLPF, CXPPMM, INPT0, INPT1, INPT2, INPT3, INPT4, INPT5 };
// clang-format on

/* Bits of the registers. */
enum {
    VSYNC_ON = 0x02,
    VBLANK_ON = 0x02,
    VBLANK_DUMP = 0x80,   // grounds the paddles' capacitors
    CTRLPF_REF = 0x01,    // the right half of the playfield reflects the left
    CTRLPF_SCORE = 0x02,  // its halves take the players' colours
    CTRLPF_PFP = 0x04,    // it and the ball are in front of the players
    REFP_REFLECT = 0x08,
    ENABLED = 0x02,  // of ENAM0, ENAM1 and ENABL
    VDEL_DELAY = 0x01,
    RESMP_LOCK = 0x02,  // the missile is hidden, and follows its player
    COLOUR_BITS = 0xFE,
};

typedef enum { P0, P1, M0, M1, BL, MOVABLE, PF = MOVABLE, OBJECTS } Object;

/* The pairs in bits 6 and 7 of each collision register. CXBLPF has only one. */
static const int8_t COLLIDING[16][2] = {{M0, P0}, {M0, P1}, {M1, P1}, {M1, P0}, {P0, BL}, {P0, PF}, {P1, BL}, {P1, PF},
                                        {M0, BL}, {M0, PF}, {M1, BL}, {M1, PF}, {-1, -1}, {BL, PF}, {M0, M1}, {P0, P1}};

/* What the low three bits of NUSIZ mean: how far on the further copies start, and how wide a player's dot is. */
static const uint8_t SECOND_COPY[8] = {0, 16, 32, 16, 64, 0, 32, 0};
static const uint8_t THIRD_COPY[8] = {0, 0, 0, 32, 0, 0, 64, 0};
static const uint8_t PLAYER_SCALE[8] = {1, 1, 1, 1, 1, 2, 1, 4};

/* All that one line hands to the next, but for the collisions. It fills one cache line. */
typedef struct {
    _Alignas(64) uint8_t registers[CXCLR + 1];
    uint8_t position[MOVABLE];
    uint8_t old_graphics[2], old_ball;         // what vertical delay shows
    uint8_t first_copy_hidden[2];              // after a reset, until the line ends
    uint8_t reflected;                         // the playfield, which may lag behind CTRLPF until the line ends
    uint8_t unsettled;                         // either of those may be the case
    uint8_t blank_this_line, blank_next_line;  // HMOVE's black bar
    uint8_t unused[5];
} Latches;

/* A write in the log: its cycle, address and value, from the top bits down. So writes compare as their cycles do. */
typedef uint32_t Write;
#define END_OF_LOG UINT32_MAX
enum { LOG_SLACK = 32 };  // writes after END_OF_LOG that vectors may read, and then ignore

ALWAYS_INLINE Write write_of(unsigned cycle, unsigned address, unsigned value) {
    return cycle << 16 | address << 8 | value;
}
ALWAYS_INLINE int cycle_of(Write write) { return write >> 16; }
ALWAYS_INLINE int address_of(Write write) { return write >> 8 & 0xFF; }
ALWAYS_INLINE uint8_t value_of(Write write) { return write; }

/* One bit for each pixel of a line. Pixel x is bit x / 32 of byte x % 32, so one shift selects 32 adjacent pixels. */
typedef uint64_t Mask __attribute__((vector_size(32), aligned(32)));

typedef struct {
    Latches latches;
    Mask line[OBJECTS];   // where each object is in the present row
    Mask next[OBJECTS];   // where it will be in later ones, unless a register changes
    uint64_t inputs;      // a bit for each byte of the latches that has mattered to the present row
    uint32_t collisions;  // two bits for each of the eight registers
    int32_t hmove_cycle;
    int row;               // of the screen; HEIGHT once the beam is below it
    int row_start;         // the clock of this row's pixel 0
    int beam;              // the pixel from which writes take effect; it never goes back
    int painted;           // the pixels of this row that are on the screen
    int screen;            // 0 or 1. ALE: two screens alternate, and are never cleared
    bool masks_are_stale;  // since rows were reused
    bool hmove_blanks;     // ALE leaves the black bars out of some games
    bool skips_painting;   // in a frame that nobody will see
} Tia;

enum { USUAL_WRITES = 8, MOST_MEMO_WRITES = 28, NO_MEMO };
enum { BELOW_SCREEN = INT32_MAX / 2 };  // a `row_start` that no clock reaches

/* How a row of a screen came about, so that replay.h can tell when it comes about again. */
typedef struct {
    Latches before;
    Latches flipped;  // the bits that differed afterwards
    uint64_t inputs;  // as in `Tia`
    uint16_t collisions_kept, collisions_added;
    uint32_t count;                  // of the writes, or NO_MEMO
    Write writes[MOST_MEMO_WRITES];  // most rows have so few that they share a cache line with the count
} RowMemo;

typedef uint8_t Screen[HEIGHT][WIDTH];  // palette indices

typedef struct {
    _Alignas(64) Screen screens[2];
    uint8_t changed[HEIGHT];  // rows in which either screen has changed since this was cleared
    RowMemo memos[2][HEIGHT];
} Display;

ALWAYS_INLINE int copies_of(const Latches *latches, int player) { return latches->registers[NUSIZ0 + player] & 7; }

ALWAYS_INLINE uint8_t graphics_of(const Latches *latches, int player) {
    const uint8_t *registers = latches->registers;
    return registers[VDELP0 + player] & VDEL_DELAY ? latches->old_graphics[player] : registers[GRP0 + player];
}

ALWAYS_INLINE bool is_missile_on(const Latches *latches, int missile) {
    return latches->registers[ENAM0 + missile] & ~latches->registers[RESMP0 + missile] & ENABLED;
}

ALWAYS_INLINE bool is_ball_on(const Latches *latches) {
    return (latches->registers[VDELBL] & VDEL_DELAY ? latches->old_ball : latches->registers[ENABL]) & ENABLED;
}

/* Whether the playfield takes the players' colours. ALE: with priority, only while no movable object is on. */
ALWAYS_INLINE bool shows_score(const Latches *latches) {
    uint8_t control = latches->registers[CTRLPF];
    if (!(control & CTRLPF_SCORE)) return false;
    if (!(control & CTRLPF_PFP)) return true;
    return !graphics_of(latches, 0) && !graphics_of(latches, 1) && !is_missile_on(latches, 0) &&
           !is_missile_on(latches, 1) && !is_ball_on(latches);
}

/* Whether a write to this address can change the picture. The sound is not modelled. */
ALWAYS_INLINE bool is_drawn(int address) {
    return address == VBLANK || (address >= NUSIZ0 && address < AUDC0) || (address > AUDV1 && address <= CXCLR);
}

/* Call it after writing to the screens from outside. */
ALWAYS_INLINE void forget_rows(Display *display) {
    memset(display->changed, true, HEIGHT);
    for (int screen = 0; screen < 2; screen++)
        for (int row = 0; row < HEIGHT; row++) display->memos[screen][row].count = NO_MEMO;
}
