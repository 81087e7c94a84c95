/* Bank switching. The processor sees 4 KB of a cartridge at a time. */
#include <stdlib.h>

#include "machine.h"

enum { BANK = 0x1000, SLICE = 0x400 };

static const struct {
    int size;
    unsigned first_hotspot, last_hotspot;
    int first_bank;
} SCHEME[SCHEMES] = {
    [UNBANKED] = {BANK, BANK, BANK, 0},  // or half that size, seen twice
    [F8] = {2 * BANK, 0xFF8, 0xFF9, 1},
    [F6] = {4 * BANK, 0xFF6, 0xFF9, 0},
    [E0] = {2 * BANK, 0xFE0, 0xFF7, 4 | 5 << 3 | 6 << 6},  // three slices of 1 KB to choose, and a fixed fourth
    [FE] = {2 * BANK, BANK, BANK, 0},                      // bit 13 of an address picks its bank (ALE)
};

bool cartridge_init(Cartridge *cartridge, const uint8_t *rom, int size, Scheme scheme) {
    if (scheme >= SCHEMES || (size != SCHEME[scheme].size && !(scheme == UNBANKED && size == BANK / 2))) return false;
    memcpy(cartridge->rom, rom, size);
    cartridge->size = size;
    cartridge->scheme = scheme;
    cartridge->first_hotspot = SCHEME[scheme].first_hotspot;
    cartridge->last_hotspot = SCHEME[scheme].last_hotspot;
    return true;
}

void cartridge_free(Cartridge *cartridge) {
    for (size_t bank = 0; bank < sizeof cartridge->views / sizeof(View *); bank++) free(cartridge->views[bank]);
}

static int rom_offset(const Cartridge *cartridge, int bank, int address) {
    int offset = address % BANK, slice = offset / SLICE;
    switch (cartridge->scheme) {
    case E0: return (slice == 3 ? 7 : bank >> 3 * slice & 7) * SLICE + offset % SLICE;
    case FE: return address & 0x2000 ? offset : BANK + offset;
    default: return (bank * BANK + offset) % cartridge->size;
    }
}

static void select_bank(Machine *m, int bank) {
    Cartridge *cartridge = m->cartridge;
    if (!cartridge->views[bank]) {
        View *view = calloc(1, sizeof(View));
        if (!view) {
            m->out_of_memory = true;
            return;
        }
        view->mask = cartridge->scheme == FE ? LARGEST_VIEW - 1 : BANK - 1;
        for (unsigned at = 0; at <= view->mask; at++) view->bytes[at] = cartridge->rom[rom_offset(cartridge, bank, at)];
        decode_view(view, cartridge);
        cartridge->views[bank] = view;
    }
    m->bank = bank;
    m->view = cartridge->views[bank];
}

void cartridge_reset(Machine *m) { select_bank(m, SCHEME[m->cartridge->scheme].first_bank); }

/* `offset` is one of the hotspots. */
void cartridge_switch(Machine *m, unsigned offset) {
    int choice = offset - m->cartridge->first_hotspot;
    if (m->cartridge->scheme != E0) return select_bank(m, choice);
    int shift = 3 * (choice / 8);
    select_bank(m, (m->bank & ~(7 << shift)) | choice % 8 << shift);
}
