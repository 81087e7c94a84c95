/* An Atari 2600: a 6507 processor, the TIA that draws, the RIOT with the RAM and the timer, and a cartridge.
 *
 * It is written from the hardware's documents, and fitted to measurements of ale-py wherever that differs from them.
 * Comments mark those places with "ALE". docs/console.md explains the design.
 */
#pragma once
#include "cartridge.h"
#include "riot.h"
#include "video.h"

enum {
    OVERLONG_FRAME = 291 * CYCLES_PER_LINE,    // ALE: a TIA write from this cycle on ends the frame
    MOST_INSTRUCTIONS = 25000,                 // ALE: it returns after so many, even in the middle of a frame
    LAST_LOGGED_LINE = 400 * CYCLES_PER_LINE,  // its first cycle; the log counts all later lines as this one
    LATEST_CYCLE = 1 << 28,                    // between two runs
};

/* The address lines that choose a chip. The 6507 has only thirteen. */
enum { A7 = 0x80, A9 = 0x200, A12 = 0x1000, STACK_PAGE = 0x100 };

ALWAYS_INLINE bool is_cartridge(unsigned address) { return address & A12; }
ALWAYS_INLINE bool is_tia(unsigned address) { return !(address & (A12 | A7)); }
ALWAYS_INLINE bool is_ram(unsigned address) { return (address & (A12 | A9 | A7)) == A7; }

enum { TIA_WRITE_LINES = 0x3F, TIA_READ_LINES = 0x0F };  // of the address
enum { UNDRIVEN_LINES = 0x3F };                          // of the data, in a read of the TIA

enum { UP = 1, DOWN = 2, LEFT = 4, RIGHT = 8, FIRE = 16, RESET = 32, SELECT = 64 };  // buttons and switches
typedef enum { LEFT_JOYSTICK, RIGHT_JOYSTICK, PADDLE_0, PADDLE_1, CONTROLLERS } Controller;
enum { NEVER_CHARGED = INT32_MAX, ALWAYS_CHARGED = -1 };

typedef struct {
    uint16_t pc;
    uint8_t a, x, y, s;
    uint16_t nz;  // the last result: zero if its low byte is, and negative if bit 7 or bit 8 is set
    bool carry, overflow, decimal, no_interrupts;
} Cpu;

/* What a machine is connected to. It is no part of a saved state. */
typedef struct {
    Cartridge *cartridge;
    const View *view;  // of the present bank
    Display *display;
    Replay *replay;
    Write *log, *log_end;  // during a run
    int top_line;          // the line of the frame that is row 0
    bool plainly;          // whether to leave out the fast interpreter
    bool out_of_memory;
} Wiring;

typedef struct {
    uint8_t ram[RAM_SIZE];
    uint8_t last_written[TIA_ADDRESSES];  // so that a write that changes nothing need not be logged
    Cpu cpu;
    uint32_t cycle;  // from the start of the frame's first line
    int instructions;
    int bank;
    uint8_t bus;  // the last value on the data bus
    bool frame_ended;
    bool in_frame;         // the last run stopped before its frame's end
    bool crashed;          // it has met an opcode that jams the chip, or whose effect differs from chip to chip
    uint32_t vsync_ready;  // the cycle from which switching VSYNC off ends the frame
    uint32_t last_tia_access;

    Timer timer;
    uint8_t ports[2];  // what SWCHA and SWCHB read
    uint8_t port_directions[2];
    bool fire[2];
    int charge_cycles[4];  // that each paddle's capacitor needs
    bool paddles_grounded;
    uint32_t released_at;

    Tia tia;
    Wiring wiring;
} Machine;

static const uint32_t NO_VSYNC = UINT32_MAX;

/* Whether a register of the TIA acts even when it gets the same value again. */
ALWAYS_INLINE bool acts_on_repeat(int address) {
    const uint64_t strobes = 0x1Full << RESP0 | 7ull << HMOVE;
    // The graphics feed vertical delay, NUSIZ shows a hidden copy, CTRLPF a late reflection, and HMCLR changes motions.
    const uint64_t others = 3ull << GRP0 | 3ull << NUSIZ0 | 1ull << CTRLPF | 0x1Full << HMP0;
    return (strobes | others) >> address & 1;
}

/* INPT0 to INPT5. Only the top bit is theirs. */
ALWAYS_INLINE uint8_t read_input(const Machine *m, int address, uint32_t cycle) {
    if (address >= INPT4) return address > INPT5 || m->fire[address - INPT4] ? 0 : 0x80;
    int needed = m->charge_cycles[address - INPT0];
    if (needed == ALWAYS_CHARGED) return 0x80;
    return !m->paddles_grounded && cycle - m->released_at > (uint32_t)needed && needed != NEVER_CHARGED ? 0x80 : 0;
}

/* The cycle at which a processor that wrote to WSYNC goes on. */
ALWAYS_INLINE uint32_t next_line(uint32_t cycle) {
    return (cycle + CYCLES_PER_LINE - 1) / CYCLES_PER_LINE * CYCLES_PER_LINE;
}

/* bus.c */
uint8_t bus_read(Machine *m, uint16_t address);
void bus_write(Machine *m, uint16_t address, uint8_t value);
void select_bank(Machine *m, int bank);
uint8_t read_collisions(Machine *m, int address);
void draw_until(Machine *m, uint32_t cycle);

/* plain.c and fast.c: the two interpreters */
void step_plainly(Machine *m);
void run_fast(Machine *m);

/* machine.c */
void machine_reset(Machine *m, int timer);
void machine_connect(Machine *m, Controller controller, int buttons, int paddle_ohms);
void machine_run(Machine *m, void (*watch)(const Machine *m, void *watcher), void *watcher);
