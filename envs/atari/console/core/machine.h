/* An Atari 2600: a 6507 processor, the TIA that draws, the RIOT with the RAM and the timer, and a cartridge.
 *
 * It is written from the hardware's documents, and fitted to measurements of ale-py wherever that differs from them.
 * Comments mark those places with "ALE". docs/console.md explains the design.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    WIDTH = 160,
    HEIGHT = 210,
    CYCLES_PER_LINE = 76,
    CLOCKS_PER_CYCLE = 3,  // a colour clock is the time of one pixel
    CLOCKS_PER_LINE = 228,
    BLANK_CLOCKS = 68,                       // of a line, before its first pixel
    OVERLONG_FRAME = 291 * CYCLES_PER_LINE,  // ALE: a TIA write from this cycle on ends the frame
    MOST_INSTRUCTIONS = 25000,               // ALE: it returns after so many, even in the middle of a frame
};

/* The TIA's registers for writing. */
enum {
    VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1, COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2,
    RESP0, RESP1, RESM0, RESM1, RESBL, AUDC0, AUDC1, AUDF0, AUDF1, AUDV0, AUDV1, GRP0, GRP1, ENAM0, ENAM1, ENABL,
    HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL, RESMP0, RESMP1, HMOVE, HMCLR, CXCLR, TIA_REGISTERS = 64
};
enum { INPT0 = 8, INPT4 = 12, INPT5 };  // for reading; the eight below them hold the collisions

enum { UP = 1, DOWN = 2, LEFT = 4, RIGHT = 8, FIRE = 16, RESET = 32, SELECT = 64 };  // buttons and switches
typedef enum { LEFT_JOYSTICK, RIGHT_JOYSTICK, PADDLE_0, PADDLE_1 } Controller;

/* ---- The cartridge ---- */

typedef enum { UNBANKED, F8, F6, E0, FE, SCHEMES } Scheme;

/* One instruction, decoded for fast.c. */
typedef struct {
    int32_t handler;  // the offset of its code in `run_fast`
    uint16_t operand;
    int16_t detail;  // what else its handler needs
} Decoded;

enum { LARGEST_VIEW = 0x4000 };

/* What the processor sees of a cartridge between two bank switches. `mask` turns an address into an index. */
typedef struct {
    unsigned mask;
    uint8_t bytes[LARGEST_VIEW];
    Decoded code[LARGEST_VIEW + 1];
} View;

/* All lanes of a game share one. Each view is made when it is first needed. */
typedef struct {
    Scheme scheme;
    int size;
    uint8_t rom[0x4000];
    unsigned first_hotspot, last_hotspot;  // an access to these offsets switches banks
    View *views[512];                      // by bank; for E0, by the three slices' numbers
} Cartridge;

/* ---- The TIA ---- */

/* One bit for each pixel of a line. Pixel x is bit x / 32 of byte x % 32, so one shift selects 32 adjacent pixels. */
typedef uint64_t Mask __attribute__((vector_size(32)));

enum { P0, P1, M0, M1, BL, MOVABLE, PF = MOVABLE, OBJECTS };

typedef struct {
    Mask line[OBJECTS];  // where each object is in the present line
    Mask next[OBJECTS];  // where it will be in later ones, unless a register changes
    uint8_t registers[TIA_REGISTERS];
    uint8_t position[MOVABLE];
    uint8_t old_graphics[2], old_ball;  // what vertical delay shows
    bool first_copy_hidden[2];
    bool reflected;  // the playfield, which may lag behind CTRLPF
    bool blank_this_line, blank_next_line;  // HMOVE's black bar
    bool unsettled;                         // the next line may differ from `next`
    uint32_t hmove_cycle;
    uint16_t collisions;                    // two bits for each of the eight registers
    int row;                                // of the screen; HEIGHT once the beam is below it
    int row_start;                          // the clock of this row's pixel 0
    int beam;                               // the pixel from which writes take effect; it never goes back
    int painted;                            // the pixels of this row that are on the screen
    int top_line;                           // the line of the frame that is row 0
    bool hmove_blanks;
    int current;                                // of the two screens, which alternate and are never cleared (ALE)
    uint8_t changed[HEIGHT];                    // rows in which either screen has changed since this was cleared
    _Alignas(32) uint8_t screens[2][HEIGHT][WIDTH];  // palette indices
} Tia;

