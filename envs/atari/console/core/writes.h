/* What a write does to each of the TIA's registers. tia_plain.c says the same without the masks and the short cuts. */
#pragma once
#include "paint.h"

/* Move the beam to where a write to an object takes effect, even if it changes nothing: a call that pushes into the TIA
 * makes its next write at once, which must wait for this one. With priority and score both set, an object can change
 * the colours too. */
ALWAYS_INLINE void reach(Tia *tia, Display *display, int clock) {
    const int both = CTRLPF_SCORE | CTRLPF_PFP;
    advance(tia, display, clock);
    if (unlikely((tia->latches.registers[CTRLPF] & both) == both)) draw_to_beam(tia, display);
}

ALWAYS_INLINE void write_colour(Tia *tia, Display *display, int address, uint8_t value, int clock) {
    if (!tia->skips_painting) {
        advance(tia, display, clock);
        draw_to_beam(tia, display);
    }
    tia->latches.registers[address] = value & COLOUR_BITS;
    tia->inputs |= register_input(address);
}

ALWAYS_INLINE void write_control(Tia *tia, Display *display, uint8_t value, int clock) {
    Latches *latches = &tia->latches;
    if (latches->registers[CTRLPF] == value && !latches->unsettled) return;
    reach(tia, display, clock);
    if ((latches->registers[CTRLPF] ^ value) & (CTRLPF_SCORE | CTRLPF_PFP)) draw_to_beam(tia, display);
    latches->registers[CTRLPF] = value;
    if (reflects_at_once(clock)) latches->reflected = value & CTRLPF_REF;
    latches->unsettled |= latches->reflected != (value & CTRLPF_REF);
    if (value & CTRLPF_SCORE) tia->inputs |= register_input(COLUP0) | register_input(COLUP1);
    update(tia, PF);
    update(tia, BL);
}

/* A write to one player's graphics also moves the other's, and for player 1 the ball's, into vertical delay. */
ALWAYS_INLINE void write_graphics(Tia *tia, Display *display, int player, uint8_t value, int clock) {
    Latches *latches = &tia->latches;
    uint8_t *registers = latches->registers;
    int other = !player;
    bool own_changes = registers[GRP0 + player] != value && !(registers[VDELP0 + player] & VDEL_DELAY);
    bool other_changes =
        latches->old_graphics[other] != registers[GRP0 + other] && registers[VDELP0 + other] & VDEL_DELAY;
    bool ball_changes = player == 1 && latches->old_ball != registers[ENABL] && registers[VDELBL] & VDEL_DELAY;
    reach(tia, display, clock_of_effect(GRP0, clock));
    registers[GRP0 + player] = value;
    latches->old_graphics[other] = registers[GRP0 + other];
    if (player == 1) latches->old_ball = registers[ENABL];
    if (own_changes) update(tia, P0 + player);
    if (other_changes) update(tia, P0 + other);
    if (ball_changes) update(tia, BL);
}

ALWAYS_INLINE void write_number_and_size(Tia *tia, Display *display, int player, uint8_t value, int clock) {
    Latches *latches = &tia->latches;
    reach(tia, display, clock_of_effect(NUSIZ0, clock));
    if (latches->registers[NUSIZ0 + player] == value && !latches->unsettled) return;
    latches->registers[NUSIZ0 + player] = value;
    latches->first_copy_hidden[player] = false;
    update(tia, P0 + player);
    update(tia, M0 + player);
}

/* For the registers that have one bit, which bears on one object. */
ALWAYS_INLINE void write_bit(Tia *tia, Display *display, int address, uint8_t bit, Object object, int clock) {
    reach(tia, display, clock_of_effect(address, clock));
    if (tia->latches.registers[address] == bit) return;
    tia->latches.registers[address] = bit;
    update(tia, object);
}

ALWAYS_INLINE void write_missile_lock(Tia *tia, Display *display, int missile, uint8_t value, int clock) {
    if (tia->latches.registers[RESMP0 + missile] & ~value) {
        tia->latches.position[M0 + missile] = middle_of_player(&tia->latches, missile);
        tia->inputs |= position_input(P0 + missile) | position_input(M0 + missile);
    }
    write_bit(tia, display, RESMP0 + missile, value & RESMP_LOCK, M0 + missile, clock);
}

