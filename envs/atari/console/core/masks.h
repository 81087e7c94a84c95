/* The TIA's objects as bit masks of a line. A write costs one or two operations on masks, whatever it changes.
 *
 * The including file defines `where_set` for its instruction set.
 */
#pragma once
#include "tia.h"

enum { CHUNK = sizeof(Mask), CHUNKS = WIDTH / CHUNK };

/* A shape is a table from which the mask at any position is one load, which starts WIDTH - position bytes in. */
typedef uint8_t Shape[WIDTH + CHUNK];

static Mask FROM[WIDTH + 1];                    // the pixels from x on
static Shape PLAYER_SHAPES[2][8];               // by whether the first copy is hidden, and by NUSIZ
static Shape MISSILE_SHAPES[4][8];              // by size, and by NUSIZ; the ball has the shapes of single missiles
static uint8_t GRAPHICS_BITS[2][8][2 * CHUNK];  // the bit of GRP that each pixel shows, by reflection and by NUSIZ
static Mask PLAYFIELD[2][5][16];                // by reflection, for each value of each of its five nibbles

ALWAYS_INLINE Mask load(const void *bytes) {
    Mask mask;
    memcpy(&mask, bytes, sizeof mask);
    return mask;
}

ALWAYS_INLINE Mask every_byte(uint8_t byte) {
    typedef uint8_t Bytes __attribute__((vector_size(sizeof(Mask))));
    return (Mask)((Bytes){0} + byte);
}

/* ---- The tables ---- */

static void set_pixel(Mask *mask, int x) { ((uint8_t *)mask)[x % CHUNK] |= 1 << x / CHUNK; }

static void add_copy(Shape shape, int first, int width) {
    for (int at = 0; at < WIDTH + CHUNK; at++)
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            int x = (at + chunk * CHUNK) % WIDTH;
            if (x >= first && x < first + width) shape[at] |= 1 << chunk;
        }
}

static void add_copies(Shape shape, int copies, int delay, int width, bool first_hidden) {
    if (!first_hidden) add_copy(shape, delay, width);
    if (SECOND_COPY[copies]) add_copy(shape, SECOND_COPY[copies] + delay, width);
    if (THIRD_COPY[copies]) add_copy(shape, THIRD_COPY[copies] + delay, width);
}

static void prepare_playfield(void) {
    for (int x = 0; x < WIDTH / 2; x++) {
        int dot = x / 4;
        int bit = dot >= 4 && dot < 12 ? 15 - dot : dot;  // PF1 runs downwards
        for (int nibble = 0; nibble < 16; nibble++)
            for (int reflected = 0; reflected < 2 && nibble >> bit % 4 & 1; reflected++) {
                set_pixel(&PLAYFIELD[reflected][bit / 4][nibble], x);
                set_pixel(&PLAYFIELD[reflected][bit / 4][nibble], reflected ? WIDTH - 1 - x : WIDTH / 2 + x);
            }
    }
}

static void prepare_masks(void) {
    for (int first = 0; first < WIDTH; first++)
        for (int x = first; x < WIDTH; x++) set_pixel(&FROM[first], x);
    for (int copies = 0; copies < 8; copies++) {
        int scale = PLAYER_SCALE[copies];
        int delay = scale > 1;  // wide players start one pixel late
        for (int hidden = 0; hidden < 2; hidden++)
            add_copies(PLAYER_SHAPES[hidden][copies], copies, delay, 8 * scale, hidden);
        for (int size = 0; size < 4; size++) add_copies(MISSILE_SHAPES[size][copies], copies, 0, 1 << size, false);
        for (int at = 0; at < 2 * CHUNK; at++) {
            int dot = (at + CHUNK - delay) / scale % 8;
            GRAPHICS_BITS[0][copies][at] = 0x80 >> dot;
            GRAPHICS_BITS[1][copies][at] = 1 << dot;
        }
    }
    prepare_playfield();
}