/* The processor only logs its writes to the TIA. They are replayed when a collision is read or the frame ends. */
typedef struct {
    uint32_t cycle;
    uint16_t address, value;
} Write;

enum { LOG_SIZE = 3 * MOST_INSTRUCTIONS + 2 };  // BRK writes three bytes

/* ---- The preprocessing ---- */

enum { SIZE = 84, COLOURS = 128, UNIT = 2 * SIZE };  // every bilinear weight is a whole number of 1/UNIT

/* The centre of output pixel `index` on an axis of `length` input pixels, in 1/UNIT of a pixel. */
ALWAYS_INLINE int centre(int index, int length) { return (2 * index + 1) * length - SIZE; }

/* By half the palette index. */
typedef struct {
    uint8_t of_maximum[COLOURS][COLOURS];  // of the channel-wise maximum of two colours
    uint8_t alone[COLOURS];
} Greys;

/* The parts that are compiled once for each instruction set. */
typedef struct {
    void (*prepare)(void);
    void (*replay)(Tia *tia, const Write *first, const Write *end);
    void (*draw_until)(Tia *tia, int clock);
    void (*push_frame)(const uint8_t *first, const uint8_t *last, const uint8_t *changed, const Greys *greys,
                       uint32_t *stack, uint32_t *copy);
} Video;

extern const Video portable_video, avx2_video;

/* ---- The machine ---- */

typedef struct {
    uint16_t pc;
    uint8_t a, x, y, s;
    uint16_t nz;  // the last result: zero if its low byte is, and negative if bit 7 or bit 8 is set
    bool carry, overflow, decimal, no_interrupts;
} Cpu;

typedef struct {
    uint32_t written_at, frozen_at;  // cycles
    int value, shift;
    bool frozen;
} Timer;

typedef struct {
    uint8_t ram[128];
    uint16_t last_written[TIA_REGISTERS];  // so that a write that changes nothing need not be logged
    Cpu cpu;
    uint32_t cycle;  // from the start of the frame's first line
    int instructions;
    uint8_t bus;  // the last value on the data bus
    bool frame_ended;
    bool in_frame;         // the last run stopped before its frame's end
    bool crashed;          // it has met an opcode that jams the chip, or whose effect differs from chip to chip
    uint32_t vsync_ready;  // the cycle from which switching VSYNC off ends the frame
    uint32_t last_tia_access;
    Write *log, *log_end;

    Timer timer;
    uint8_t ports[2];  // what SWCHA and SWCHB read
    uint8_t port_directions[2];
    bool fire[2];
    int charge_cycles[4];  // that each paddle's capacitor needs; negative if it always reads as charged
    bool paddles_grounded;
    uint32_t released_at;

    Cartridge *cartridge;
    int bank;
    const View *view;
    const Video *video;
    bool out_of_memory;
    Tia tia;
} Machine;

/* cartridge.c */
bool cartridge_init(Cartridge *cartridge, const uint8_t *rom, int size, Scheme scheme);
void cartridge_free(Cartridge *cartridge);
void cartridge_reset(Machine *m);
void cartridge_switch(Machine *m, unsigned offset);

/* bus.c */
uint8_t bus_read(Machine *m, uint16_t address);
void bus_write(Machine *m, uint16_t address, uint8_t value);
uint8_t read_collisions(Machine *m, int address);
void replay_log(Machine *m);

/* plain.c and fast.c: the two interpreters */
void step_plainly(Machine *m);
void decode_view(View *view, const Cartridge *cartridge);
void run_fast(Machine *m);

/* machine.c */
void machine_reset(Machine *m, int timer);
void machine_connect(Machine *m, Controller controller, int buttons, int paddle_ohms);
void begin_frame(Machine *m);
void machine_run(Machine *m, bool plainly);
