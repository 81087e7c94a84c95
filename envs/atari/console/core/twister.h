/* The Mersenne Twister (MT19937), seeded as C++ seeds it. ALE draws its sticky actions, its first RAM and its timer
 * from it. It is here, and not NumPy's, so that it is part of a saved state. */
#pragma once
#include "compiler.h"

enum { TWISTER_WORDS = 624, TWISTER_OFFSET = 397 };

typedef struct {
    uint32_t words[TWISTER_WORDS];
    uint32_t next;
} Twister;

static inline void twister_seed(Twister *twister, uint32_t seed) {
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        twister->words[i] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + i + 1;
    }
    twister->next = 0;
}

static inline uint32_t twister_draw(Twister *twister) {
    uint32_t *words = twister->words;
    uint32_t at = twister->next;
    twister->next = (at + 1) % TWISTER_WORDS;
    uint32_t joined = (words[at] & 0x80000000) | (words[twister->next] & 0x7FFFFFFF);
    words[at] = words[(at + TWISTER_OFFSET) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1 ? 0x9908B0DF : 0);
    uint32_t draw = words[at];
    draw ^= draw >> 11;
    draw ^= draw << 7 & 0x9D2C5680;
    draw ^= draw << 15 & 0xEFC60000;
    return draw ^ draw >> 18;
}