/* ---- What matters to a row: bits of `Tia.inputs` ---- */

ALWAYS_INLINE uint64_t register_input(int address) { return 1ull << address; }
ALWAYS_INLINE uint64_t position_input(Object object) { return 1ull << (offsetof(Latches, position) + object); }

static const uint64_t MOTION_INPUTS = 0x1Full << HMP0;

/* These matter only while the object is on. So a row stays the same while an object moves about in other rows. */
ALWAYS_INLINE uint64_t inputs_of(Object object) {
    if (object <= P1) return position_input(object) | register_input(COLUP0 + object) | register_input(REFP0 + object);
    if (object <= M1) return position_input(object) | register_input(COLUP0 + object - M0);
    return position_input(BL);
}

ALWAYS_INLINE bool is_on(const Latches *latches, Object object) {
    if (object <= P1) return graphics_of(latches, object);
    return object <= M1 ? is_missile_on(latches, object - M0) : is_ball_on(latches);
}

/* ---- Placing the objects ---- */

/* The object has this mask from the beam on. */
ALWAYS_INLINE void place(Tia *tia, Object object, Mask mask) {
    tia->next[object] = mask;
    tia->line[object] ^= (tia->line[object] ^ mask) & FROM[tia->beam];
    if (object != PF) tia->inputs |= inputs_of(object) & -(uint64_t)is_on(&tia->latches, object);
}

ALWAYS_INLINE Mask player_mask(const Latches *latches, int player) {
    int copies = copies_of(latches, player);
    int position = latches->position[player];
    bool reflected = latches->registers[REFP0 + player] & REFP_REFLECT;
    Mask bits = load(GRAPHICS_BITS[reflected][copies] + CHUNK - position % CHUNK);
    Mask shape = load(PLAYER_SHAPES[latches->first_copy_hidden[player]][copies] + WIDTH - position);
    return shape & where_set(bits & every_byte(graphics_of(latches, player)));
}

ALWAYS_INLINE Mask missile_mask(const Latches *latches, int missile) {
    int size = latches->registers[NUSIZ0 + missile] >> 4 & 3;
    Mask shape = load(MISSILE_SHAPES[size][copies_of(latches, missile)] + WIDTH - latches->position[M0 + missile]);
    return shape & every_byte(-is_missile_on(latches, missile));
}

ALWAYS_INLINE Mask ball_mask(const Latches *latches) {
    int size = latches->registers[CTRLPF] >> 4 & 3;
    return load(MISSILE_SHAPES[size][0] + WIDTH - latches->position[BL]) & every_byte(-is_ball_on(latches));
}

ALWAYS_INLINE Mask playfield_mask(const Latches *latches) {
    const uint8_t *registers = latches->registers;
    const Mask(*nibbles)[16] = PLAYFIELD[latches->reflected];
    return nibbles[0][registers[PF0] >> 4] | nibbles[1][registers[PF1] & 15] | nibbles[2][registers[PF1] >> 4] |
           nibbles[3][registers[PF2] & 15] | nibbles[4][registers[PF2] >> 4];
}

ALWAYS_INLINE Mask mask_of(const Latches *latches, Object object) {
    if (object <= P1) return player_mask(latches, object);
    if (object <= M1) return missile_mask(latches, object - M0);
    return object == BL ? ball_mask(latches) : playfield_mask(latches);
}

/* Follow a change of the latches. */
ALWAYS_INLINE void update(Tia *tia, Object object) { place(tia, object, mask_of(&tia->latches, object)); }

/* The beam must be at the start of a row. */
ALWAYS_INLINE void refresh_masks(Tia *tia) {
    if (!tia->masks_are_stale) return;
#pragma GCC unroll 6
    for (int object = 0; object < OBJECTS; object++)
        tia->line[object] = tia->next[object] = mask_of(&tia->latches, object);
    tia->masks_are_stale = false;
}
