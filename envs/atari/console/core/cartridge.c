/* Bank switching. */
#include "cartridge.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { SLICE = 0x400, NO_HOTSPOT = BANK_SIZE };

static const struct {
    int size;
    unsigned first_hotspot, last_hotspot;
    int first_bank, banks;
} SCHEME[SCHEMES] = {
    [UNBANKED] = {BANK_SIZE, NO_HOTSPOT, NO_HOTSPOT, 0, 1},  // or half that size, seen twice
    [F8] = {2 * BANK_SIZE, 0xFF8, 0xFF9, 1, 2},
    [F6] = {4 * BANK_SIZE, 0xFF6, 0xFF9, 0, 4},
    [E0] = {2 * BANK_SIZE, 0xFE0, 0xFF7, 4 | 5 << 3 | 6 << 6, MOST_VIEWS},  // three slices to choose, and a fixed one
    [FE] = {2 * BANK_SIZE, NO_HOTSPOT, NO_HOTSPOT, 0, 1},                   // ALE: address bit 13 picks the bank
};

bool cartridge_init(Cartridge *cartridge, const uint8_t *rom, int size, Scheme scheme) {
    if (scheme >= SCHEMES) return false;
    if (size != SCHEME[scheme].size && !(scheme == UNBANKED && size == BANK_SIZE / 2)) return false;
    memcpy(cartridge->rom, rom, size);
    cartridge->size = size;
    cartridge->scheme = scheme;
    cartridge->first_hotspot = SCHEME[scheme].first_hotspot;
    cartridge->last_hotspot = SCHEME[scheme].last_hotspot;
    cartridge->first_bank = SCHEME[scheme].first_bank;
    cartridge->banks = SCHEME[scheme].banks;
    return true;
}

void cartridge_free(Cartridge *cartridge) {
    for (int bank = 0; bank < MOST_VIEWS; bank++) free((View *)cartridge->views[bank]);
}

static int rom_offset(const Cartridge *cartridge, int bank, int address) {
    int offset = address % BANK_SIZE;
    int slice = offset / SLICE;
    switch (cartridge->scheme) {
    case E0: return (slice == 3 ? 7 : bank >> 3 * slice & 7) * SLICE + offset % SLICE;
    case FE: return address & 0x2000 ? offset : BANK_SIZE + offset;
    default: return (bank * BANK_SIZE + offset) % cartridge->size;
    }
}

const View *view_of_bank(Cartridge *cartridge, int bank) {
    const View *known = atomic_load_explicit(&cartridge->views[bank], memory_order_acquire);
    if (known) return known;
    View *view = calloc(1, sizeof(View));
    if (!view) return NULL;
    view->mask = cartridge->scheme == FE ? LARGEST_VIEW - 1 : BANK_SIZE - 1;
    view->first_hotspot = cartridge->first_hotspot;
    for (unsigned at = 0; at <= view->mask; at++) view->bytes[at] = cartridge->rom[rom_offset(cartridge, bank, at)];
    decode_view(view, cartridge);
    if (atomic_compare_exchange_strong(&cartridge->views[bank], &known, view)) return view;
    free(view);  // another thread was first
    return known;
}

int bank_after_hotspot(const Cartridge *cartridge, int bank, unsigned offset) {
    int choice = offset - cartridge->first_hotspot;
    if (cartridge->scheme != E0) return choice;
    int shift = 3 * (choice / 8);
    return (bank & ~(7 << shift)) | choice % 8 << shift;
}
