/* The RIOT (6532: RAM, input and output, timer).
 *
 * Its 128 bytes are all the RAM there is. Port A has the joysticks and the paddles' buttons, and port B the console's
 * switches. Its timer counts down once in 1, 8, 64 or 1024 cycles; games wait on it through the vertical blank. Here
 * the timer does not tick: a read works the count out from the cycle.
 */
#pragma once
#include "compiler.h"

enum { RAM_SIZE = 128, RAM_MASK = RAM_SIZE - 1 };

/* The address lines that choose among its registers. */
enum {
    SELECTS_DIRECTIONS = 0x01,  // SWACNT or SWBCNT, and not SWCHA or SWCHB
    SELECTS_FLAG = 0x01,        // TIMINT, and not INTIM
    SELECTS_PORT_B = 0x02,
    SELECTS_TIMER = 0x04,
    SETS_TIMER = 0x14,  // TIM1T, TIM8T, TIM64T or T1024T, by the lowest two lines
};

enum { PORT_A, PORT_B };
enum { LARGEST_TIMER_SHIFT = 10 };

typedef struct {
    uint32_t written_at, frozen_at;  // cycles
    int value;
    int shift;  // it counts once in 2^shift cycles
    bool frozen;
} Timer;

/* The timer's count if it never expired: negative once it has. */
ALWAYS_INLINE int timer_count(const Timer *timer, uint32_t cycle) {
    uint32_t elapsed = cycle - 1 - timer->written_at;
    return timer->value - (elapsed >> timer->shift) - 1;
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
