/* The fast interpreter's registers, and how it reads and writes an operand at each place of handlers.h.
 *
 * Every function is inlined with a constant place, so only one of its cases is left. One that meets anything unusual
 * returns false before it has changed a thing.
 */
#pragma once
#include "handlers.h"

/* The compiler keeps these in the processor's own registers. */
typedef struct {
    Machine *m;
    const View *view;
    const Decoded *ip;  // the present instruction
    unsigned origin;    // the address of the view's first byte
    Write *log_end;
    uint64_t clock;            // see `ticks_of`
    uint64_t last_tia_access;  // by that clock
    unsigned a, x, y, nz, carry;
} Registers;

/* The count starts so high that it reaches NEAR_LIMIT when the instructions near MOST_INSTRUCTIONS. Only jumps need to
 * check that: no more than a bank's worth of instructions lies between two. The plain interpreter then takes over, and
 * stops at the exact count. */
enum { NEAR_LIMIT = ONE_CYCLE / 2 };
enum { FAST_INSTRUCTIONS = MOST_INSTRUCTIONS - BANK_SIZE - 1024, FIRST_COUNT = NEAR_LIMIT - FAST_INSTRUCTIONS };

ALWAYS_INLINE uint32_t cycle_now(const Registers *r) { return r->clock / ONE_CYCLE; }

/* End the present instruction, and go on to the one `length` bytes further. */
ALWAYS_INLINE bool tick(Registers *r, unsigned cycles, int length) {
    r->clock += ticks_of(cycles, 1);
    r->ip += length;
    return true;
}

ALWAYS_INLINE unsigned pointer_at(const Machine *m, unsigned index) {
    uint16_t pointer;
    memcpy(&pointer, m->ram + index, sizeof pointer);
    return pointer;
}

ALWAYS_INLINE unsigned index_of(const Registers *r, Place place) {
    return place == AT_LOW_X || place == AT_LOW_ABS_X || place == AT_ROM_X ? r->x : r->y;
}

/* ---- Reading ---- */

ALWAYS_INLINE unsigned read_input_at(Registers *r, unsigned address, unsigned cycles) {
    r->last_tia_access = r->clock + ticks_of(cycles, 1);
    return read_input(r->m, address, cycle_now(r) + cycles);
}

/* Four cycles' read of the zero page: RAM, or one of the TIA's inputs. */
ALWAYS_INLINE bool read_low(Registers *r, unsigned address, unsigned undriven, unsigned *value) {
    if (likely(address & A7)) *value = r->m->ram[address & RAM_MASK];
    else if ((address & TIA_READ_LINES) >= INPT0) *value = read_input_at(r, address & TIA_READ_LINES, 4) | undriven;
    else return false;
    return true;
}

/* RAM, or the cartridge below its hotspots. */
ALWAYS_INLINE bool read_memory(const Registers *r, unsigned address, unsigned *value) {
    if (likely(address % (2 * A12) - A12 < r->view->first_hotspot)) *value = r->view->bytes[address & r->view->mask];
    else if (is_ram(address)) *value = r->m->ram[address & RAM_MASK];
    else return false;
    return true;
}

ALWAYS_INLINE unsigned read_collisions_now(Registers *r) {
    Machine *m = r->m;
    r->last_tia_access = r->clock + ticks_of(3, 1);
    m->cycle = cycle_now(r) + 3;
    m->wiring.log_end = r->log_end;
    unsigned driven = read_collisions(m, r->ip->tia_read.address);
    r->log_end = m->wiring.log_end;
    return driven | r->ip->tia_read.undriven;
}

/* Skip those rounds of a loop in which it only waits for the timer. */
ALWAYS_INLINE void skip_waiting(Registers *r) {
    const Timer *timer = &r->m->timer;
    uint32_t read_at = cycle_now(r) + 4;
    int count = timer_count(timer, read_at);
    if (count <= r->ip->wait.least || count > r->ip->wait.most) return;
    uint32_t last_in_vain = timer->written_at + ((timer->value - r->ip->wait.least) << timer->shift);
    uint64_t rounds = (last_in_vain - read_at) / r->ip->wait.cycles;
    if (r->clock % ONE_CYCLE + 2 * rounds < NEAR_LIMIT) r->clock += rounds * ticks_of(r->ip->wait.cycles, 2);
}

ALWAYS_INLINE unsigned read_timer_register(Registers *r, bool flag) {
    return flag ? read_timer_flag(&r->m->timer, cycle_now(r) + 4) : read_timer(&r->m->timer, cycle_now(r) + 4);
}

