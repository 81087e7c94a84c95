/* The TIA's beam, its priorities and its collisions. Pixels are painted once a row, or up to a change of colour.
 *
 * The including file defines `any` and `select_by_bit` for its instruction set.
 */
#pragma once
#include "masks.h"
#include "timing.h"

ALWAYS_INLINE void latch_collisions(Tia *tia, Mask range) {
    const Mask *at = tia->line;
    Mask seen = at[0];
    Mask twice = {0};
    for (int object = 1; object < OBJECTS; object++) {
        twice |= seen & at[object];
        seen |= at[object];
    }
    if (likely(!any(twice & range))) return;
    unsigned found = 0;
#pragma GCC unroll 16
    for (int bit = 0; bit < 16; bit++)
        if (COLLIDING[bit][0] >= 0) found |= any(at[COLLIDING[bit][0]] & at[COLLIDING[bit][1]] & range) << bit;
    tia->collisions |= found;
}

/* Paint a range of the present row. With `whole`, that is all of it. */
ALWAYS_INLINE void paint(const Tia *tia, Display *display, Mask range, bool whole) {
    const uint8_t *registers = tia->latches.registers;
    const Mask *at = tia->line;
    Mask first = at[P0] | at[M0];
    Mask second = at[P1] | at[M1];
    Mask field = at[PF] | at[BL];
    if (registers[CTRLPF] & CTRLPF_PFP) {
        first &= ~field;
        second &= ~field;
    }
    if (unlikely(shows_score(&tia->latches))) {
        first |= at[PF] & ~FROM[WIDTH / 2];
        second |= at[PF] & FROM[WIDTH / 2];
    }
    bool is_blank = registers[VBLANK] & VBLANK_ON;
    Mask lit = FROM[is_blank ? WIDTH : tia->latches.blank_this_line ? HMOVE_BLANK_PIXELS : 0];

    Mask background_colour = every_byte(registers[COLUBK]), field_colour = every_byte(registers[COLUPF]);
    Mask first_colour = every_byte(registers[COLUP0]), second_colour = every_byte(registers[COLUP1]);
    Mask *row = (Mask *)display->screens[tia->screen][tia->row];
    Mask differences = {0};
#pragma GCC unroll 5
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        Mask pixels = select_by_bit(field, chunk, field_colour, background_colour);
        pixels = select_by_bit(second, chunk, second_colour, pixels);
        pixels = select_by_bit(first, chunk, first_colour, pixels);
        if (chunk == 0 || is_blank) pixels = select_by_bit(lit, chunk, pixels, (Mask){0});
        if (!whole) pixels = select_by_bit(range, chunk, pixels, row[chunk]);
        differences |= pixels ^ row[chunk];
        row[chunk] = pixels;
    }
    display->changed[tia->row] |= any(differences);
    display->memos[tia->screen][tia->row].count = NO_MEMO;
}

/* Draw the present row up to pixel `end`. */
ALWAYS_INLINE void draw(Tia *tia, Display *display, int end, bool whole) {
    Mask range = whole ? ~(Mask){0} : FROM[tia->painted] & ~FROM[end];
    if (!(tia->latches.registers[VBLANK] & VBLANK_ON)) latch_collisions(tia, range);
    if (!tia->skips_painting) paint(tia, display, range, whole);
    tia->painted = end;
}

NEVER_INLINE void draw_part(Tia *restrict tia, Display *restrict display, int end) { draw(tia, display, end, false); }

/* Call it before a change that drawing cannot see in the masks. */
ALWAYS_INLINE void draw_to_beam(Tia *tia, Display *display) {
    if (unlikely(tia->beam > tia->painted)) draw_part(tia, display, tia->beam);
}

/* Hidden copies show again on a new line, and a late change of the playfield's reflection takes effect. */
NEVER_INLINE void settle(Tia *tia) {
    Latches *latches = &tia->latches;
    latches->first_copy_hidden[0] = latches->first_copy_hidden[1] = false;
    latches->reflected = latches->registers[CTRLPF] & CTRLPF_REF;
    latches->unsettled = false;
    update(tia, P0);
    update(tia, P1);
    update(tia, PF);
}

ALWAYS_INLINE void finish_row(Tia *tia, Display *display) {
    if (tia->painted) draw_part(tia, display, WIDTH);
    else draw(tia, display, WIDTH, true);
#pragma GCC unroll 6
    for (int object = 0; object < OBJECTS; object++) tia->line[object] = tia->next[object];
    start_next_row(tia);
    if (unlikely(tia->latches.unsettled)) settle(tia);
}

NEVER_INLINE void finish_row_early(Tia *restrict tia, Display *restrict display) { finish_row(tia, display); }

/* Move the beam on, by no more than into the next row. ALE: nothing happens above or below the screen, so there no
 * collision latches and no line ends. */
ALWAYS_INLINE void advance(Tia *tia, Display *display, int clock) {
    if (unlikely(clock - tia->row_start >= WIDTH)) finish_row_early(tia, display);
    int x = clock - tia->row_start;
    tia->beam = x > tia->beam ? x : tia->beam;
}
