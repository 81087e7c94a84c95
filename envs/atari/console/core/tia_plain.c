/* The plain TIA: one pixel at a time, straight from the registers. Tests hold replay.h to it. */
#include "timing.h"
#include "video.h"

/* How far pixel x is into an object's copy that starts `offset` pixels after its position. */
static int into_copy(const Latches *latches, Object object, int offset, int x) {
    return (x - latches->position[object] - offset + 2 * WIDTH) % WIDTH;
}

/* Which of the object's `width` pixels is at x, in any of its copies, or -1. */
static int pixel_of_copies(const Latches *latches, Object object, int copies, int delay, int width, int x) {
    bool first_shows = object > P1 || !latches->first_copy_hidden[object];
    int offsets[] = {0, SECOND_COPY[copies], THIRD_COPY[copies]};
    for (int copy = 0; copy < 3; copy++) {
        int into = into_copy(latches, object, offsets[copy] + delay, x);
        if ((copy ? offsets[copy] : first_shows) && into < width) return into;
    }
    return -1;
}

static bool has_player(const Latches *latches, int player, int x) {
    int copies = copies_of(latches, player);
    int scale = PLAYER_SCALE[copies];
    int pixel = pixel_of_copies(latches, P0 + player, copies, scale > 1, 8 * scale, x);  // wide ones start a pixel late
    if (pixel < 0) return false;
    int bit = latches->registers[REFP0 + player] & REFP_REFLECT ? pixel / scale : 7 - pixel / scale;
    return graphics_of(latches, player) >> bit & 1;
}

static bool has_missile(const Latches *latches, int missile, int x) {
    int width = 1 << (latches->registers[NUSIZ0 + missile] >> 4 & 3);
    return is_missile_on(latches, missile) &&
           pixel_of_copies(latches, M0 + missile, copies_of(latches, missile), 0, width, x) >= 0;
}

static bool has_ball(const Latches *latches, int x) {
    return is_ball_on(latches) && into_copy(latches, BL, 0, x) < 1 << (latches->registers[CTRLPF] >> 4 & 3);
}

/* From the left: PF0's upper nibble upwards, PF1 downwards, PF2 upwards. */
static bool has_playfield(const Latches *latches, int x) {
    int dot = (x < WIDTH / 2 ? x : latches->reflected ? WIDTH - 1 - x : x - WIDTH / 2) / 4;
    if (dot < 4) return latches->registers[PF0] >> (4 + dot) & 1;
    if (dot < 12) return latches->registers[PF1] >> (11 - dot) & 1;
    return latches->registers[PF2] >> (dot - 12) & 1;
}

/* The register whose colour is in front. */
static int colour_register(const Latches *latches, const bool *has, int x) {
    bool is_score = has[PF] && shows_score(latches);
    bool covered = latches->registers[CTRLPF] & CTRLPF_PFP && (has[PF] || has[BL]);
    if ((is_score && x < WIDTH / 2) || (!covered && (has[P0] || has[M0]))) return COLUP0;
    if (is_score || (!covered && (has[P1] || has[M1]))) return COLUP1;
    return has[PF] || has[BL] ? COLUPF : COLUBK;
}

/* Return the colour under the beam, and latch its collisions. */
static uint8_t draw_pixel(Tia *tia) {
    const Latches *latches = &tia->latches;
    int x = tia->beam;
    if (latches->registers[VBLANK] & VBLANK_ON) return 0;
    bool has[OBJECTS] = {has_player(latches, 0, x),  has_player(latches, 1, x), has_missile(latches, 0, x),
                         has_missile(latches, 1, x), has_ball(latches, x),      has_playfield(latches, x)};
    for (int bit = 0; bit < 16; bit++)
        if (COLLIDING[bit][0] >= 0 && has[COLLIDING[bit][0]] && has[COLLIDING[bit][1]]) tia->collisions |= 1 << bit;
    if (latches->blank_this_line && x < HMOVE_BLANK_PIXELS) return 0;
    return latches->registers[colour_register(latches, has, x)] & COLOUR_BITS;
}

/* ALE: nothing happens above or below the screen, so there no collision latches and no line ends. */
static void draw_until(Tia *tia, Display *display, int clock) {
    while (tia->row_start + tia->beam < clock) {
        display->screens[tia->screen][tia->row][tia->beam] = draw_pixel(tia);
        display->changed[tia->row] = true;
        tia->painted = ++tia->beam;
        if (tia->beam < WIDTH) continue;
        tia->latches.first_copy_hidden[0] = tia->latches.first_copy_hidden[1] = false;
        tia->latches.reflected = tia->latches.registers[CTRLPF] & CTRLPF_REF;
        start_next_row(tia);
    }
}

static void reset_object(Tia *tia, Display *display, Object object, int cycle) {
    int position = position_after_reset(tia, object, cycle);
    if (object <= P1) {
        PlayerReset reset = player_reset(tia, object, position, cycle * CLOCKS_PER_CYCLE);
        if (reset.draws_on) draw_until(tia, display, cycle * CLOCKS_PER_CYCLE + DRAWING_ON_CLOCKS);
        tia->latches.first_copy_hidden[object] = reset.hides_first_copy;
    }
    tia->latches.position[object] = position;
}

static void move_objects(Tia *tia, int cycle) {
    Latches *latches = &tia->latches;
    start_hmove(tia, cycle);
    latches->first_copy_hidden[0] = latches->first_copy_hidden[1] = false;
    for (int object = 0; object < MOVABLE; object++) {
        int shift = hmove_shift(latches->registers[HMP0 + object], cycle % CYCLES_PER_LINE);
        latches->position[object] = shifted(latches->position[object], shift);
    }
}

static void apply(Tia *tia, Display *display, int cycle, int address, uint8_t value) {
    Latches *latches = &tia->latches;
    uint8_t *registers = latches->registers;
    draw_until(tia, display, clock_of_effect(address, cycle * CLOCKS_PER_CYCLE));
    switch (address) {
    case NUSIZ0:
    case NUSIZ1: latches->first_copy_hidden[address - NUSIZ0] = false; break;
    case CTRLPF:
        if (reflects_at_once(cycle * CLOCKS_PER_CYCLE)) latches->reflected = value & CTRLPF_REF;
        break;
    case GRP0: latches->old_graphics[1] = registers[GRP1]; break;
    case GRP1:
        latches->old_graphics[0] = registers[GRP0];
        latches->old_ball = registers[ENABL];
        break;
    case RESMP0:
    case RESMP1:
        if (registers[address] & ~value & RESMP_LOCK)
            latches->position[M0 + address - RESMP0] = middle_of_player(latches, address - RESMP0);
        break;
    case RESP0:
    case RESP1:
    case RESM0:
    case RESM1:
    case RESBL: reset_object(tia, display, address - RESP0, cycle); break;
    case HMOVE: move_objects(tia, cycle); break;
    case HMCLR: memset(registers + HMP0, 0, MOVABLE); break;
    case CXCLR: tia->collisions = 0; break;
    }
    registers[address] = value;
}

void replay_plainly(Tia *tia, Display *display, const Write *log, int clock) {
    for (; *log != END_OF_LOG; log++) apply(tia, display, cycle_of(*log), address_of(*log), value_of(*log));
    draw_until(tia, display, clock);
}
