/* The fast TIA: replay the log row by row, and skip each row that comes about just as it did before.
 *
 * A row follows from the latches at its start and from its writes. Each row of each screen keeps a memo of those, and
 * of what they did to the latches and the collisions. Where both are the same again, the pixels are already there.
 *
 * The including file defines `differing_bytes` and `equal_writes` for its instruction set.
 */
#pragma once
#include "writes.h"

enum { CACHE_LINE = 64 };
enum { LOOK_AHEAD = 6 };  // rows, whose memos are fetched early

/* Every write from this one on is in a later line than the present row. */
ALWAYS_INLINE Write first_write_below(const Tia *tia) {
    return write_of((unsigned)(tia->row_start + WIDTH) / CLOCKS_PER_CYCLE, 0, 0);
}

ALWAYS_INLINE bool ends_by(const Tia *tia, int clock) { return tia->row_start + WIDTH <= clock; }

/* Apply the writes that come before `limit`, and return the first that is left. */
NEVER_INLINE const Write *apply_until(Tia *restrict tia, Display *restrict display, const Write *write, Write limit) {
    for (; *write < limit; write++) apply(tia, display, *write);
    return write;
}

/* Apply the present row's writes, and finish it. Return the next row's first write. */
ALWAYS_INLINE const Write *draw_row(Tia *tia, Display *display, const Write *write) {
    int row = tia->row;
    for (Write below = first_write_below(tia); *write < below; write++) apply(tia, display, *write);
    if (likely(tia->row == row)) finish_row(tia, display);
    return write;
}

/* What matters to a row, whichever writes it has. They add to this. */
ALWAYS_INLINE uint64_t first_inputs(const Latches *latches) {
    uint64_t sometimes = MOTION_INPUTS;
    uint64_t now = latches->registers[CTRLPF] & CTRLPF_SCORE ? register_input(COLUP0) | register_input(COLUP1) : 0;
#pragma GCC unroll 5
    for (int object = 0; object < MOVABLE; object++) {
        sometimes |= inputs_of(object);
        now |= inputs_of(object) & -(uint64_t)is_on(latches, object);
    }
    return ~sometimes | now;
}

ALWAYS_INLINE const Write *draw_row_with_memo(Tia *tia, Display *display, const Write *first) {
    enum { UNLESS_CLEARED = 1 << 16 };
    RowMemo *memo = &display->memos[tia->screen][tia->row];
    uint32_t earlier_collisions = tia->collisions;
    tia->collisions = UNLESS_CLEARED;
    tia->inputs = first_inputs(&tia->latches);
    memo->before = tia->latches;
    for (int x = 0; x < 2 * WIDTH; x += CACHE_LINE) __builtin_prefetch(display->screens[tia->screen][tia->row] + x, 1);

    const Write *end = draw_row(tia, display, first);

    const Mask *before = (const Mask *)&memo->before, *after = (const Mask *)&tia->latches;
    for (int half = 0; half < 2; half++) ((Mask *)&memo->flipped)[half] = before[half] ^ after[half];
    memo->count = end - first < NO_MEMO ? end - first : NO_MEMO;
    memcpy(memo->writes, first, USUAL_WRITES * sizeof(Write));
    if (unlikely(memo->count > USUAL_WRITES)) memcpy(memo->writes, first, sizeof memo->writes);
    memo->inputs = tia->inputs;
    memo->collisions_kept = tia->collisions & UNLESS_CLEARED ? UINT16_MAX : 0;
    memo->collisions_added = tia->collisions;
    tia->collisions = (earlier_collisions & memo->collisions_kept) | memo->collisions_added;
    return end;
}

ALWAYS_INLINE bool has_same_writes(const RowMemo *memo, const Write *write, Write below) {
    if (likely(memo->count <= USUAL_WRITES))
        return equal_writes(write, memo->writes) >= memo->count && write[memo->count] >= below;
    return memo->count != NO_MEMO && !memcmp(write, memo->writes, memo->count * sizeof *write) &&
           write[memo->count] >= below;
}

/* Skip rows for as long as their memos hold. Return the first write that is left. */
ALWAYS_INLINE const Write *reuse_rows(Tia *tia, const Display *display, const Write *write, int clock) {
    const RowMemo *first = &display->memos[tia->screen][tia->row];
    if (!has_same_writes(first, write, first_write_below(tia))) return write;  // before the latches' stores must land
    const RowMemo *memo = first;
    Mask *latches = (Mask *)&tia->latches;
    Mask low = latches[0], high = latches[1];
    unsigned collisions = tia->collisions;
    int finished = (unsigned)(clock - tia->row_start - WIDTH) / CLOCKS_PER_LINE + 1;
    const RowMemo *end = first + (finished < HEIGHT - tia->row ? finished : HEIGHT - tia->row);

    for (Write below = first_write_below(tia); memo < end; memo++, below += write_of(CYCLES_PER_LINE, 0, 0)) {
        const Mask *before = (const Mask *)&memo->before, *flipped = (const Mask *)&memo->flipped;
        uint64_t differing = differing_bytes(low, before[0]) | (uint64_t)differing_bytes(high, before[1]) << 32;
        __builtin_prefetch(&memo[LOOK_AHEAD].before);
        __builtin_prefetch(&memo[LOOK_AHEAD].flipped);
        __builtin_prefetch(&memo[LOOK_AHEAD].inputs);
        if (differing & memo->inputs || !has_same_writes(memo, write, below)) break;
        write += memo->count;
        low ^= flipped[0];
        high ^= flipped[1];
        collisions = (collisions & memo->collisions_kept) | memo->collisions_added;
    }
    if (memo == first) return write;
    latches[0] = low;
    latches[1] = high;
    tia->collisions = collisions;
    tia->masks_are_stale = true;
    tia->row += memo - first;
    tia->row_start = tia->row < HEIGHT ? tia->row_start + (memo - first) * CLOCKS_PER_LINE : BELOW_SCREEN;
    return write;
}

/* Whether the latches hold all that the present row has seen so far. They do not hold the moment of an HMOVE. */
ALWAYS_INLINE bool is_row_fresh(const Tia *tia) {
    uint32_t line_start = (tia->row_start - HBLANK_CLOCKS) / CLOCKS_PER_CYCLE;
    return !tia->beam && tia->hmove_cycle - line_start >= CYCLES_PER_LINE;
}

static void replay(Tia *restrict tia, Display *restrict display, const Write *write, int clock) {
    if (tia->row == 0)  // the lines above the screen
        write = apply_until(tia, display, write, first_write_below(tia) - write_of(CYCLES_PER_LINE, 0, 0));
    for (bool fresh = is_row_fresh(tia); ends_by(tia, clock); fresh = true) {
        if (fresh) write = reuse_rows(tia, display, write, clock);
        if (!ends_by(tia, clock)) break;
        refresh_masks(tia);
        // A memo must match the pixels, so a frame that is not painted only reads them.
        write = fresh && !tia->skips_painting ? draw_row_with_memo(tia, display, write) : draw_row(tia, display, write);
    }
    refresh_masks(tia);
    apply_until(tia, display, write, END_OF_LOG);
    advance(tia, display, clock);
    draw_to_beam(tia, display);
}