NEVER_INLINE void reset_object(Tia *restrict tia, Display *restrict display, Object object, int cycle) {
    int clock = cycle * CLOCKS_PER_CYCLE;
    reach(tia, display, clock_of_effect(RESP0 + object, clock));
    int position = position_after_reset(tia, object, cycle);
    if (object <= P1) {
        PlayerReset reset = player_reset(tia, object, position, clock);
        if (reset.draws_on) advance(tia, display, clock + DRAWING_ON_CLOCKS);
        tia->latches.first_copy_hidden[object] = reset.hides_first_copy;
        tia->latches.unsettled = true;
    }
    tia->latches.position[object] = position;
    tia->inputs |= position_input(object);
    update(tia, object);
}

ALWAYS_INLINE void move_objects(Tia *tia, Display *display, unsigned cycle) {
    Latches *latches = &tia->latches;
    const uint8_t *motions = latches->registers + HMP0;
    int in_line = cycle % CYCLES_PER_LINE;
    advance(tia, display, cycle * CLOCKS_PER_CYCLE);
    start_hmove(tia, cycle);
    tia->inputs |= MOTION_INPUTS;
    bool still = !(motions[P0] | motions[P1] | motions[M0] | motions[M1] | motions[BL]) && in_line <= LAST_WHOLE_HMOVE;
    if (still && !latches->unsettled) return;
#pragma GCC unroll 5
    for (int object = 0; object < MOVABLE; object++) {
        int shift = hmove_shift(motions[object], in_line);
        bool hidden = object <= P1 && latches->first_copy_hidden[object];
        if (!shift && !hidden) continue;
        if (hidden) latches->first_copy_hidden[object] = false;
        latches->position[object] = shifted(latches->position[object], shift);
        tia->inputs |= position_input(object);
        update(tia, object);
    }
}

ALWAYS_INLINE void apply(Tia *tia, Display *display, Write write) {
    uint8_t *registers = tia->latches.registers;
    int address = address_of(write);
    int clock = cycle_of(write) * CLOCKS_PER_CYCLE;
    uint8_t value = value_of(write);
    switch (address) {
    case COLUP0:
    case COLUP1:
    case COLUPF:
    case COLUBK: return write_colour(tia, display, address, value, clock);
    case CTRLPF: return write_control(tia, display, value, clock);
    case GRP0: return write_graphics(tia, display, 0, value, clock);
    case GRP1: return write_graphics(tia, display, 1, value, clock);
    case NUSIZ0: return write_number_and_size(tia, display, 0, value, clock);
    case NUSIZ1: return write_number_and_size(tia, display, 1, value, clock);
    case VDELP0: return write_bit(tia, display, VDELP0, value & VDEL_DELAY, P0, clock);
    case VDELP1: return write_bit(tia, display, VDELP1, value & VDEL_DELAY, P1, clock);
    case VDELBL: return write_bit(tia, display, VDELBL, value & VDEL_DELAY, BL, clock);
    case ENAM0: return write_bit(tia, display, ENAM0, value & ENABLED, M0, clock);
    case ENAM1: return write_bit(tia, display, ENAM1, value & ENABLED, M1, clock);
    case ENABL: return write_bit(tia, display, ENABL, value & ENABLED, BL, clock);
    case RESMP0:
    case RESMP1: return write_missile_lock(tia, display, address - RESMP0, value, clock);
    case RESP0:
    case RESP1:
    case RESM0:
    case RESM1:
    case RESBL: return reset_object(tia, display, address - RESP0, cycle_of(write));
    case HMOVE: return move_objects(tia, display, cycle_of(write));
    case REFP0:
        tia->inputs |= register_input(REFP0);
        return write_bit(tia, display, REFP0, value & REFP_REFLECT, P0, clock);
    case REFP1:
        tia->inputs |= register_input(REFP1);
        return write_bit(tia, display, REFP1, value & REFP_REFLECT, P1, clock);
    case PF0:
    case PF1:
    case PF2:
        advance(tia, display, clock_of_effect(PF0, clock));
        registers[address] = value;
        return update(tia, PF);
    case HMP0:
    case HMP1:
    case HMM0:
    case HMM1:
    case HMBL:
        registers[address] = value & 0xF0;
        tia->inputs |= register_input(address);
        return;
    case HMCLR:
        memset(registers + HMP0, 0, MOVABLE);
        tia->inputs |= MOTION_INPUTS;
        return;
    case VBLANK:
        advance(tia, display, clock_of_effect(VBLANK, clock));
        draw_to_beam(tia, display);
        registers[VBLANK] = value & VBLANK_ON;
        return;
    case CXCLR:
        advance(tia, display, clock);
        draw_to_beam(tia, display);
        tia->collisions = 0;
        return;
    }
}
