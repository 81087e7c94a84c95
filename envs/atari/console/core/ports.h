/* What the processor can read without the TIA having drawn anything: the timer and the controllers. */
#pragma once
#include "machine.h"

/* The timer's count if it never expired: negative once it has. */
ALWAYS_INLINE int timer_count(const Timer *timer, uint32_t cycle) {
    uint32_t elapsed = cycle - 1 - timer->written_at;
    return timer->value - (int)(elapsed >> timer->shift) - 1;
}

/* INTIM. After it expires it counts every cycle. ALE: the first late read sends it back to the slow rate. */
ALWAYS_INLINE uint8_t read_timer(Timer *timer, uint32_t cycle) {
    int count = timer_count(timer, cycle);
    if (likely(count >= 0)) return count;
    uint32_t expiry = timer->written_at + (timer->value << timer->shift);
    if (!timer->frozen && (int32_t)(cycle - expiry) >= 2) {
        timer->frozen = true;
        timer->frozen_at = cycle;
    }
    return timer->frozen ? count + 1 - (timer->frozen_at - expiry) : expiry - cycle;
}

/* TIMINT */
ALWAYS_INLINE uint8_t read_timer_flag(const Timer *timer, uint32_t cycle) {
    return timer_count(timer, cycle) >= 0 || timer->frozen ? 0 : 0x80;
}

/* INPT0 to INPT5. Only the top bit is theirs. */
ALWAYS_INLINE uint8_t read_input(const Machine *m, int address, uint32_t cycle) {
    if (address >= INPT4) return address > INPT5 || m->fire[address - INPT4] ? 0 : 0x80;
    int needed = m->charge_cycles[address - INPT0];
    if (needed < 0) return 0x80;
    return !m->paddles_grounded && cycle - m->released_at > (uint32_t)needed && needed != INT32_MAX ? 0x80 : 0;
}

/* The cycle at which a processor that wrote to WSYNC goes on. */
ALWAYS_INLINE uint32_t next_line(uint32_t cycle) {
    return (cycle + CYCLES_PER_LINE - 1) / CYCLES_PER_LINE * CYCLES_PER_LINE;
}

/* A mark for `last_written` that no value has, for the registers that act even when they get the same value again. */
ALWAYS_INLINE int acts_on_repeat(int address) {
    const uint64_t strobes = 0x1Full << RESP0 | 7ull << HMOVE;
    // The graphics feed vertical delay, NUSIZ shows a hidden copy, CTRLPF a late reflection, and HMCLR changes motions.
    const uint64_t others = 3ull << GRP0 | 3ull << NUSIZ0 | 1ull << CTRLPF | 0x1Full << HMP0;
    return ((strobes | others) >> address & 1) << 8;
}