ALWAYS_INLINE bool read_operand(Registers *r, Place place, unsigned *value) {
    const Decoded *ip = r->ip;
    const Machine *m = r->m;
    unsigned index = index_of(r, place);
    unsigned address;
    switch (place) {
    case AT_CONSTANT: *value = ip->constant; return tick(r, 2, 2);
    case AT_ROM: *value = ip->constant; return tick(r, 4, 3);
    case AT_RAM: *value = m->ram[ip->address]; return tick(r, 3, 2);
    case AT_RAM_ABS: *value = m->ram[ip->address]; return tick(r, 4, 3);
    case AT_LOW_X:
    case AT_LOW_Y: return read_low(r, ip->address + index, ip->address & UNDRIVEN_LINES, value) && tick(r, 4, 2);
    case AT_LOW_ABS_X:
    case AT_LOW_ABS_Y:
        address = ip->address + index;
        return likely(address < 0x100) && read_low(r, address, 0, value) && tick(r, 4, 3);
    case AT_ROM_X:
    case AT_ROM_Y:
        if (unlikely((int)index >= ip->table.room)) return false;
        *value = r->view->bytes[ip->table.start + index];
        return tick(r, 4 + ((ip->table.in_page + index) >> 8), 3);
    case AT_POINTER:
        address = pointer_at(m, ip->address) + r->y;
        return read_memory(r, address, value) && tick(r, 5 + ((address & 0xFF) < r->y), 2);
    case AT_POINTER_X:
        address = (uint8_t)(ip->address + r->x);
        if (unlikely(!is_ram(address) || address == 0xFF)) return false;
        return read_memory(r, pointer_at(m, address & RAM_MASK), value) && tick(r, 6, 2);
    case AT_INPUT: *value = read_input_at(r, ip->tia_read.address, 3) | ip->tia_read.undriven; return tick(r, 3, 2);
    case AT_COLLISION: *value = read_collisions_now(r); return tick(r, 3, 2);
    case AT_TIMER:
    case AT_TIMER_FLAG: *value = read_timer_register(r, place == AT_TIMER_FLAG); return tick(r, 4, 3);
    case AT_WAIT:
        skip_waiting(r);
        *value = read_timer_register(r, ip->wait.reads_flag);
        return tick(r, 4, 3);
    default: return false;
    }
}

/* ---- Writing ---- */

/* A write that would end the frame is unusual. */
ALWAYS_INLINE bool access_tia(Registers *r, unsigned cycles) {
    uint64_t end = r->clock + ticks_of(cycles, 1);
    if (unlikely(end >= ticks_of(OVERLONG_FRAME, 0))) return false;
    r->last_tia_access = end;
    return true;
}

/* `entry` has only its address so far. A `Write` has its cycle in the same bits as the clock. */
ALWAYS_INLINE Write entry_now(const Registers *r, Write entry, unsigned value) {
    return (r->last_tia_access & -ONE_CYCLE) + entry + value;
}

ALWAYS_INLINE bool log_write(Registers *r, Write entry, unsigned value, unsigned cycles) {
    if (!access_tia(r, cycles)) return false;
    *r->log_end++ = entry_now(r, entry, value);
    return true;
}

/* The entry is always written, but kept only if it changes the register. */
ALWAYS_INLINE bool log_change(Registers *r, unsigned address, Write entry, unsigned value, unsigned cycles) {
    if (!access_tia(r, cycles)) return false;
    *r->log_end = entry_now(r, entry, value);
    r->log_end += r->m->last_written[address] != (uint8_t)value;
    r->m->last_written[address] = value;
    return true;
}

/* The zero page or the stack, which is the same memory: RAM or the TIA. */
ALWAYS_INLINE bool write_low(Registers *r, unsigned address, unsigned value, unsigned cycles) {
    if (address & A7) {
        r->m->ram[address & RAM_MASK] = value;
        return true;
    }
    address &= TIA_WRITE_LINES;
    if (unlikely(address <= WSYNC)) return false;
    Write entry = write_of(0, address, 0);
    if (acts_on_repeat(address)) return log_write(r, entry, value, cycles);
    return is_drawn(address) ? log_change(r, address, entry, value, cycles) : access_tia(r, cycles);
}

ALWAYS_INLINE bool write_operand(Registers *r, Place place, unsigned value) {
    const Decoded *ip = r->ip;
    switch (place) {
    case AT_RAM: r->m->ram[ip->address] = value; return tick(r, 3, 2);
    case AT_RAM_ABS: r->m->ram[ip->address] = value; return tick(r, 4, 3);
    case AT_TIA: return log_change(r, ip->tia_write.address, ip->tia_write.entry, value, 3) && tick(r, 3, 2);
    case AT_TIA_ABS: return log_change(r, ip->tia_write.address, ip->tia_write.entry, value, 4) && tick(r, 4, 3);
    case AT_STROBE: return log_write(r, ip->tia_write.entry, value, 3) && tick(r, 3, 2);
    case AT_STROBE_ABS: return log_write(r, ip->tia_write.entry, value, 4) && tick(r, 4, 3);
    case AT_SOUND: return access_tia(r, 3) && tick(r, 3, 2);
    case AT_SYNC: return access_tia(r, 3) && tick(r, next_line(cycle_now(r) + 3) - cycle_now(r), 2);
    case AT_LOW_X:
    case AT_LOW_Y: return write_low(r, ip->address + index_of(r, place), value, 4) && tick(r, 4, 2);
    case AT_LOW_ABS_X:
    case AT_LOW_ABS_Y: return write_low(r, ip->address + index_of(r, place), value, 5) && tick(r, 5, 3);
    default: return false;
    }
}
