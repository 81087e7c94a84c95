/* A cartridge: 2 to 16 KB of ROM, of which the processor sees 4 KB at a time. An access to a "hotspot" near the top of
 * those 4 KB switches banks. The schemes are named after their first hotspot, as is the custom. */
#pragma once
#include "compiler.h"

typedef enum { UNBANKED, F8, F6, E0, FE, SCHEMES } Scheme;

enum { BANK_SIZE = 0x1000, LARGEST_ROM = 0x4000, LARGEST_VIEW = 0x4000, MOST_VIEWS = 512 };

/* One instruction, decoded for fast.c. Its place (see handlers.h) says which member it has. */
typedef struct {
    const void *handler;  // its code
    union {
        uint32_t address;
        uint32_t constant;
        struct {
            uint32_t start;   // an index of the view
            int16_t room;     // the indices below this stay within the bank and clear of its hotspots
            uint8_t in_page;  // the low byte of its address
        } table;
        struct {
            uint32_t ticks;    // what the clock gains when it is taken
            int32_t distance;  // from its own address
        } branch;
        struct {
            uint32_t address;
            uint32_t entry;  // for the log, but for its cycle and its value
        } tia_write;
        struct {
            uint16_t address;
            uint16_t undriven;  // what is left on the lines of the bus that the TIA does not drive
        } tia_read;
        struct {
            uint16_t subtrahend;
            uint16_t cycles;  // of a round
        } loop;
        struct {
            uint8_t reads_flag;   // TIMINT, and not INTIM
            uint8_t least, most;  // the loop goes on at each of these counts
            uint8_t cycles;       // of a round
        } wait;
    };
} Decoded;

/* What the processor sees of a cartridge between two bank switches. `mask` turns an address into an index. */
typedef struct {
    unsigned mask;
    unsigned first_hotspot;  // as in `Cartridge`
    uint8_t bytes[LARGEST_VIEW];
    Decoded code[LARGEST_VIEW + 1];
} View;

/* All lanes of a game share one. */
typedef struct {
    Scheme scheme;
    int size;
    uint8_t rom[LARGEST_ROM];
    unsigned first_hotspot, last_hotspot;  // offsets within a bank
    int first_bank, banks;                 // for E0, a "bank" is the numbers of three slices
    const View *_Atomic views[MOST_VIEWS];
} Cartridge;

/* False if the ROM's size does not fit the scheme. */
bool cartridge_init(Cartridge *cartridge, const uint8_t *rom, int size, Scheme scheme);
void cartridge_free(Cartridge *cartridge);

/* A view is made when it is first needed. Null if there is no memory for it. */
const View *view_of_bank(Cartridge *cartridge, int bank);

int bank_after_hotspot(const Cartridge *cartridge, int bank, unsigned offset);

/* decode.c */
void decode_view(View *view, const Cartridge *cartridge);
