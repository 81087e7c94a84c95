/* When a write to the TIA takes effect, and where it leaves the movable objects. The plain and the fast TIA share it.
 *
 * An object has no register for its position. A reset (RESP0 to RESBL) puts it where the beam is, and HMOVE shifts each
 * by the amount in its motion register. ALE: both act at once, where the chip would count out extra clocks.
 */
#pragma once
#include "tia.h"

/* ALE: some writes act a few clocks late, and those to the playfield at a multiple of four. */
ALWAYS_INLINE int clock_of_effect(int address, int clock) {
    switch (address) {
    case PF0:
    case PF1:
    case PF2: return (clock + 5) & ~3;
    case VBLANK:
    case REFP0:
    case REFP1:
    case GRP0:
    case GRP1: return clock + 1;
    case NUSIZ0:
    case NUSIZ1:
    case RESM0:
    case RESM1: return clock + 8;
    default: return clock;
    }
}

/* Whether a change of CTRLPF_REF is in time for this line's right half. */
ALWAYS_INLINE bool reflects_at_once(int clock) { return clock % CLOCKS_PER_LINE < HBLANK_CLOCKS + WIDTH / 2 - 1; }

ALWAYS_INLINE int position_after_reset(const Tia *tia, Object object, uint32_t cycle) {
    // ALE: where a reset lands at these moments after an HMOVE.
    static const struct {
        uint8_t object, cycles_since_hmove, cycle, position;
    } EXCEPTIONS[] = {{M0, 20, 23, 8}, {M1, 3, 6, 3}, {BL, 3, 6, 3}, {BL, 6, 9, 5}, {BL, 7, 10, 6}, {BL, 18, 23, 10}};
    int in_line = cycle % CYCLES_PER_LINE;
    int is_player = object <= P1;
    for (size_t i = 0; !is_player && i < sizeof EXCEPTIONS / sizeof *EXCEPTIONS; i++)
        if (EXCEPTIONS[i].object == object && EXCEPTIONS[i].cycles_since_hmove == cycle - tia->hmove_cycle &&
            EXCEPTIONS[i].cycle == in_line)
            return EXCEPTIONS[i].position;
    int x = in_line * CLOCKS_PER_CYCLE - HBLANK_CLOCKS;
    return x < 0 ? 2 + is_player : (x + 4 + is_player) % WIDTH;
}

enum { DRAWING_ON_CLOCKS = 11 };

typedef struct {
    bool draws_on;  // the old copy goes on for DRAWING_ON_CLOCKS
    bool hides_first_copy;
} PlayerReset;

/* The first copy stays away for this line, unless the reset lands on the first four pixels of an old copy. If it lands
 * further into one, that copy is drawn for a little longer. */
ALWAYS_INLINE PlayerReset player_reset(const Tia *tia, int player, int position, int clock) {
    int copies = copies_of(&tia->latches, player);
    int into = (position - tia->latches.position[player] + WIDTH) % WIDTH;
    if (THIRD_COPY[copies] && into >= THIRD_COPY[copies]) into -= THIRD_COPY[copies];
    else if (into >= SECOND_COPY[copies]) into -= SECOND_COPY[copies];
    bool draws_on = into >= 4 && into < 4 + 8 * PLAYER_SCALE[copies];
    bool ended_a_row = !draws_on && tia->row && clock == tia->row_start - HBLANK_CLOCKS;  // ALE
    return (PlayerReset){draws_on, into >= 4 && !ended_a_row};
}

/* Where a missile is when RESMP lets go of it. */
ALWAYS_INLINE int middle_of_player(const Latches *latches, int player) {
    return (latches->position[player] + 4 * PLAYER_SCALE[copies_of(latches, player)]) % WIDTH;
}

enum { LAST_EARLY_HMOVE = 20, LAST_WHOLE_HMOVE = 12 };  // cycles of a line

/* How far to the right an HMOVE at this cycle of a line moves an object. Only some of a late one's pulses count. */
ALWAYS_INLINE int hmove_shift(uint8_t motion, int in_line) {
    int pulses = motion >> 4 ^ 8;
    int pulse_now = (CLOCKS_PER_CYCLE * in_line + 1) / 4;  // one comes every four clocks
    if (in_line == CYCLES_PER_LINE - 1) return 8 - pulses;
    if (in_line <= LAST_EARLY_HMOVE) return 8 - pulses > pulse_now - 9 ? 8 - pulses : pulse_now - 9;
    return 55 - pulse_now - pulses < 0 ? 55 - pulse_now - pulses : 0;
}

ALWAYS_INLINE int shifted(int position, int shift) {
    position += shift;
    return position + (position < 0 ? WIDTH : position >= WIDTH ? -WIDTH : 0);
}

/* An HMOVE in the horizontal blank, or just before it, makes that last for eight more pixels. */
ALWAYS_INLINE void start_hmove(Tia *tia, uint32_t cycle) {
    int in_line = cycle % CYCLES_PER_LINE;
    tia->hmove_cycle = cycle;
    if (!tia->hmove_blanks || (in_line > LAST_EARLY_HMOVE && in_line < CYCLES_PER_LINE - 1)) return;
    if (tia->beam >= HMOVE_BLANK_PIXELS) tia->latches.blank_next_line = true;
    else tia->latches.blank_this_line = true;
}

ALWAYS_INLINE void start_next_row(Tia *tia) {
    tia->beam = tia->painted = 0;
    tia->latches.blank_this_line = tia->latches.blank_next_line;
    tia->latches.blank_next_line = false;
    tia->row++;
    tia->row_start = tia->row < HEIGHT ? tia->row_start + CLOCKS_PER_LINE : BELOW_SCREEN;
}
